"""From the names that users give to folders on disk. Nothing here uses the network."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from app.engine.options import Bits, Checkpoint, KernelChoice, ModelSpec
from app.errors import UserError
from app.models import hub_cache
from app.models.catalogue import PairedDrafter, find_entry, recommended
from app.models.checkpoints import INCOMPLETE, only_drafts, problem_with, read_config
from app.models.library import LocalModel, scan
from app.models.machine import fit
from app.models.pairing import entry_for, paired_on_disk
from app.models.sizes import format_size

Folders = Sequence[str | Path]


class NotDownloadedError(UserError):
    """Downloading `repo_id`, or the rest of it, would help."""

    def __init__(self, repo_id: str, *, partly: bool = False) -> None:
        self.repo_id = repo_id
        entry = find_entry(repo_id)
        size = f" ({format_size(entry.download_bytes)})" if entry else ""
        state = "is only partly downloaded" if partly else "is not downloaded"
        super().__init__(f"{repo_id}{size} {state}. {_how_to_get(repo_id)}")


def resolve_spec(
    model: str | None,
    drafter: str = "auto",
    bits: Bits = "auto",
    kernels: KernelChoice = "auto",
    folders: Folders = (),
) -> tuple[ModelSpec, list[str]]:
    """What to load, and notices for the user. Any trouble with the drafter is only a notice."""
    target = find_model(model or recommended().id, folders)
    if only_drafts(read_config(target.path / "config.json")):
        raise UserError(f"{target.name} is a drafter and cannot chat. Choose it as the drafter.")
    notices: list[str] = []
    chosen = None
    if drafter == "auto":
        chosen = _paired_drafter(target, folders, notices)
    elif drafter != "lookup":
        try:
            chosen = find_model(drafter, folders)
        except UserError as error:
            notices.append(f"Replies go on without the drafter: {error}")
    return ModelSpec(target, chosen, bits, kernels), notices


def find_model(name: str, folders: Folders = ()) -> Checkpoint:
    """`name` is a folder, a catalogue name, a Hugging Face id or a name in the library."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (pathlib's raises on an unknown user)
    if name and os.path.exists(path):  # noqa: PTH110  (pathlib's raises on an overlong name)
        return _from_folder(path.absolute())
    entry = find_entry(name)
    repo_id = entry.id if entry else repo_id_in(name)
    if repo_id:
        snapshot = hub_cache.best_snapshot(hub_cache.repo_folder(repo_id))
        if snapshot and not problem_with(snapshot):
            return Checkpoint(entry.name if entry else repo_id, snapshot)
    wanted = {name.lower(), (repo_id or name).lower(), (entry.name if entry else name).lower()}
    matches = [model for model in scan(folders) if wanted & _names(model)]
    if matches:
        return _checkpoint(min(matches, key=lambda model: model.problem is not None))
    if repo_id and "/" in repo_id:
        raise NotDownloadedError(repo_id)
    raise UserError(
        f"There is no model or folder called {name!r}. `kflash-chat models` lists the choices; "
        "a Hugging Face id looks like publisher/model."
    )


def repo_id_in(name: str) -> str | None:
    """Also takes the address of the model's page."""
    name = name.strip()
    address = name.removeprefix("https://")
    if address.startswith(("huggingface.co/", "hf.co/")):
        name = "/".join(address.partition("?")[0].split("/")[1:3])
    return name if hub_cache.is_repo_id(name) else None


def drafter_offer(target: Checkpoint, folders: Folders = ()) -> PairedDrafter | None:
    """The paired drafter, if it is not on disk and there is memory for both."""
    return _missing_drafter(target, paired_on_disk(target, scan(folders)))


def _missing_drafter(
    target: Checkpoint, on_disk: list[tuple[LocalModel, str | None]]
) -> PairedDrafter | None:
    entry = entry_for(target)
    if not entry or not entry.drafter:
        return None
    for model, reason in on_disk:
        if reason is None or (model.ref == entry.drafter.id and not model.resumable):
            return None
    has_room = fit(entry.weight_bytes + entry.drafter.download_bytes) == "fits"
    return entry.drafter if has_room else None


def _paired_drafter(target: Checkpoint, folders: Folders, notices: list[str]) -> Checkpoint | None:
    on_disk = paired_on_disk(target, scan(folders))
    if on_disk and on_disk[0][1] is None:
        return _checkpoint(on_disk[0][0])
    if offer := _missing_drafter(target, on_disk):
        notices.append(
            f"{target.name} can reply faster with its drafter, {offer.id} "
            f"({format_size(offer.download_bytes)}). {_how_to_get(offer.id)}"
        )
    elif on_disk:
        model, reason = on_disk[0]
        notices.append(f"Replies go on without the drafter {model.name}: {reason}.")
    return None


def _from_folder(path: Path) -> Checkpoint:
    if path.is_file() and path.suffix in (".json", ".safetensors"):
        path = path.parent
    path = hub_cache.best_snapshot(path) or path
    in_cache = path.parent.name == "snapshots"
    name = path.parent.parent.name.rpartition("--")[2] if in_cache else path.resolve().name
    if problem := problem_with(path):
        if problem == INCOMPLETE:
            problem = "it lacks a whole model (config.json, a tokenizer and all the safetensors)"
        raise UserError(f"{path} cannot be used: {problem}. Choose another model's folder.")
    return Checkpoint(name, path)


def _names(model: LocalModel) -> set[str]:
    names = (model.name, model.ref, model.name.rpartition("/")[2])
    return {name.lower() for name in names}


def _checkpoint(model: LocalModel) -> Checkpoint:
    if model.resumable:
        raise NotDownloadedError(model.ref, partly=True)
    if model.problem:
        raise UserError(f"{model.name} cannot be used: {model.problem}. Choose another model.")
    return Checkpoint(model.name, model.path)


def _how_to_get(repo_id: str) -> str:
    return f"Get it in the model library, or with `kflash-chat pull {shlex.quote(repo_id)}`."
