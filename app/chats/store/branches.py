"""Walking a chat's tree of messages, and choosing the branch on show."""

import json
import sqlite3
from collections import defaultdict

from app.chats.store import checksums, rows
from app.errors import UserError
from app.i18n import _

REMEMBERED_LEAVES = 100


class Branches:
    """The shape of one chat, read from indexes without touching any text.

    A deleted message is passed over: what followed it follows its parent.
    """

    def __init__(self, db: sqlite3.Connection, chat: int) -> None:
        self._db, self._chat = db, chat
        header = rows.chat_row(db, chat)
        self._leaf: int | None = header["leaf"]
        self._earlier_leaves: list[int] = json.loads(header["earlier_leaves"] or "[]")
        hidden = "SELECT id FROM messages WHERE chat = ? AND deleted IS NOT NULL"
        deleted = {row[0] for row in db.execute(hidden, (chat,))}
        self._stand_ins: dict[int | None, int | None] = {}  # for each deleted message
        self.parents: dict[int, int | None] = {}  # oldest first
        self._children: dict[int | None, list[int]] = defaultdict(list)
        found = db.execute("SELECT id, parent FROM messages WHERE chat = ?", (chat,))
        for message, stored_parent in sorted(map(tuple, found)):
            parent = self._stand_ins.get(stored_parent, stored_parent)
            if message in deleted:
                self._stand_ins[message] = parent
            else:
                self.parents[message] = parent
                self._children[parent].append(message)

    @property
    def leaf(self) -> int | None:
        """The last message of the branch on show."""
        if self._leaf in self._stand_ins:
            return self._leaf_under(self._stand_ins[self._leaf])
        return self._leaf

    def path_to(self, leaf: int | None) -> list[int]:
        path: list[int] = []
        # The bound matters only in a damaged store, whose parents may form a loop.
        while leaf is not None and leaf in self.parents and len(path) < len(self.parents):
            path.append(leaf)
            leaf = self.parents[leaf]
        return path[::-1]

    def path_through(self, message: int | None) -> list[int]:
        """The branch on show if it has `message`, or else the last one shown that has."""
        shown = self.path_to(self.leaf)
        if message is None or message in shown:
            return shown
        return self.path_to(self._leaf_under(self.existing(message)))

    def siblings(self, message: int) -> tuple[int, ...]:
        return tuple(self._children[self.parents[self.existing(message)]])

    def under(self, message: int | None) -> list[int]:
        """Everything that follows a message, on any branch, oldest first."""
        reached: dict[int | None, None] = {message: None}
        for later, parent in self.parents.items():
            if parent in reached:
                reached[later] = None
        return [each for each in reached if each is not None and each != message]

    def show(self, message: int) -> None:
        """Stores the choice of a branch through `message`, and remembers the one that is left."""
        leaf = self.path_through(message)[-1]
        earlier = [each for each in self._earlier_leaves if each != self.leaf]
        if self.leaf is not None and self.leaf not in self.path_to(leaf):
            earlier.append(self.leaf)
        remembered = json.dumps(earlier[-REMEMBERED_LEAVES:]) if earlier else None
        checksums.update(self._db, "chats", self._chat, leaf=leaf, earlier_leaves=remembered)

    def _leaf_under(self, message: int | None) -> int | None:
        """The end of the branch through `message` that was shown last, or else of the newest."""
        under = set(self.under(message))
        left = next((each for each in reversed(self._earlier_leaves) if each in under), None)
        if left is not None:
            return max(self.under(left), default=left)
        return max(under, default=message)

    def existing(self, message: int) -> int:
        if message not in self.parents:
            raise UserError(_("That message no longer exists."))
        return message
