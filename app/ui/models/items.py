"""One list made of the catalogue, what is on disk and what is being downloaded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from app.models import catalogue
from app.models.library import LocalModel
from app.models.machine import fit
from app.models.pairing import base_name
from app.models.sizes import format_size

FIT_WORDS = {
    "fits": "Fits in memory",
    "tight": "A tight fit in memory",
    "too_large": "Too large for this computer’s memory",
}


@dataclass(frozen=True)
class Item:
    ref: str  # an id or a folder
    entry: catalogue.Entry | None = None
    local: LocalModel | None = None

    @property
    def name(self) -> str:
        described = self.entry or self.local
        return described.name if described else self.ref

    @property
    def on_disk(self) -> bool:
        """All of it, whether or not it can be loaded."""
        return self.local is not None and not self.local.resumable

    @property
    def problem(self) -> str | None:
        return self.local.problem if self.local and self.on_disk else None

    @property
    def can_chat(self) -> bool:
        return self.local is not None and not (self.local.problem or self.local.is_drafter)

    @property
    def fit(self) -> str | None:
        described = self.entry or (self.local if self.can_chat else None)
        return fit(described.weight_bytes) if described else None

    @property
    def size(self) -> str:
        arrived = format_size(self.local.size_bytes) if self.local else ""
        whole = format_size(self.entry.download_bytes) if self.entry else ""
        if self.on_disk:
            return arrived
        if self.local:
            return f"Incomplete: {arrived} of {whole}" if whole else f"Incomplete: {arrived} so far"
        return f"{whole} download" if whole else ""


def all_items(on_disk: Sequence[LocalModel], downloading: Iterable[str]) -> list[Item]:
    items = {entry.id.lower(): Item(entry.id, entry) for entry in catalogue.entries()}
    for local in on_disk:
        key = local.ref.lower() if local.source == "Hugging Face" else local.ref
        items[key] = Item(local.ref, catalogue.find_entry(local.ref), local)
    for repo_id in downloading:
        items.setdefault(repo_id.lower(), Item(repo_id, catalogue.find_entry(repo_id)))
    return list(items.values())


def missing_drafter(item: Item, on_disk: Sequence[LocalModel]) -> catalogue.PairedDrafter | None:
    """The model's paired drafter, if no copy of it is here."""
    name = base_name(item.name)
    entries = (entry for entry in catalogue.all_entries() if base_name(entry.id) == name)
    drafter = next((entry.drafter for entry in entries), None)
    here = {base_name(local.name) for local in on_disk if not local.resumable}
    return drafter if drafter and base_name(drafter.id) not in here else None
