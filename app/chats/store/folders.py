"""Folders: named groups of chats, one level deep. A chat is in one at most."""

import sqlite3
from collections.abc import Iterable

from app.chats.records import Folder
from app.chats.store import checksums
from app.chats.store.checksums import sound
from app.chats.store.database import Database, retried
from app.chats.text import tidy_title
from app.errors import UserError
from app.i18n import _


@retried
class StoredFolders:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Folder]:
        """By name."""
        with self._database.reading() as db:
            found = map(sound, db.execute("SELECT * FROM folders"))
            folders = [Folder(row["id"], row["name"], bool(row["collapsed"])) for row in found]
        return sorted(folders, key=lambda folder: folder.name.casefold())

    def create(self, name: str) -> int:
        """Gives the folder of this name, if there is one already."""
        with self._database.writing() as db:
            return folder_called(db, _checked(name))

    def rename(self, folder: int, name: str) -> None:
        name = _checked(name)
        with self._database.writing() as db:
            query = "SELECT 1 FROM folders WHERE name = ? AND id != ?"
            if db.execute(query, (name, folder)).fetchone():
                problem = _("There is a folder called “{name}” already. Choose another name.")
                raise UserError(problem.format(name=name))
            checksums.update(db, "folders", folder, name=name)

    def collapse(self, folder: int, collapsed: bool) -> None:
        with self._database.writing() as db:
            checksums.update(db, "folders", folder, collapsed=collapsed)

    def move(self, chats: Iterable[int], folder: int | None) -> None:
        """None takes them out of their folders."""
        with self._database.writing() as db:
            if folder is not None and name_of(db, folder) is None:
                raise UserError(_("That folder no longer exists."))
            for chat in chats:
                checksums.update(db, "chats", chat, folder=folder)

    def remove(self, folder: int) -> list[int]:
        """Its chats stay, in no folder. Returns them."""
        with self._database.writing() as db:
            chats = [r[0] for r in db.execute("SELECT id FROM chats WHERE folder = ?", (folder,))]
            for chat in chats:
                checksums.update(db, "chats", chat, folder=None)
            db.execute("DELETE FROM folders WHERE id = ?", (folder,))
        return chats


def name_of(db: sqlite3.Connection, folder: int | None) -> str | None:
    row = db.execute("SELECT * FROM folders WHERE id = ?", (folder,)).fetchone()
    return str(sound(row)["name"]) if row else None


def folder_called(db: sqlite3.Connection, name: str) -> int:
    """Makes it if there is none."""
    row = db.execute("SELECT id FROM folders WHERE name = ?", (name,)).fetchone()
    return int(row[0]) if row else checksums.add(db, "folders", name=name)


def _checked(name: str) -> str:
    if not (name := tidy_title(name)):
        raise UserError(_("A folder needs a name."))
    return name
