"""From the names that users give to folders on disk. Nothing here uses the network."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from app.engine.options import Bits, Checkpoint, ModelSpec
from app.errors import UserError
from app.i18n import _
from app.models import hub_cache
from app.models.catalogue import PairedDrafter, entries, find_entry, recommended
from app.models.checkpoints import only_drafts, problem_with, read_config
from app.models.library import LocalModel, scan
from app.models.machine import fit, format_size
from app.models.pairing import Pairing, pair
from app.models.problems import INCOMPLETE, Defect, ModelError, Notice, Remedy, remedy_for, unusable
from app.settings import Settings

Folders = Sequence[str | Path]


class NotDownloadedError(ModelError):
    """Downloading `repo_id`, or the rest of it, would help."""

    def __init__(self, repo_id: str, *, partly: bool = False) -> None:
        self.repo_id = repo_id
        entry = find_entry(repo_id)
        name = f"{repo_id} ({format_size(entry.download_bytes)})" if entry else repo_id
        text = _("{name} is only partly downloaded.") if partly else _("{name} is not downloaded.")
        super().__init__(text.format(name=name), Remedy("download", repo_id))


@dataclass(frozen=True)
class Resolved:
    spec: ModelSpec
    key: str  # of its options in the settings: the same, however the model was named
    notices: list[Notice]
    missing_drafter: PairedDrafter | None  # worth downloading


def resolve(
    settings: Settings,
    model: str | None = None,
    drafter: str | None = None,
    bits: Bits | None = None,
) -> Resolved:
    """What to load. None stands for the settings' choice. A drafter's trouble is only a notice."""
    folders = settings.model_folders
    target = find_model(model or settings.model or default_model(folders), folders)
    if only_drafts(read_config(target.path / "config.json")):
        text = _("{name} is a drafter and cannot chat. Choose another model.")
        raise ModelError(text.format(name=target.name), Remedy("choose"))
    repo_id = hub_cache.repo_id_of(target.path)
    key = repo_id.lower() if repo_id else str(target.path.resolve())
    remembered = settings.options_for(key)
    drafter, bits = drafter or remembered.drafter, bits or remembered.bits
    chosen, missing, notices = None, None, []
    if drafter == "auto":
        pairing = pair(target, scan(folders), bits)
        chosen = pairing.on_disk.checkpoint if pairing.on_disk else None
        missing, notices = pairing.to_download, _pairing_notices(pairing)
    elif drafter != "lookup":
        try:
            chosen = find_model(drafter, folders)
        except UserError as error:
            notices = [without_drafter(error)]
    spec = ModelSpec(target, chosen, bits, settings.kernels, remembered.ignore_self_check)
    return Resolved(spec, key, notices, missing)


def default_model(folders: Folders = ()) -> str:
    """The recommended one, unless it is missing and another of the catalogue's is here and fits."""
    here = {model.name for model in scan(folders) if model.can_chat}
    others = [e for e in reversed(entries()) if fit(e.weight_bytes) != "too_large"]
    return next((e for e in (recommended(), *others) if e.name in here), recommended()).id


def find_model(name: str, folders: Folders = ()) -> Checkpoint:
    """`name` is a folder, a catalogue name, a Hugging Face id or a name in the library."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (pathlib's raises on an unknown user)
    if name and os.path.exists(path):  # noqa: PTH110  (pathlib's raises on an overlong name)
        return _from_folder(path.absolute())
    entry = find_entry(name)
    repo_id = entry.id if entry else hub_cache.repo_id_in(name)
    if repo_id:
        snapshot = hub_cache.best_snapshot(hub_cache.repo_folder(repo_id))
        if snapshot and not problem_with(snapshot):
            return Checkpoint(entry.name if entry else repo_id, snapshot)
    wanted = {name.lower(), (repo_id or name).lower(), (entry.name if entry else name).lower()}
    matches = [model for model in scan(folders) if wanted & _names(model)]
    if matches:
        return _checked(min(matches, key=lambda model: model.problem is not None))
    if repo_id and "/" in repo_id:
        raise NotDownloadedError(repo_id)
    text = _(
        "There is no model or folder called {name!r}. A Hugging Face id looks like publisher/model."
    )
    raise ModelError(text.format(name=name), Remedy("choose"))


def without_drafter(error: UserError) -> Notice:
    text = _("Replies go on without the drafter. {error}")
    return Notice(text.format(error=error), remedy_for(error))


def _pairing_notices(pairing: Pairing) -> list[Notice]:
    if pairing.too_large:
        text = _("Replies go on without the drafter {name}: there is no memory for both.")
        return [Notice(text.format(name=pairing.too_large.name))]
    if pairing.misfit:
        model, cause = pairing.misfit
        text = _("Replies go on without the drafter {name}: {cause}.")
        return [Notice(text.format(name=model.name, cause=cause))]
    return []


def _from_folder(path: Path) -> Checkpoint:
    if path.is_file() and path.suffix in (".json", ".safetensors"):
        path = path.parent
    path = hub_cache.best_snapshot(path) or path
    if problem := problem_with(path):
        raise unusable(path, Defect("not_a_model") if problem == INCOMPLETE else problem)
    repo_id = hub_cache.repo_id_of(path)
    return Checkpoint(repo_id.rpartition("/")[2] if repo_id else path.resolve().name, path)


def _names(model: LocalModel) -> set[str]:
    names = (model.name, model.ref, model.name.rpartition("/")[2])
    return {name.lower() for name in names}


def _checked(model: LocalModel) -> Checkpoint:
    if model.resumable:
        raise NotDownloadedError(model.ref, partly=True)
    if model.problem:
        raise unusable(model.name, model.problem)
    return model.checkpoint
