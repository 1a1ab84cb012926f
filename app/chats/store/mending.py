"""Deciding, row by row, what a damaged store should hold, and where to get each row."""

import sqlite3
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from app.chats.records import ChatOptions, Reply
from app.chats.store import checks, checksums, layout, rows, schema
from app.chats.store.checksums import (
    OWNERS,
    TABLES,
    LedgerEntry,
    Table,
    entry_of,
    is_sound,
    total_of,
)
from app.chats.store.rows import NEW_CHAT
from app.chats.store.salvage import Salvage, SalvagedRow
from app.chats.text import well_formed
from app.chats.titles import shortened
from app.i18n import _, ngettext
from app.messages import Message
from app.stored import BAD_CONTENT

_NEVER_CHANGED = ("uid", "created", "chat", "parent", "role")


Fate = Literal["restored", "older", "damaged", "lost", "came back"]

MOST_RESTORED_NAMED = 5  # everything else is always named


@dataclass
class RepairReport:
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


class Mending:
    """Fills `db`, which is a new store or, `in_place`, the damaged one itself."""

    def __init__(
        self, store: Salvage, backup: Salvage, db: sqlite3.Connection, in_place: bool = False
    ) -> None:
        self._store, self._backup, self._db, self._in_place = store, backup, db, in_place
        self._report = RepairReport()
        self._chat_of: dict[int, int] = {}  # by message
        self._stale_chats: set[int] = set()  # whose leaf may be from before their last message

    def run(self) -> RepairReport:
        with checksums.ledger_made_again(self._db):
            for table in TABLES:
                self._mend(table)
            if not self._report.is_exact:
                self._tie_loose_ends()
        for table in TABLES:  # an id is never used twice, or the backup would mean another row
            if last := max(self._store.last_id(table), self._backup.last_id(table)):
                self._db.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
                self._db.execute(
                    f"INSERT INTO sqlite_sequence SELECT ?, max(?, coalesce(max(rowid), 0))"
                    f" FROM {table}",
                    (table, last),
                )
        self._report.titles.update(map(tuple, self._db.execute("SELECT id, title FROM chats")))
        return self._report

    def _mend(self, table: Table) -> None:
        found, remains = self._survey(table)
        wanted = self._wanted(table, found, remains)
        good = {key for key, entry in found.items() if wanted.get(key) == entry}
        for key in found.keys() - wanted.keys():
            self._note(table, key, found[key].owner, "came back")
        if self._in_place:
            bad = (found.keys() | remains.keys()) - good
            self._db.executemany(f"DELETE FROM {table} WHERE rowid = ?", [(key,) for key in bad])
        else:
            for key, row in self._store.rows(table):
                if key in good and is_sound(row) and not self._insert(table, row):
                    self._note(table, key, found[key].owner, "lost")
        if table == "messages":
            self._chat_of = {key: entry.owner for key, entry in wanted.items()}
            for chat in {found[key].owner for key in good}:
                if not self._has("chats", chat):
                    self._replace("chats", chat, LedgerEntry(0, 0), {}, is_certain=False)
        # A row whose key was changed is still known by its checksum.
        moved = {row.get("checksum"): row for row in remains.values()}
        listed = self._store.ledger(table) if wanted.keys() - good else {}
        for key in sorted(wanted.keys() - good):
            entry = wanted[key]
            left = remains.get(key) or moved.get(entry.checksum) or self._store.row(table, key)
            self._replace(table, key, entry, left or {}, is_certain=listed.get(key) == entry)

    def _survey(self, table: Table) -> tuple[dict[int, LedgerEntry], dict[int, SalvagedRow]]:
        """The sound rows, and what remains of the others."""
        store, found, remains = self._store, {}, {}
        # Version 1 has no checksums. Where it shows damage, the backup settles what is right.
        doubted = store.is_version_1 and not (
            store.was_read_whole(table) and store.agrees_with_search(table)
        )
        for key, row in store.rows(table):
            if is_sound(row) and not (doubted and _contradicted(row, self._older(table, key))):
                found[key] = entry_of(table, row)
            else:
                remains[key] = row
        return found, remains

    def _wanted(
        self, table: Table, found: dict[int, LedgerEntry], remains: dict[int, SalvagedRow]
    ) -> dict[int, LedgerEntry]:
        """The rows, the ledger and the total are three witnesses. Two that agree are believed."""
        total = self._store.total(table)
        if total == total_of(found):
            return found
        listed = {} if self._store.is_version_1 else self._store.ledger(table)
        if total == total_of(listed):
            return listed
        unsound = {
            key: LedgerEntry(self._owner(table, key, row), 0) for key, row in remains.items()
        }
        if self._store.was_read_whole(table):
            if self._store.is_version_1:
                return unsound | found
            if found == listed:
                return found
        self._report.is_uncertain = True
        backed_up = {
            k: entry_of(table, row) for k, row in self._backup.rows(table) if is_sound(row)
        }
        if table == "tails":  # a message that has changed since has had its tails joined to it
            backed_up = {k: each for k, each in backed_up.items() if self._is_unchanged(each.owner)}
        return unsound | backed_up | listed | found

    def _replace(
        self, table: Table, key: int, entry: LedgerEntry, left: SalvagedRow, is_certain: bool
    ) -> None:
        """`is_certain`: the entry is the ledger's, so it describes the row's last state."""
        older = self._older(table, key)
        if table in OWNERS and not self._has_owner(table, entry.owner):
            if is_certain or left:
                self._note(table, key, entry.owner, "lost")
            return  # or else its owner was deleted after the backup was made
        identity = {schema.columns(len(schema.MIGRATIONS))[table][0]: key}
        identity |= {OWNERS[table]: entry.owner} if table in OWNERS else {}
        fate: Fate
        if row := _as_written(left | identity, older, entry.checksum):
            fate = "restored"
        elif table in ("chats", "messages"):  # other rows hang from these, so one must be there
            row, fate = self._stand_in(table, left, older, identity)
        else:
            row, fate = older, "older" if older else "lost"
        if row and not self._insert(table, row):
            fate = "lost"
            if "uid" in row:
                self._insert(table, row | {"uid": uuid.uuid4().hex})
        if table == "chats" and not (is_certain and fate == "restored"):
            self._stale_chats.add(key)
        if table in ("folders", "presets"):
            self._report.names[table, key] = well_formed(str((row or left).get("name") or "?"))
        self._note(table, key, entry.owner, fate)

    def _stand_in(
        self, table: Table, left: SalvagedRow, older: SalvagedRow, identity: SalvagedRow
    ) -> tuple[SalvagedRow, Fate]:
        """The valid values that remain, then the backup's, then defaults."""
        contradicted = _contradicted(left, older)
        invalid = {name for name, value in left.items() if not checks.is_valid(name, value)}
        mended = {k: well_formed(v) if isinstance(v, str) else v for k, v in left.items()}
        usable = {
            k: v for k, v in mended.items() if k not in contradicted and checks.is_valid(k, v)
        }
        row = self._defaults(table, identity) | older | usable | identity
        if table == "messages":
            row = self._with_readable_parts(row)
        if self._store.is_version_1 and contradicted and invalid <= contradicted:
            return row, "restored"
        # A time of deletion that damage has made up would erase the row.
        row |= {"deleted": None} | ({"earlier_leaves": None} if table == "chats" else {})
        return row, "damaged" if left else "older" if older else "lost"

    def _defaults(self, table: Table, identity: SalvagedRow) -> SalvagedRow:
        now = time.time()
        row: SalvagedRow = {"uid": uuid.uuid4().hex, "created": now}
        if table == "chats":
            options = rows.encode(ChatOptions())
            return row | {
                "title": _("Recovered chat"),
                "updated": now,
                "pinned": 0,
                "options": options,
            }
        query = "SELECT id, role FROM messages WHERE chat = :chat AND id < :id ORDER BY id DESC"
        parent, role = self._db.execute(query, identity).fetchone() or (None, "assistant")
        return row | {
            "parent": parent,
            "role": "user" if role == "assistant" else "assistant",
            "text": _("This message was lost when the chat store was damaged."),
        }

    def _with_readable_parts(self, row: SalvagedRow) -> SalvagedRow:
        try:
            parts = layout.read_parts(self._db, row["chat"], row["text"], row.get("layout"))
            message = Message(row["role"], parts)
            if message.text != row["text"]:
                message = Message.of(row["role"], row["text"], message.attachments)
                row["layout"] = layout.lay_out(self._db, row["chat"], message.parts)[1]
            schema.attached_names(row.get("layout"))
        except BAD_CONTENT:
            row["layout"] = None
        is_reply = row["role"] == "assistant"
        return row | {"reply": (row.get("reply") or rows.encode(Reply())) if is_reply else None}

    def _tie_loose_ends(self) -> None:
        """Makes every row that was kept reachable again."""
        db = self._db
        for table, owner in OWNERS.items():
            if owner == "message":
                db.execute(f"DELETE FROM {table} WHERE message NOT IN (SELECT id FROM messages)")
        for message, parent in db.execute(_ORPHANS).fetchall():
            checksums.update(db, "messages", message, parent=parent)
        unfiled = db.execute("SELECT id FROM chats WHERE folder NOT IN (SELECT id FROM folders)")
        for (chat,) in unfiled.fetchall():
            checksums.update(db, "chats", chat, folder=None)
        outgrown = {chat for (chat,) in db.execute(_OUTGROWN)} & self._stale_chats
        for chat in outgrown | {chat for (chat,) in db.execute(checks.CHATS_WITHOUT_LEAF)}:
            query = "SELECT max(id) FROM messages WHERE chat = ?"
            checksums.update(db, "chats", chat, leaf=db.execute(query, (chat,)).fetchone()[0])

    def _older(self, table: Table, key: int) -> SalvagedRow:
        row = self._backup.row(table, key)
        return row if row and is_sound(row) else {}

    def _is_unchanged(self, message: int) -> bool:
        """Whether the mended message is the same as the backup's."""
        query = "SELECT 1 FROM messages WHERE id = ? AND checksum = ?"
        checksum = self._older("messages", message).get("checksum")
        return bool(self._db.execute(query, (message, checksum)).fetchone())

    def _owner(self, table: Table, key: int, left: SalvagedRow) -> int:
        owner = (self._older(table, key) or left).get(OWNERS.get(table, ""))
        return owner if isinstance(owner, int) else 0

    def _has_owner(self, table: Table, owner: int) -> bool:
        if OWNERS[table] == "message":
            return self._has("messages", owner)
        return self._has("chats", owner) or (owner == rows.NEW_CHAT and table != "messages")

    def _has(self, table: Table, key: int) -> bool:
        return bool(self._db.execute(f"SELECT 1 FROM {table} WHERE id = ?", (key,)).fetchone())

    def _insert(self, table: Table, row: SalvagedRow) -> bool:
        row = row | {"checksum": checksums.checksum(row)}
        names, marks = ", ".join(row), ", ".join("?" * len(row))
        query = f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})"
        return bool(self._db.execute(query, tuple(row.values())).rowcount)

    def _note(self, table: Table, key: int, owner: int, fate: Fate) -> None:
        if OWNERS.get(table) == "message":
            owner = self._chat_of.get(owner, -1)
        self._report.counts[fate][table, owner if table in OWNERS else key] += 1


