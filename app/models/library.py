"""The models that are on this machine: finding them, sizing them and deleting them."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from app.engine.model.copies import quantized_copies
from app.engine.model.folder import WEIGHTS
from app.engine.options import Bits, Checkpoint
from app.errors import UserError
from app.i18n import _
from app.models import hub_cache
from app.models.catalogue import find_entry
from app.models.checkpoints import (
    SMALL_FILES,
    bytes_in_memory,
    only_drafts,
    problem_with,
    read_config,
    weight_names,
)
from app.models.problems import INCOMPLETE, Defect

Source = Literal["Hugging Face", "LM Studio", "Folder"]

SEARCH_DEPTH = 3
SEARCHED_FOLDERS = 20_000  # so that adding a whole disk cannot stall the list

_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_COMPANIONS = {"README.md", "LICENSE", ".gitattributes", ".DS_Store"}


@dataclass(frozen=True)
class LocalModel:
    name: str
    ref: str  # what names it in the settings and on the command line: an id or a folder
    path: Path
    source: Source
    size_bytes: int
    weight_bytes: int  # about what it takes in memory
    problem: Defect | None  # why it cannot be loaded
    is_drafter: bool  # it only drafts, and cannot chat

    @property
    def resumable(self) -> bool:
        return self.source == "Hugging Face" and self.problem == INCOMPLETE

    @property
    def can_chat(self) -> bool:
        return not (self.problem or self.is_drafter)

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.name, self.path)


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


def weight_bytes(model: Checkpoint, bits: Bits = "auto") -> int:
    """About what its weights take in memory."""
    if bits == "auto" and (entry := find_entry(model.name)):
        return entry.weight_bytes
    config = read_config(model.path / "config.json")
    return bytes_in_memory(_size(model.path.glob(WEIGHTS)), config, bits)


def delete_model(model: LocalModel) -> None:
    """Also deletes the quantized copies that the app made of it."""
    try:
        if model.source == "Hugging Face":
            repo = hub_cache.repo_folder(model.ref)
            _delete_copies(hub_cache.snapshots(repo))
            _delete_cached(repo)
        else:
            _delete_copies([model.path])
            _delete_files(model.path)
    except OSError as error:
        text = _("Could not delete {name}: {cause}. Check the permissions of {folder}.")
        raise UserError(
            text.format(name=model.name, cause=error.strerror, folder=model.path)
        ) from error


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
    return LocalModel(
        name=entry.name if entry else name,
        ref=ref,
        path=path,
        source=source,
        size_bytes=size,
        weight_bytes=weight_bytes(Checkpoint(name, path)),
        problem=problem_with(path),
        is_drafter=only_drafts(read_config(path / "config.json")),
    )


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


def _delete_copies(sources: list[Path]) -> None:
    for source in sources:
        for copy in quantized_copies(source):
            shutil.rmtree(copy)


def _delete_cached(repo: Path) -> None:
    """huggingface_hub knows which of the files other models share."""
    from huggingface_hub import DeleteCacheStrategy

    nothing: frozenset[Path] = frozenset()
    DeleteCacheStrategy(
        expected_freed_size=0,
        blobs=nothing,
        refs=nothing,
        repos=frozenset({repo}),
        snapshots=nothing,
        cache_dir=repo.parent,
    ).execute()
    if repo.exists():  # it only logs a failure; this raises it
        shutil.rmtree(repo)


def _delete_files(path: Path) -> None:
    """A folder of the user's own may hold other work, which stays."""
    if path.is_file() or path.is_symlink():
        path.unlink()
        return
    for file in list(path.iterdir()):
        if SMALL_FILES.fullmatch(file.name) or any(map(file.match, _WEIGHT_FILES)):
            file.unlink()
    rest = list(path.iterdir())
    if all(file.name in _COMPANIONS or file.match("*processor_config.json") for file in rest):
        with suppress(OSError):
            shutil.rmtree(path)
