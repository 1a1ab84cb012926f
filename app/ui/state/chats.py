"""Changes to the list of chats: renaming, pinning, filing in folders, and deleting."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.chats.records import Folder
from app.chats.store import ChatStore
from app.chats.titles import shortened
from app.i18n import _, ngettext
from app.ui.state.notices import Notices, Undo
from app.ui.state.replies import Replies


def shown_title(title: str) -> str:
    return title or _("New chat")


class Chats(QObject):
    changed = Signal()
    renamed = Signal(object)
    deleted = Signal(object)  # a list of chats
    restored = Signal(object)  # the chat, when only one had been deleted

    def __init__(self, store: ChatStore, replies: Replies, undo: Undo, notices: Notices) -> None:
        super().__init__()
        self._store, self._replies = store, replies
        self._undo, self._notices = undo, notices
        replies.running_changed.connect(self.changed)

    def is_pinned(self, chat: int) -> bool:
        return self._store.chat(chat).pinned

    def rename(self, chat: int, title: str) -> None:
        if title.strip():
            with self._notices.reporting():
                self._store.rename(chat, title.strip())
                self.renamed.emit(chat)
                self.changed.emit()

    def toggle_pin(self, chat: int) -> None:
        with self._notices.reporting():
            self._store.pin(chat, not self.is_pinned(chat))
            self.changed.emit()

    def delete(self, *chats: int) -> None:
        for chat in chats:
            self._replies.stop(chat)
        with self._notices.reporting():
            if (count := len(chats)) == 1:
                title = shortened(shown_title(self._store.chat(chats[0]).title))
                text = _("Deleted “{title}”.").format(title=title)
            else:
                text = ngettext("Deleted {count:,} chat.", "Deleted {count:,} chats.", count)
                text = text.format(count=count)
            self._store.delete(*chats)
            self.deleted.emit(list(chats))
            self.changed.emit()
            self._undo.offer_deletion(text, partial(self._restore, chats))

    def folders(self) -> list[Folder]:
        with self._notices.reporting():
            return self._store.folders.all()
        return []

    def folders_of(self, chats: Sequence[int]) -> dict[int | None, list[int]]:
        """These chats, by the folder that they are in."""
        filed = defaultdict[int | None, list[int]](list)
        for chat in chats:
            filed[self._store.chat(chat).folder].append(chat)
        return filed

    def create_folder(self, name: str, chats: Sequence[int] = ()) -> None:
        """Raises UserError, for the field in which the name was typed."""
        self.move(chats, self._store.folders.create(name))
        self.changed.emit()

    def rename_folder(self, folder: int, name: str) -> None:
        if name.strip():
            with self._notices.reporting():
                self._store.folders.rename(folder, name)
                self.changed.emit()

    def collapse_folder(self, folder: int, collapsed: bool) -> None:
        with self._notices.reporting():
            self._store.folders.collapse(folder, collapsed)
            self.changed.emit()

    def remove_folder(self, folder: Folder) -> None:
        with self._notices.reporting():
            chats = self._store.folders.remove(folder.id)
            self.changed.emit()
            text = _("Deleted the folder “{name}”. No chat was deleted.")
            undo = partial(self._restore_folder, folder.name, chats)
            self._undo.offer_deletion(text.format(name=shortened(folder.name)), undo)

    def move(self, chats: Sequence[int], folder: int | None) -> None:
        """None takes them out of their folders."""
        with self._notices.reporting():
            before = self.folders_of(chats)
            if not (count := len(chats) - len(before.pop(folder, ()))):
                return
            self._store.folders.move(chats, folder)
            self.changed.emit()
            name = next((each.name for each in self.folders() if each.id == folder), "")
            if folder is None:
                text = ngettext(
                    "Took {count:,} chat out of its folder.",
                    "Took {count:,} chats out of their folders.",
                    count,
                )
            else:
                text = ngettext(
                    "Moved {count:,} chat to “{name}”.", "Moved {count:,} chats to “{name}”.", count
                )
            text = text.format(count=count, name=shortened(name))
            self._undo.offer(text, partial(self._move_back, before))

    def _move_back(self, filed: Mapping[int | None, list[int]]) -> None:
        for folder, chats in filed.items():
            self._store.folders.move(chats, folder)
        self.changed.emit()

    def _restore_folder(self, name: str, chats: list[int]) -> None:
        still_unfiled = self.folders_of(chats).get(None, [])
        self._move_back({self._store.folders.create(name): still_unfiled})

    def _restore(self, chats: Sequence[int]) -> None:
        self._store.undelete(*chats)
        self.changed.emit()
        if len(chats) == 1:
            self.restored.emit(chats[0])
