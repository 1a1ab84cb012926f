"""Reading whatever can still be read of a store or a backup, as rows of the current version."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from app.chats.store import checks, checksums, schema, search
from app.chats.store.checksums import LedgerEntry, Table
from app.chats.store.database import DamagedError, connect, explained
from app.stored import BAD_CONTENT

SalvagedRow = dict[str, Any]

HIGHEST_ID_TRIED = 2_000_000
_SEARCHED: dict[Table, search.Index] = {"chats": "title_index", "messages": "message_index"}


class Salvage:
    """Damage never raises here. A file that cannot be opened for another reason does."""

    def __init__(self, path: Path | None, mode: str = "mode=ro") -> None:
        self._path = path or Path()
        self._cut_short: set[str] = set()  # tables that could not be read to their end
        with explained(self._path):
            exists = path is not None and path.exists()
            self._db = connect(self._path, mode) if exists else sqlite3.connect(":memory:")
        self._db.text_factory = lambda data: data.decode(errors="surrogateescape")
        # Lets SQLite read a file that is cut off, and go past a definition that does not parse.
        self._db.execute("PRAGMA writable_schema = ON")
        self._db.execute("BEGIN")
        try:
            self.is_version_1 = bool(self._all("SELECT 1 FROM sqlite_master WHERE name = 'parts'"))
            self.is_version_1 |= self._all("PRAGMA user_version") == [(1,)]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def rows(self, table: Table) -> Iterator[tuple[int, SalvagedRow]]:
        """Sound or not. Past a bad page, the rest of a table is reached one key at a time."""
        if table not in self._columns:
            return
        seen = set()
        for key, *values in self._read(f"SELECT rowid, * FROM {table} NOT INDEXED", table):
            seen.add(key)
            yield key, self._as_row(table, key, values)
        if table in self._cut_short and self._can(f"SELECT * FROM {table} LIMIT 0"):
            highest = min(max(map(self.last_id, _SEARCHED)), HIGHEST_ID_TRIED)
            for key in sorted((self.ledger(table).keys() or set(range(highest + 1))) - seen):
                if row := self.row(table, key):
                    yield key, row

    def row(self, table: Table, key: int) -> SalvagedRow | None:
        found = self._all(f"SELECT * FROM {table} WHERE rowid = {key}")
        return self._as_row(table, key, found[0]) if found else None

    def ledger(self, table: Table) -> dict[int, LedgerEntry]:
        found = self._read(f"SELECT key, owner, checksum FROM ledger WHERE name = '{table}'", table)
        return {each[0]: LedgerEntry(*each[1:]) for each in found if {*map(type, each)} == {int}}

    def total(self, table: Table) -> int | None:
        return self._number(f"SELECT total FROM totals WHERE name = '{table}'")

    def last_id(self, table: Table) -> int:
        last = self._number(f"SELECT seq FROM sqlite_sequence WHERE name = '{table}'") or 0
        return last if 0 < last < 2**40 else 0

    def was_read_whole(self, table: Table) -> bool:
        if not self.is_version_1:
            return table not in self._cut_short
        # With no ledger, only SQLite's own indexes can show that a row is missing.
        tables = {table, "parts"} if table == "messages" else {table} & self._columns.keys()
        verdicts = [self._all(f"PRAGMA integrity_check({each})") for each in tables]
        return all(each == [("ok",)] for each in verdicts) and not tables & self._cut_short

    def agrees_with_search(self, table: Table) -> bool:
        index = _SEARCHED.get(table)
        return index is None or self._passes(lambda: checks.check_search(self._db, index))

    @property
    def _columns(self) -> dict[str, list[str]]:
        """Taken from the app, since the names in the file may be damaged too."""
        return schema.columns(1 if self.is_version_1 else len(schema.MIGRATIONS))

    def _as_row(self, table: Table, key: int, values: Any) -> SalvagedRow:
        row = dict(zip(self._columns[table], (key, *values[1:]), strict=False))
        return self._upgraded(table, row) if self.is_version_1 else row

    def _upgraded(self, table: Table, old: SalvagedRow) -> SalvagedRow:
        """As the upgrade would leave it, but with a checksum only if every value is valid."""
        row: SalvagedRow = dict.fromkeys(schema.columns(len(schema.MIGRATIONS))[table]) | old
        valid = all(checks.is_valid(name, value) for name, value in row.items())
        if table == "messages":
            files = row.pop("attachments", None)
            try:
                row["text"] += self._ends.get(row["id"], "")
                row["layout"] = schema.layout_from_version_1(self._db, row | {"layout": files})
                valid &= checks.is_valid("text", row["text"])
            except BAD_CONTENT:
                valid = False
        return row | {"checksum": checksums.checksum(row) if valid else None}

    @cached_property
    def _ends(self) -> dict[int, str]:
        ends: dict[int, str] = {}
        for message, text in self._read("SELECT message, CAST(text AS TEXT) FROM parts", "parts"):
            ends[message] = ends.get(message, "") + (text or "")
        return ends

    def _read(self, query: str, table: str = "") -> Iterator[tuple[Any, ...]]:
        try:
            with explained(self._path):
                yield from map(tuple, self._db.execute(query))
        except DamagedError:
            self._cut_short.add(table)

    def _all(self, query: str) -> list[tuple[Any, ...]]:
        return list(self._read(query))

    def _number(self, query: str) -> int | None:
        return next((value for (value,) in self._all(query) if isinstance(value, int)), None)

    def _can(self, query: str) -> bool:
        return self._passes(lambda: self._db.execute(query))

    def _passes(self, check: Callable[[], object]) -> bool:
        with suppress(DamagedError), explained(self._path):
            check()
            return True
        return False
