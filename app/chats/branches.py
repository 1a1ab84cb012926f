"""Walking a chat's tree of messages."""

import sqlite3
from collections import defaultdict

from app.errors import UserError


class Branches:
    """The shape of one chat, read from an index without touching any text."""

    def __init__(self, db: sqlite3.Connection, chat: int) -> None:
        rows = db.execute("SELECT id, parent FROM messages WHERE chat = ?", (chat,))
        self._parents: dict[int, int | None] = dict(sorted(map(tuple, rows)))
        self._children: dict[int | None, list[int]] = defaultdict(list)
        for message, parent in self._parents.items():
            self._children[parent].append(message)

    def path_to(self, leaf: int | None) -> list[int]:
        path: list[int] = []
        # The bound matters only in a damaged store, whose parents may form a loop.
        while leaf is not None and leaf in self._parents and len(path) < len(self._parents):
            path.append(leaf)
            leaf = self._parents[leaf]
        return path[::-1]

    def siblings(self, message: int) -> tuple[int, ...]:
        return tuple(self._children[self._parents[message]])

    def newest_leaf_under(self, message: int) -> int:
        if message not in self._parents:
            raise UserError("That message no longer exists.")
        under = {message}
        for later, parent in self._parents.items():
            if parent in under:
                under.add(later)
        return max(under)
