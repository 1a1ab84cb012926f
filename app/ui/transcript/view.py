"""The transcript: plain data in, signals out."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from app.chats.records import Draft
from app.messages import Attachment, Part
from app.ui.background import Background
from app.ui.controls import column
from app.ui.theme import Themes
from app.ui.transcript.column import Column
from app.ui.transcript.entry import Entry, Range
from app.ui.transcript.finding import Match, marks_for_hit
from app.ui.transcript.message import MessageView, State
from app.ui.transcript.question import FOLDED_FROM, QuestionView
from app.ui.transcript.reply import ReplyView
from app.ui.transcript.shared import Shared

# Decoding shares the interpreter with the window, so new text is shown in batches.
BATCH_MS = 50
LONGEST_BATCH_MS = 1000
REST_FACTOR = 10  # after a slow batch, wait this many times as long


class Transcript(QWidget):
    edit_changed = Signal(int, object)  # a message's id, and its editor's Draft or None if closed
    edit_submitted = Signal(int, object)
    edit_discarded = Signal(int, object)
    attached_late = Signal(object, object)  # the id, and a file read after its editor was left
    delete_requested = Signal(int)
    fork_requested = Signal(int)
    retry_requested = Signal(int)
    continue_requested = Signal(int)
    version_requested = Signal(int, int)  # the id and a step of -1 or 1
    word_clicked = Signal(int, int)  # a reply's id and an offset in its text
    attachment_opened = Signal(object, object)  # an attachment, and its excerpt or None
    call_decided = Signal(object, str)  # an entry's `asking`, and "once", "always" or "deny"

    def __init__(self, themes: Themes, background: Background) -> None:
        super().__init__()
        self._shared = Shared(themes, background, self)
        self._column = Column(self._shared, self._build)
        self._entries: list[Entry] = []
        self._indices: dict[int, int] = {}
        self._arrived: defaultdict[int, tuple[list[Part], list[Range]]] = defaultdict(
            lambda: ([], [])
        )
        self._waiting: dict[int, tuple[str, float | None]] = {}
        self._matches: dict[int, tuple[Range, ...]] = {}
        self._current_match: Match | None = None
        self._edits: dict[int, Draft] = {}
        self._dropped, self._busy, self._tinted = 0, False, False
        self._timer = QTimer(self, singleShot=True, interval=BATCH_MS)
        self._timer.timeout.connect(self.flush)
        self.setLayout(column(self._column))
        self.setFocusProxy(self._column)
        self.setFocusPolicy(self._column.focusPolicy())  # or it cannot be put in a tab order
        self._shared.edit_requested.connect(self.edit)
        self._shared.edit_changed.connect(self._take_edit)
        self._shared.edit_submitted.connect(self.edit_submitted)
        self._shared.edit_discarded.connect(self.edit_discarded)
        self._shared.attached_late.connect(self.attached_late)
        self._shared.delete_requested.connect(self.delete_requested)
        self._shared.fork_requested.connect(self.fork_requested)
        self._shared.retry_requested.connect(self.retry_requested)
        self._shared.continue_requested.connect(self.continue_requested)
        self._shared.version_requested.connect(self._switch_version)
        self._shared.word_clicked.connect(self.word_clicked)
        self._shared.attachment_opened.connect(self.attachment_opened)
        self._shared.call_decided.connect(self.call_decided)

    @property
    def entries(self) -> list[Entry]:
        self.flush()
        return list(self._entries)

    @property
    def first_in_view(self) -> int:
        """A message's id. Ids rise down a branch."""
        return self._entries[self._column.first_in_view].id if self._entries else 0

    def set_entries(self, entries: Sequence[Entry], *, keep_position: bool = False) -> None:
        """Shows a branch. Messages that it shares with the last one keep their widgets."""
        shared = 0
        for old, new in zip(self._entries, entries, strict=False):
            if _identity(old) != _identity(new):
                break
            shared += 1
        self._entries = list(entries)
        self._indices = {entry.id: index for index, entry in enumerate(entries)}
        streaming = {entry.id for entry in entries if entry.streaming}
        self._waiting = {key: state for key, state in self._waiting.items() if key in streaming}
        self._arrived.clear()
        self._matches, self._current_match = {}, None
        self._column.replace_from(shared, [self._guess_height(e) for e in entries[shared:]])
        self._column.following = not keep_position or (self._column.following and shared > 0)
        self._refresh()

    def append(self, id: int, deltas: Sequence[Part], drafted: Range | None = None) -> None:
        if id in self._indices and (deltas or drafted):
            self._arrived[id][0].extend(deltas)
            self._arrived[id][1].extend([drafted] if drafted else [])
            self._waiting.pop(id, None)
            if not self._timer.isActive():
                self._timer.start()

    def flush(self) -> None:
        """Shows the text that has arrived, without waiting for the timer."""
        started = time.thread_time()
        while self._arrived:
            id, pieces = self._arrived.popitem()
            index = self._indices[id]
            self._entries[index] = self._entries[index].extended(*pieces)
            self._refresh(index)
        rest = round((time.thread_time() - started) * 1000 * REST_FACTOR)
        self._timer.stop()
        self._timer.setInterval(min(max(rest, BATCH_MS), LONGEST_BATCH_MS))

    def set_waiting(self, id: int, label: str, fraction: float | None = None) -> None:
        if (index := self._indices.get(id)) is not None:
            self._waiting[id] = label, fraction
            self._refresh(index)

    def set_dropped(self, count: int) -> None:
        """Marks that the first `count` messages were left out of the prompt."""
        if count != self._dropped:
            self._dropped = count
            self._refresh()

    def set_busy(self, busy: bool) -> None:
        if busy != self._busy:
            self._busy = busy
            self._refresh()

    def set_tint_drafted(self, on: bool) -> None:
        if on != self._tinted:
            self._tinted = on
            self._refresh()

    def reveal(self, id: int, query: str = "") -> None:
        """Jumps to a message, and highlights the query in it."""
        if (index := self._indices.get(id)) is not None:
            spans = marks_for_hit(query, self._entries[index].text)
            self.mark([Match(id, span) for span in spans], None)
            self.scroll_to(id, spans[0] if spans else None)

    def mark(self, matches: Sequence[Match], current: Match | None) -> None:
        spans = defaultdict[int, list[Range]](list)
        for id, where in matches:
            spans[id] += [where] if isinstance(where, tuple) else []
        self._matches = {id: tuple(each) for id, each in spans.items()}
        self._current_match = current
        self._refresh()

    def scroll_to(self, id: int, where: Range | Attachment | None) -> None:
        """To a range of a message's text, or else to its top."""
        if (index := self._indices.get(id)) is not None:
            y = 0
            if isinstance(where, tuple) and id not in self._edits:
                self._column.message(index).uncover(where[0])
                y = self._column.message(index).height_of(where[0])
            self._column.show_part(index, y)

    def set_edits(self, edits: Mapping[int, Draft]) -> None:
        """These messages are shown in their editors."""
        if edits != self._edits:
            self._edits = dict(edits)
            self._refresh()

    def edit(self, id: int) -> None:
        if (index := self._indices.get(id)) is not None and not self._entries[index].streaming:
            self._shared.interacted.emit()
            self._take_edit(id, self._edits.get(id) or self._entries[index].unedited)
            self._column.message(index).focus_editor()

    def order_tab_stops(self) -> None:
        """Call before the focus moves in from outside: new messages are last in Qt's order."""
        self._column.order_tab_stops()

    def _take_edit(self, id: int, edit: Draft | None) -> None:
        if edit is None:
            self._edits.pop(id, None)
        else:
            self._edits[id] = edit
        if (index := self._indices.get(id)) is not None:
            self._refresh(index)
        self.edit_changed.emit(id, edit)

    def _switch_version(self, id: int, step: int) -> None:
        """The other version is a new widget, which inherits the keyboard focus."""
        index = self._indices[id]
        had_focus = self._column.message(index).holds_focus
        self.version_requested.emit(id, step)
        message = self._column.messages.get(index)
        if had_focus and message and message.footer:
            message.footer.focus_switch(step)

    def _build(self, index: int, parent: QWidget) -> MessageView:
        entry = self._entries[index]
        message = (QuestionView if entry.role == "user" else ReplyView)(self._shared, entry, parent)
        message.show_entry(entry, self._state(index))
        return message

    def _state(self, index: int) -> State:
        id, current = self._entries[index].id, self._current_match
        return State(
            last=index == len(self._entries) - 1,
            busy=self._busy,
            tinted=self._tinted,
            dropped_above=self._dropped if index == self._dropped else 0,
            matches=self._matches.get(id, ()),
            current_match=current.where if current and current.message == id else None,
            edit=None if self._entries[index].streaming else self._edits.get(id),
            waiting=self._waiting.get(id, ("", None)),
        )

    def _refresh(self, only: int | None = None) -> None:
        for index, message in self._column.messages.items():
            if only in (None, index):
                entry, state = self._entries[index], self._state(index)
                if entry != message.entry or state != message.state:
                    message.show_entry(entry, state)
        self._column.refit(only)

    def _guess_height(self, entry: Entry) -> int:
        text = entry.text[:FOLDED_FROM] if entry.role == "user" else entry.text
        em = self._shared.look.em
        lines = 1 + text.count("\n") * 0.7 + len(text) * em / 2 / self._column.column_width
        return int(lines * em * 1.6) + 56


def _identity(entry: Entry) -> object:
    return entry.id, entry.role, entry.message.attachments
