"""What a repair did, in words."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from gettext import gettext as _
from gettext import ngettext
from typing import Literal

from app.chats.checksums import Table
from app.chats.rows import NEW_CHAT
from app.chats.titles import shortened

Fate = Literal["restored", "older", "damaged", "lost", "came back"]

MOST_RESTORED_NAMED = 5  # everything else is always named


@dataclass
class Report:
    # Rows, by their table and their chat. A folder or a preset counts under its own key.
    counts: dict[Fate, Counter[tuple[Table, int]]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    titles: dict[int, str] = field(default_factory=dict)
    names: dict[tuple[Table, int], str] = field(default_factory=dict)  # of folders and presets
    is_uncertain: bool = False  # the store no longer knew which rows it should hold

    @property
    def is_exact(self) -> bool:
        return not self.is_uncertain and self.counts.keys() <= {"restored"}

    def sentences(self) -> list[str]:
        wordings: dict[Fate, str] = {
            "restored": _("Restored: {things}."),
            "older": _("Put back as in the backup, without later changes: {things}."),
            "damaged": _("Kept, but damaged and not in the backup, so check: {things}."),
            "lost": _("Lost: {things}."),
            "came back": _("Removed, since they had been deleted or replaced before: {things}."),
        }
        said = [
            wording.format(things=self._listed(fate))
            for fate, wording in wordings.items()
            if fate in self.counts
        ]
        return [*said, _("Nothing was lost.")] if self.is_exact else said

    def _listed(self, fate: Fate) -> str:
        counts = self.counts[fate]
        if fate == "restored" and len(counts) > MOST_RESTORED_NAMED:
            chats = {key for table, key in counts if table not in ("folders", "presets")}
            if count := len(chats - {NEW_CHAT}):
                some = ngettext("all or part of {n:,} chat", "all or part of {n:,} chats", count)
                return some.format(n=count)
        return "; ".join(self._thing(*place, count) for place, count in counts.items())

    def _thing(self, table: Table, key: int, count: int) -> str:
        things: dict[Table, str] = {
            "folders": _("the folder “{name}”"),
            "presets": _("the preset “{name}”"),
            "chats": _("the title and settings of “{title}”"),
            "messages": ngettext(
                "{n:,} message of “{title}”", "{n:,} messages of “{title}”", count
            ),
            "tails": _("part of an unfinished reply in “{title}”"),
            "rounds": _("the panel's recording of a reply in “{title}”"),
            "drafts": _("the unsent text in “{title}”"),
            "edits": _("an unsent edit in “{title}”"),
            "pictures": ngettext(
                "{n:,} picture in “{title}”", "{n:,} pictures in “{title}”", count
            ),
        }
        unnamed = _("New chat") if key in self.titles or key == NEW_CHAT else _("Unknown chat")
        title = shortened(self.titles.get(key, "")) or unnamed
        return things[table].format(n=count, title=title, name=self.names.get((table, key), "?"))
