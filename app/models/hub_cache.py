"""The layout of the Hugging Face cache."""

import os
import re
from pathlib import Path

from app.models.checkpoints import problem_with

_NAME = r"\w(?:[\w.-]{0,94}\w)?"


def is_repo_id(name: str) -> bool:
    well_formed = re.fullmatch(rf"{_NAME}(/{_NAME})?", name, re.ASCII)
    return bool(well_formed) and "--" not in name and ".." not in name


def repo_id_in(name: str) -> str | None:
    """Also takes the address of the model's page."""
    name = name.strip()
    address = name.removeprefix("https://")
    if address.startswith(("huggingface.co/", "hf.co/")):
        name = "/".join(address.partition("?")[0].split("/")[1:3])
    return name if is_repo_id(name) else None


def cache_root() -> Path:
    """Where huggingface_hub keeps models; read anew each time, and without importing it."""
    env = os.environ.get
    home = env("HF_HOME") or Path(env("XDG_CACHE_HOME") or "~/.cache") / "huggingface"
    root = env("HF_HUB_CACHE") or env("HUGGINGFACE_HUB_CACHE") or Path(home) / "hub"
    return Path(os.path.expandvars(root)).expanduser()


def cached_repos() -> dict[str, Path]:
    folders = sorted(cache_root().glob("models--*"))
    return {folder.name.removeprefix("models--").replace("--", "/"): folder for folder in folders}


def repo_id_of(snapshot: Path) -> str | None:
    """None for a folder that is not laid out as a snapshot of a cached repository."""
    kind, _, name = snapshot.parent.parent.name.partition("--")
    in_cache = kind == "models" and snapshot.parent.name == "snapshots"
    return name.replace("--", "/") if in_cache else None


def repo_folder(repo_id: str) -> Path:
    """Ids are the same in any case, so a folder that exists is used as it is spelled."""
    known = (path for name, path in cached_repos().items() if name.lower() == repo_id.lower())
    return next(known, cache_root() / f"models--{repo_id.replace('/', '--')}")


def snapshots(repo: Path) -> list[Path]:
    """The main branch's first, then the newest."""
    try:
        main = (repo / "refs" / "main").read_text(errors="replace").strip()
    except OSError:
        main = ""
    folders = [folder for folder in repo.glob("snapshots/*") if folder.is_dir()]
    return sorted(folders, key=lambda folder: (folder.name != main, -folder.stat().st_mtime))


def best_snapshot(repo: Path) -> Path | None:
    """One that loads if there is any, so that a half-fetched update hides nothing."""
    found = snapshots(repo)
    return next((each for each in found if not problem_with(each)), next(iter(found), None))