_ORPHANS = """SELECT id, (SELECT max(id) FROM messages WHERE chat = child.chat AND id < child.id)
    FROM messages AS child WHERE parent IS NOT NULL AND NOT EXISTS (
        SELECT 1 FROM messages WHERE id = child.parent AND chat = child.chat AND id < child.id)"""
_OUTGROWN = """SELECT id FROM chats WHERE EXISTS (
    SELECT 1 FROM messages WHERE chat = chats.id AND parent = chats.leaf AND deleted IS NULL)"""


def _as_written(left: SalvagedRow, older: SalvagedRow, checksum: int) -> SalvagedRow:
    """The row that has this checksum: the backup's, or what remains with one value put right."""

    def guesses() -> Iterator[SalvagedRow]:
        yield from (older, left)
        for name in left:
            yield from (left | {name: older.get(name)}, left | {name: None})

    return next((row for row in guesses() if row and checksums.checksum(row) == checksum), {})


def _contradicted(row: SalvagedRow, older: SalvagedRow) -> set[str]:
    """The values that differ from the backup's as damage would make them, and no edit."""
    different = {name for name in row.keys() & older.keys() if row[name] != older[name]}
    names = different.intersection(_NEVER_CHANGED)
    names |= {n for n in different & {"text", "title"} if _size(row[n]) == _size(older[n])}
    if "layout" in different and "text" not in different - names:
        names.add("layout")
    return names


def _size(text: object) -> int:
    return len(text.encode(errors="surrogateescape")) if isinstance(text, str) else -1
