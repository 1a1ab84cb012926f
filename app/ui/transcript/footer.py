"""The row under a message: its versions, its actions, and how a reply came about."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy, QWidget

from app.ui.controls import STRETCH, ElidedLabel, IconButton, Label, button, plain_tip, row
from app.ui.transcript.copy_button import ICON_SIZE, CopyButton
from app.ui.transcript.entry import Entry
from app.ui.transcript.stage import Stage

ENDINGS = {
    "stop": "Finished",
    "length": "Reached the length limit",
    "cancelled": "Stopped",
    "repeating": "Stopped because it kept repeating itself",
    "interrupted": "Interrupted",
    "failed": "Failed",
}


class Footer(QWidget):
    edit_requested = Signal()

    def __init__(self, stage: Stage, entry: Entry, parent: QWidget) -> None:
        super().__init__(parent)
        self._stage, self._entry = stage, entry
        icon_button = partial(IconButton, stage.themes, size=ICON_SIZE)
        self._previous = icon_button("chevron-left", "Previous version")
        self._next = icon_button("chevron-right", "Next version")
        self._version = Label(kind="caption")
        self._copy = CopyButton(stage.themes, "Copy message", self._text, self)
        self._edit = icon_button("edit", "Edit message")
        self._retry = icon_button("retry", "Regenerate")
        self._continue = button("Continue", self._ask_to_continue, "quiet")
        self._facts = ElidedLabel(kind="caption")
        self._facts.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        switch = (self._previous, self._version, self._next)
        rest = (self._copy, self._edit, self._retry, self._continue)
        lead = (STRETCH,) if entry.role == "user" else ()
        self.setLayout(row(*lead, *switch, *rest, self._facts, spacing=2))
        self._facts.setContentsMargins(8, 0, 0, 0)
        self._previous.clicked.connect(self._ask_for_previous)
        self._next.clicked.connect(self._ask_for_next)
        self._edit.clicked.connect(self.edit_requested)
        self._retry.clicked.connect(self._ask_to_retry)

    def show_entry(self, entry: Entry, busy: bool, last: bool) -> None:
        self._entry, reply = entry, entry.role == "assistant"
        for widget in (self._previous, self._version, self._next):
            widget.setVisible(entry.versions > 1)
        self._version.setText(f"{entry.version}/{entry.versions}")
        self._version.setAccessibleName(f"Version {entry.version} of {entry.versions}")
        self._previous.setEnabled(not busy and entry.version > 1)
        self._next.setEnabled(not busy and entry.version < entry.versions)
        self._copy.setVisible(bool(entry.text))
        self._edit.setVisible(bool(entry.text) or not reply)
        self._retry.setVisible(reply)
        self._continue.setVisible(reply and last and entry.cut_off)
        for action in (self._edit, self._retry, self._continue):
            action.setEnabled(not busy)
        self._facts.setVisible(reply)
        self._facts.setText(_facts(entry))
        self._facts.setToolTip(plain_tip(_facts(entry)))

    def focus_switch(self, step: int) -> None:
        """Focuses the arrow that goes this way, or the other if there is nowhere to go."""
        wanted, other = (self._next, self._previous)[::step]
        (wanted if wanted.isEnabled() else other).setFocus()

    def _text(self) -> str:
        return self._entry.message.answer or self._entry.message.reasoning

    def _ask_for_previous(self) -> None:
        self._stage.version_requested.emit(self._entry.id, -1)

    def _ask_for_next(self) -> None:
        self._stage.version_requested.emit(self._entry.id, 1)

    def _ask_to_retry(self) -> None:
        self._stage.retry_requested.emit(self._entry.id)

    def _ask_to_continue(self) -> None:
        self._stage.continue_requested.emit(self._entry.id)


def _facts(entry: Entry) -> str:
    speed = f"{entry.speed:.1f} tok/s" if entry.speed else ""
    facts = (entry.model.rpartition("/")[2], speed, ENDINGS.get(entry.ending or "", ""))
    if entry.ending != "stop":  # an odd ending comes first, where a narrow row still shows it
        facts = facts[-1], *facts[:-1]
    return "  ·  ".join(filter(None, (entry.note, *facts)))
