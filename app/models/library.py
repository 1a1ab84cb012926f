"""The models that are already on this machine."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from app.engine.model.folder import WEIGHTS
from app.models import hub_cache
from app.models.catalogue import find_entry
from app.models.checkpoints import INCOMPLETE, only_drafts, problem_with, read_config, weight_names

Source = Literal["Hugging Face", "LM Studio", "Folder"]

SEARCH_DEPTH = 3
SEARCHED_FOLDERS = 20_000  # so that adding a whole disk cannot stall the list


@dataclass(frozen=True)
class LocalModel:
    name: str
    ref: str  # what names it in the settings and on the command line: an id or a folder
    path: Path
    source: Source
    size_bytes: int
    weight_bytes: int  # about what it takes in memory
    problem: str | None  # a clause that says why it cannot be loaded
    is_drafter: bool  # it only drafts, and cannot chat

    @property
    def resumable(self) -> bool:
        return self.source == "Hugging Face" and self.problem == INCOMPLETE


def scan(folders: Iterable[str | Path] = ()) -> list[LocalModel]:
    """Each model once: those in the Hugging Face cache, in LM Studio's folder and in `folders`."""
    models = [_cached(name, repo) for name, repo in hub_cache.cached_repos().items()]
    seen = {os.path.realpath(model.path) for model in models}
    roots: list[tuple[Path, Source]] = [(lm_studio_models(), "LM Studio")]
    roots += [(Path(os.path.expanduser(folder)).absolute(), "Folder") for folder in folders]  # noqa: PTH111
    for root, source in roots:
        for path in _models_under(root):
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                models.append(_found(path, source))
    return models


def drafters_for(target: Path, models: Sequence[LocalModel]) -> list[tuple[LocalModel, str | None]]:
    """Every other model, with why it cannot draft for `target`. Those that can come first."""
    from app.engine.drafters.kinds import misfit

    others = [
        (model, model.problem or misfit(model.path, target))
        for model in models
        if model.path != target and (model.is_drafter or not model.problem)
    ]
    return sorted(others, key=lambda pair: (pair[1] is not None, not pair[0].is_drafter))


def lm_studio_home() -> Path:
    with suppress(OSError, ValueError):
        if pointer := (Path.home() / ".lmstudio-home-pointer").read_text("utf-8-sig").strip():
            return Path(pointer)
    current, older = Path.home() / ".lmstudio", Path.home() / ".cache" / "lm-studio"
    return older if older.is_dir() and not current.is_dir() else current


def lm_studio_models() -> Path:
    home = lm_studio_home()
    chosen = read_config(home / "settings.json").get("downloadsFolder")
    return Path(chosen) if chosen and isinstance(chosen, str) else home / "models"


def _cached(repo_id: str, repo: Path) -> LocalModel:
    size = _size(repo.glob("blobs/*")) or _size(repo.glob("snapshots/*/*"))
    return _describe(repo_id, repo_id, hub_cache.best_snapshot(repo) or repo, "Hugging Face", size)


def _found(path: Path, source: Source) -> LocalModel:
    if path.is_file():
        return _describe(path.name, str(path), path, source, _size([path]))
    name = f"{path.parent.name}/{path.name}" if source == "LM Studio" else path.name
    return _describe(name, str(path), path, source, _size(path.glob("*")))


def _describe(name: str, ref: str, path: Path, source: Source, size: int) -> LocalModel:
    entry = find_entry(name)
    config = read_config(path / "config.json")
    return LocalModel(
        name=entry.name if entry else name,
        ref=ref,
        path=path,
        source=source,
        size_bytes=size,
        weight_bytes=entry.weight_bytes if entry else _in_memory(path, config),
        problem=problem_with(path),
        is_drafter=only_drafts(config),
    )


def _in_memory(path: Path, config: dict[str, Any]) -> int:
    """Weights of 16 bits are quantized as they are loaded: if their size matters, to 4.5."""
    size = _size(path.glob(WEIGHTS))
    return size if config.keys() & {"quantization", "quantization_config"} else size * 9 // 32


def _models_under(root: Path) -> Iterator[Path]:
    """Folders, and GGUF files, each of which is a model by itself."""
    queue = [(root, 0)]
    for folder, depth in queue:
        try:
            children = sorted(child for child in folder.iterdir() if child.name[0] != ".")
            folders = [child for child in children if child.is_dir()]
        except (OSError, ValueError):
            continue
        yield from (child for child in children if child.suffix == ".gguf" and child.is_file())
        has_weights = weight_names(child.name for child in children)
        if has_weights or "model_type" in read_config(folder / "config.json"):
            if has_weights or not any(folder.glob("*.gguf")):
                yield folder
        elif depth < SEARCH_DEPTH and len(queue) < SEARCHED_FOLDERS:
            queue += [(child, depth + 1) for child in folders]


def _size(files: Iterable[Path]) -> int:
    total = 0
    for file in files:
        with suppress(OSError):  # a dangling link, or a download that has just moved on
            total += file.stat().st_size if file.is_file() else 0
    return total
