"""The row under a message: its versions, its actions, and how a reply came about."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QMenu, QWidget

from app.i18n import _
from app.ui.controls import STRETCH, ElidedLabel, IconButton, Label, button, plain_tip, row
from app.ui.theme import Themes
from app.ui.transcript.entry import Entry
from app.ui.transcript.parts import ICON_SIZE, CopyButton
from app.ui.transcript.shared import Shared


class _MoreButton(IconButton):
    """Drawn only while the pointer is on its message, it has the focus, or its menu is open."""

    def __init__(self, themes: Themes, message: QWidget) -> None:
        super().__init__(themes, "more", _("More actions"), size=ICON_SIZE)
        self._message = message

    def release(self) -> None:
        self.setDown(False)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._message.underMouse() or self.hasFocus() or self.isDown():
            super().paintEvent(event)


class Footer(QWidget):
    def __init__(self, shared: Shared, entry: Entry, parent: QWidget) -> None:
        super().__init__(parent)
        self._shared, self._entry, self._busy = shared, entry, False
        is_question = entry.role == "user"
        icon_button = partial(IconButton, shared.themes, size=ICON_SIZE)
        self._previous = icon_button("chevron-left", _("Previous version"))
        self._next = icon_button("chevron-right", _("Next version"))
        self._version = Label(kind="caption")
        self._copy = CopyButton(shared.themes, _("Copy message"), self._text, self)
        self._edit = icon_button("edit", _("Edit message"))
        self._retry = icon_button("retry", _("Get a reply") if is_question else _("Regenerate"))
        self._continue = button(_("Continue"), self._ask_to_continue, "quiet")
        self._facts = ElidedLabel(kind="caption")
        self._more = _MoreButton(shared.themes, parent)
        switch = (self._previous, self._version, self._next)
        rest = (self._copy, self._edit, self._retry, self._continue)
        if is_question:
            self.setLayout(row(STRETCH, self._more, *switch, *rest, self._facts, spacing=2))
        else:
            self.setLayout(row(*switch, *rest, self._facts, self._more, STRETCH, spacing=2))
        self._facts.setContentsMargins(8, 0, 4, 0)
        self._previous.clicked.connect(self._ask_for_previous)
        self._next.clicked.connect(self._ask_for_next)
        self._edit.clicked.connect(self._ask_to_edit)
        self._more.clicked.connect(self._show_menu)
        self._retry.clicked.connect(self._ask_to_retry)

    def show_entry(self, entry: Entry, busy: bool, last: bool) -> None:
        self._entry, self._busy, reply = entry, busy, entry.role == "assistant"
        for widget in (self._previous, self._version, self._next):
            widget.setVisible(entry.versions > 1)
        self._version.setText(f"{entry.version}/{entry.versions}")
        spoken = _("Version {place} of {count}").format(place=entry.version, count=entry.versions)
        self._version.setAccessibleName(spoken)
        self._previous.setEnabled(not busy and entry.version > 1)
        self._next.setEnabled(not busy and entry.version < entry.versions)
        self._copy.setVisible(bool(entry.text))
        self._edit.setVisible(bool(entry.text) or not reply)
        self._retry.setVisible(reply or last)
        self._continue.setVisible(reply and last and entry.can_go_on)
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

    def _show_menu(self) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        fork = partial(self._shared.fork_requested.emit, self._entry.id)
        menu.addAction(_("Branch into a New Chat"), fork)
        text = _("Delete This Version") if self._entry.versions > 1 else _("Delete Message")
        delete = partial(self._shared.delete_requested.emit, self._entry.id)
        menu.addAction(text, delete).setEnabled(not self._busy)
        self._more.setDown(True)
        menu.aboutToHide.connect(self._more.release)
        menu.popup(self._more.mapToGlobal(self._more.rect().bottomLeft()))

    def _ask_to_edit(self) -> None:
        self._shared.edit_requested.emit(self._entry.id)

    def _ask_for_previous(self) -> None:
        self._shared.version_requested.emit(self._entry.id, -1)

    def _ask_for_next(self) -> None:
        self._shared.version_requested.emit(self._entry.id, 1)

    def _ask_to_retry(self) -> None:
        self._shared.retry_requested.emit(self._entry.id)

    def _ask_to_continue(self) -> None:
        self._shared.continue_requested.emit(self._entry.id)


def _facts(entry: Entry) -> str:
    speed = _("{speed:.1f} tok/s").format(speed=entry.speed) if entry.speed else ""
    ending = {
        "stop": _("Finished"),
        "length": _("Reached the length limit"),
        "cancelled": _("Stopped"),
        "repeating": _("Stopped because it kept repeating itself"),
        "interrupted": _("Interrupted"),
        "failed": _("Failed"),
    }.get(entry.ending or "", "")
    facts = (entry.model.rpartition("/")[2], speed, ending)
    if entry.ending != "stop":  # an odd ending comes first, where a narrow row still shows it
        facts = facts[-1], *facts[:-1]
    return "  ·  ".join(filter(None, (_("Edited") if entry.edited else "", entry.note, *facts)))
