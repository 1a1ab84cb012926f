"""Deleting a model, and nothing but the model."""

import shutil
from contextlib import suppress
from pathlib import Path

from app.engine.model.copies import quantized_copies
from app.errors import UserError
from app.models import hub_cache
from app.models.checkpoints import SMALL_FILES
from app.models.library import LocalModel

_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_COMPANIONS = {"README.md", "LICENSE", ".gitattributes", ".DS_Store"}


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
        raise UserError(
            f"Could not delete {model.name}: {error.strerror}. "
            f"Check the permissions of {model.path}."
        ) from error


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
