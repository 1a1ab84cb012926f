"""The model's message: its reasoning, folded, then its answer or why there is none."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.engine.reasoning import locate_reasoning
from app.ui.transcript.entry import Entry
from app.ui.transcript.message import MARGIN, Message
from app.ui.transcript.parts import Disclosure, ErrorNote, Waiting
from app.ui.transcript.prose import Prose
from app.ui.transcript.stage import Stage

GAP = 8
REASONING_INDENT = 20


class Reply(Message):
    def __init__(self, stage: Stage, entry: Entry, parent: QWidget) -> None:
        super().__init__(stage, entry, parent)
        self._fold = Disclosure(stage.themes, self.body)
        self._reasoning = Prose(stage, "Reasoning", self.body, ink="muted")
        self._answer = Prose(stage, "Reply", self.body)
        self._waiting: Waiting | None = None
        self._error: ErrorNote | None = None
        self._unfolded = False
        for widget in (self, self.body):
            widget.setAttribute(Qt.WidgetAttribute.WA_StaticContents)
        self._fold.clicked.connect(self._toggle)
        self._reasoning.clicked.connect(self._report_click)
        self._answer.clicked.connect(self._report_click)

    def focus_body(self) -> None:
        self._answer.setFocus()

    def show_body(self) -> None:
        entry, state = self.entry, self.state
        parts = locate_reasoning(entry.text, entry.in_reasoning, finished=not entry.streaming)
        reasoned = parts.reasoning.stop - parts.reasoning.start
        thinking = parts.thinking and entry.streaming
        self._fold.set_state("Thinking…" if thinking else "Reasoning", self._unfolded)
        self._fold.setVisible(reasoned > 0)
        self._reasoning.setVisible(reasoned > 0 and self._unfolded)
        if self._unfolded:
            self._reasoning.set_text(entry.text[parts.reasoning], parts.reasoning.start)
        self._answer.set_text(entry.text[parts.answer_start :], parts.answer_start)
        self._answer.setVisible(bool(self._answer.source))
        for prose in (self._reasoning, self._answer):
            prose.set_marks(entry.drafted if state.tinted else (), state.matches)
            if not entry.streaming:
                prose.setAccessibleDescription(prose.source)
        self._show_waiting(entry.streaming and (not self._answer.source or any(state.waiting)))
        self._show_error()

    def fit_body(self, width: int) -> int:
        y = 0
        if not self._fold.isHidden():
            self._fold.move(2, 0)
            y = self._fold.height() + GAP
        for prose, indent in ((self._reasoning, REASONING_INDENT), (self._answer, 0)):
            if not prose.isHidden():
                prose.move(MARGIN + indent, y)
                y += prose.fit(width - indent) + GAP + indent // 3
        for note in (self._waiting, self._error):
            if note and not note.isHidden():
                height = max(note.heightForWidth(width), note.minimumHeight())
                note.setGeometry(MARGIN, y, width, height)
                y += height + GAP
        if self._unfolded:
            self.update(MARGIN + 4, 0, 2, self.body.y() + y)  # the bar beside the reasoning
        return max(y - GAP, 0)

    def uncover(self, offset: int) -> None:
        if offset < self._answer.base and not self._unfolded:
            self._toggle()

    def height_of(self, offset: int) -> int:
        prose = self._answer if offset >= self._answer.base else self._reasoning
        return self.body.y() + prose.y() + prose.sheet.height_of(offset - prose.base)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._reasoning.isVisible():
            top, colour = self.body.y() + self._reasoning.y(), self.stage.look.theme.border
            with QPainter(self) as painter:
                painter.fillRect(MARGIN + 4, top, 2, self._reasoning.height(), QColor(colour))

    def _show_waiting(self, shown: bool) -> None:
        if shown:
            self._waiting = self._waiting or Waiting(self.stage.themes, self.body)
            self._waiting.set_state(*self.state.waiting)
        if self._waiting:
            self._waiting.setVisible(shown)

    def _show_error(self) -> None:
        if self.entry.error:
            self._error = self._error or ErrorNote(self.stage.themes, self.body)
            self._error.label.setText(self.entry.error)
        if self._error:
            self._error.setVisible(bool(self.entry.error))

    def _toggle(self) -> None:
        self._unfolded = not self._unfolded
        self.show_body()
        self.stage.interacted.emit()
        self.stage.resized.emit()
        self.update()

    def _report_click(self, offset: int) -> None:
        self.stage.word_clicked.emit(self.entry.id, offset)
