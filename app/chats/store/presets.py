"""Presets: a named system prompt with its sampling and reply length."""

import sqlite3
from dataclasses import replace

from app.chats.limits import check_message
from app.chats.records import ChatOptions, Preset
from app.chats.store import checksums, rows
from app.chats.store.checksums import sound
from app.chats.store.database import Database, retried
from app.chats.text import tidy_title
from app.errors import UserError
from app.i18n import _


@retried
class StoredPresets:
    """A chat takes a copy of a preset, so changing the preset leaves earlier chats as they are."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Preset]:
        """By name."""
        with self._database.reading() as db:
            presets = [_as_preset(row) for row in db.execute("SELECT * FROM presets")]
        return sorted(presets, key=lambda preset: preset.name.casefold())

    def create(self, name: str, options: ChatOptions) -> int:
        with self._database.writing() as db:
            name = _free_name(db, name, None)
            return checksums.add(db, "presets", name=name, options=_encoded(options))

    def rename(self, preset: int, name: str) -> None:
        with self._database.writing() as db:
            checksums.update(db, "presets", preset, name=_free_name(db, name, preset))

    def set_options(self, preset: int, options: ChatOptions) -> None:
        with self._database.writing() as db:
            checksums.update(db, "presets", preset, options=_encoded(options))

    def set_default(self, preset: int | None) -> None:
        """The one that new chats begin with."""
        with self._database.writing() as db:
            query = "SELECT id FROM presets WHERE is_default OR id = ?"
            for (each,) in db.execute(query, (preset,)).fetchall():
                checksums.update(db, "presets", each, is_default=each == preset)

    def remove(self, preset: int) -> None:
        with self._database.writing() as db:
            db.execute("DELETE FROM presets WHERE id = ?", (preset,))


def _as_preset(row: sqlite3.Row) -> Preset:
    options = replace(rows.decode(ChatOptions, sound(row)["options"]), preset=row["name"])
    return Preset(row["id"], row["name"], options, bool(row["is_default"]))


def _encoded(options: ChatOptions) -> str:
    check_message(options.system_prompt or "")
    return rows.encode(replace(ChatOptions().with_preset(options), preset=None))


def _free_name(db: sqlite3.Connection, name: str, own: int | None) -> str:
    if not (name := tidy_title(name)):
        raise UserError(_("A preset needs a name."))
    if db.execute("SELECT 1 FROM presets WHERE name = ? AND id IS NOT ?", (name, own)).fetchone():
        problem = _("There is a preset called “{name}” already. Choose another name.")
        raise UserError(problem.format(name=name))
    return name
