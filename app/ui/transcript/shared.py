"""What all the widgets of one transcript share."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from app.ui.background import Background
from app.ui.theme import Themes
from app.ui.transcript.text.look import Look


class Shared(QObject):
    """Messages report through these signals, so that they can be made and dropped freely."""

    edit_requested = Signal(int)
    edit_changed = Signal(int, object)
    edit_submitted = Signal(int, object)
    edit_discarded = Signal(int, object)
    attached_late = Signal(object, object)
    delete_requested = Signal(int)
    fork_requested = Signal(int)
    retry_requested = Signal(int)
    continue_requested = Signal(int)
    version_requested = Signal(int, int)
    word_clicked = Signal(int, int)
    attachment_opened = Signal(object, object)
    call_decided = Signal(object, str)

    restyled = Signal()
    resized = Signal()  # a message changed its height by itself
    interacted = Signal()  # the user is working on a message, which must then hold still
    reached = Signal(QWidget, int)  # this height in this widget should be in view

    def __init__(self, themes: Themes, background: Background, parent: QWidget) -> None:
        super().__init__(parent)
        self.themes, self.background = themes, background
        self.parked = QWidget(parent)  # keeps what must outlive its message, unseen
        self.parked.hide()
        self.look = Look(themes.current, themes.zoom)
        themes.changed.connect(self._restyle)

    def _restyle(self) -> None:
        self.look = Look(self.themes.current, self.themes.zoom)
        self.restyled.emit()
        self.resized.emit()
