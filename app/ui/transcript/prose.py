"""A widget that shows one Markdown text while it grows, to be selected, copied and clicked."""

import re
from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, QUrl, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QDesktopServices,
    QFocusEvent,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
)
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from app.i18n import _
from app.ui.controls import plain_tip
from app.ui.transcript.entry import Range
from app.ui.transcript.markdown.document import Document
from app.ui.transcript.markdown.grammar import is_web_address
from app.ui.transcript.parts import CopyButton
from app.ui.transcript.shared import Shared
from app.ui.transcript.text.boxes import CODE_HEADER_EMS
from app.ui.transcript.text.formulas import speech
from app.ui.transcript.text.painting import Marks, paint_sheet
from app.ui.transcript.text.sheet import Sheet

_WORD = re.compile(r"\w+")
_OWN_KEYS = (QKeySequence.StandardKey.Copy, QKeySequence.StandardKey.SelectAll)


class Prose(QWidget):
    clicked = Signal(int)  # the offset in the message of a character under the pointer

    def __init__(
        self,
        shared: Shared,
        name: str,
        parent: QWidget,
        *,
        verbatim: bool = False,
        ink: str = "text",
    ) -> None:
        super().__init__(parent)
        self._shared, self._ink = shared, ink
        self._document = Document(verbatim)
        self.sheet, self.source, self.base = self._new_sheet(), "", 0
        self._copy_buttons: dict[int, CopyButton] = {}  # by the listing's first block, in order
        self._drafted: Sequence[Range] = ()
        self._matches: Sequence[Range] = ()
        self._current_match: Range | None = None
        self._anchor = self._head = 0  # the selection, in the source, so that it survives layout
        self._press: QPointF | None = None  # on the screen, while it may still be a click
        self._pressed_on: tuple[str, int] | None = None  # the link, if any, and the offset
        self.setAccessibleName(name)
        self.setAttribute(Qt.WidgetAttribute.WA_StaticContents)  # growing repaints only what is new
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        shared.restyled.connect(self._restyle)

    def set_text(self, text: str, base: int = 0) -> None:
        """`base` is where the text begins in its message."""
        self.base = base
        if text != self.source:
            self.source = text
            unchanged = self._document.set_text(text)
            self.sheet.follow(unchanged)
            self._offer_copying(unchanged)

    def set_marks(self, drafted: Sequence[Range], matches: Sequence[Range]) -> None:
        known = len(self._drafted)
        if drafted[:known] != self._drafted or matches != self._matches:
            self.update()
        elif len(drafted) > known and self.sheet.boxes:
            first = self.sheet.boxes[max(self.sheet.index_at(drafted[known][0] - self.base), 0)]
            self._redraw_from(first.top)
        self._drafted, self._matches = drafted, matches

    def set_current_match(self, match: Range | None) -> None:
        if match != self._current_match:
            self._current_match = match
            self.update()

    def fit(self, width: int) -> int:
        """Lays the text out and returns its height."""
        moved, boxes = self.sheet.arrange(width), self.sheet.boxes
        for index in reversed(self._copy_buttons):
            if index < moved:
                break
            button, header = self._copy_buttons[index], self.sheet.look.ems(CODE_HEADER_EMS)
            top = boxes[index].top + (header - button.height()) // 2 + 1
            button.move(boxes[index].left + boxes[index].width - button.width() - 5, top)
        if moved < len(boxes) or self.sheet.height != self.height():
            self._redraw_from(self.sheet.seam_above(moved))
        self.resize(width, self.sheet.height)
        return self.sheet.height

    def natural_width(self) -> int:
        return int(max((box.natural_width for box in self.sheet.boxes), default=0)) + 2

    def setAccessibleDescription(self, description: str, /) -> None:
        """Given the source, it has a screen reader say each formula in words."""
        if description == self.source:
            parts, done = [], 0
            for span in self.sheet.spans():
                if span.tex and (spoken := speech(span.tex)):
                    parts += [self.source[done : span.offset], spoken]
                    done = span.end
            description = "".join(parts) + self.source[done:]
        super().setAccessibleDescription(description)

    def paintEvent(self, event: QPaintEvent) -> None:
        marks = Marks(
            self._drafted, self._matches, [self.selection], self.base, self._current_match
        )
        with QPainter(self) as painter:
            paint_sheet(painter, self.sheet, QRectF(event.rect()), marks)

    @property
    def selection(self) -> Range:
        return min(self._anchor, self._head), max(self._anchor, self._head)

    def shown_text(self) -> str:
        return self.sheet.text(0, len(self.source))

    def copy(self) -> None:
        if self._anchor != self._head:
            QGuiApplication.clipboard().setText(self.sheet.text(*self.selection))

    def select_all(self) -> None:
        self._select(0, len(self.source))

    def event(self, event: QEvent) -> bool:
        """Keeps Copy and Select All from the window's menu, as text fields do."""
        overriding = event.type() == QEvent.Type.ShortcutOverride
        if overriding and isinstance(event, QKeyEvent) and any(map(event.matches, _OWN_KEYS)):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.select_all()
        elif event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._step(event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self._anchor != self._head:
            self._activate(self._link_at(self.selection[0]), self.selection[0])
        else:
            event.ignore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return
        offset, hit = self.sheet.offset_near(event.position()), self.sheet.span_at(event.position())
        extending = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        self._press = None if extending else event.globalPosition()
        self._pressed_on = (hit[0].link, hit[1]) if hit else None
        self._select(self._anchor if extending else offset, offset)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not event.buttons() & Qt.MouseButton.LeftButton:
            self._hover(event.position())
            return
        moved = (event.globalPosition() - self._press).manhattanLength() if self._press else None
        if moved is None or moved >= QApplication.startDragDistance() / 2:
            self._press = None
            self._select(self._anchor, self.sheet.offset_near(event.position()))
            self._shared.interacted.emit()
            self._shared.reached.emit(self, round(event.position().y()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._press is not None and self._pressed_on:
            self._activate(*self._pressed_on)
        self._press = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if hit := self.sheet.span_at(event.position()):
            span, offset = hit
            words = (word.span() for word in _WORD.finditer(span.text))
            around = (word for word in words if word[0] <= offset - span.offset < word[1])
            start, end = (0, span.end - span.offset) if span.tex else next(around, (0, 0))
            self._select(span.offset + start, span.offset + end)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        passing = (Qt.FocusReason.PopupFocusReason, Qt.FocusReason.ActiveWindowFocusReason)
        if event.reason() not in (*passing, Qt.FocusReason.MenuBarFocusReason):
            self._select(0, 0)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction(_("Copy"), self.copy).setEnabled(self._anchor != self._head)
        menu.addAction(_("Select All"), self.select_all)
        hit = self.sheet.span_at(QPointF(event.pos()))
        if hit and hit[0].link:
            menu.addSeparator()
            menu.addAction(_("Open Link"), partial(_open, hit[0].link))
            menu.addAction(
                _("Copy Link"), partial(QGuiApplication.clipboard().setText, hit[0].link)
            )
        menu.popup(event.globalPos() + QPoint(1, 1))

    def _redraw_from(self, top: int) -> None:
        self.update(0, top, self.width(), self.height() - top)

    def _offer_copying(self, unchanged: int) -> None:
        blocks, buttons = self._document.blocks, self._copy_buttons
        spare: dict[int, CopyButton] = {}
        while buttons and next(reversed(buttons)) >= unchanged:
            spare.update([buttons.popitem()])
        for index in range(unchanged, len(blocks)):
            if blocks[index].kind == "code" and not blocks[index].joined:
                listing = partial(self._document.listing, index)
                if index not in spare:
                    spare[index] = CopyButton(self._shared.themes, _("Copy code"), listing, self)
                buttons[index] = spare.pop(index)
                buttons[index].show()
        for button in spare.values():
            button.hide()
            button.deleteLater()

    def _restyle(self) -> None:
        self.sheet = self._new_sheet()

    def _new_sheet(self) -> Sheet:
        look = self._shared.look
        return Sheet(self._document, look, getattr(look.theme, self._ink))

    def _select(self, anchor: int, head: int) -> None:
        self._anchor, self._head = anchor, head
        self.update()

    def _step(self, event: QKeyEvent) -> None:
        """Left and Right select the next word, and with Shift they extend the selection."""
        forward = event.key() == Qt.Key.Key_Right
        extending = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        here = self._head if extending else self.selection[forward]
        words = [
            (span.offset + word.start(), span.offset + word.end())
            for span in self.sheet.spans()
            for word in _WORD.finditer(span.text)
        ]
        ahead = [word for word in words if (word[1] > here if forward else word[0] < here)]
        if ahead:
            word = ahead[0 if forward else -1]
            self._select(*((self._anchor, word[forward]) if extending else word))
            self._shared.reached.emit(self, self.sheet.height_of(word[0]))

    def _link_at(self, offset: int) -> str:
        cells = self.sheet.boxes[self.sheet.index_at(offset)].passages
        spans = (span for cell in cells for span in cell.spans)
        return next((s.link for s in spans if s.offset <= offset < s.end), "")

    def _activate(self, link: str, offset: int) -> None:
        if link:
            _open(link)
        else:
            self.clicked.emit(self.base + offset)

    def _hover(self, point: QPointF) -> None:
        hit = self.sheet.span_at(point)
        link, title = (hit[0].link, hit[0].title) if hit else ("", "")
        self.setCursor(Qt.CursorShape.PointingHandCursor if link else Qt.CursorShape.IBeamCursor)
        self.setToolTip(plain_tip(f"{title}\n{link}".strip()))


def _open(link: str) -> None:
    if is_web_address(link):
        QDesktopServices.openUrl(QUrl(link))
