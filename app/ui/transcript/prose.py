"""A widget that shows one Markdown text while it grows."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.ui.transcript.copy_button import CopyButton
from app.ui.transcript.entry import Range
from app.ui.transcript.markdown.document import Document
from app.ui.transcript.selectable import Selectable
from app.ui.transcript.stage import Stage
from app.ui.transcript.text.boxes import CODE_HEADER_EMS
from app.ui.transcript.text.painting import Marks, paint_sheet
from app.ui.transcript.text.sheet import Sheet


class Prose(Selectable):
    def __init__(
        self, stage: Stage, name: str, parent: QWidget, *, verbatim: bool = False, ink: str = "text"
    ) -> None:
        self._stage, self._ink = stage, ink
        self._document = Document(verbatim)
        super().__init__(stage, self._new_sheet(), parent)
        self._copy_buttons: dict[int, CopyButton] = {}  # by the listing's first block, in order
        self._drafted: Sequence[Range] = ()
        self._matches: Sequence[Range] = ()
        self.setAccessibleName(name)
        self.setAttribute(Qt.WidgetAttribute.WA_StaticContents)  # growing repaints only what is new
        stage.restyled.connect(self._restyle)
        stage.formulas.typeset.connect(self._take_formulas)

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

    def fit(self, width: int) -> int:
        """Lays the text out and returns its height."""
        moved, boxes = self.sheet.arrange(width), self.sheet.boxes
        for index in reversed(self._copy_buttons):
            if index < moved:
                break
            button, header = self._copy_buttons[index], self.sheet.look.ems(CODE_HEADER_EMS)
            top = boxes[index].top + (header - button.height()) // 2 + 1
            button.move(width - button.width() - 5, top)
        if moved < len(boxes) or self.sheet.height != self.height():
            self._redraw_from(self.sheet.seam_above(moved))
        self.resize(width, self.sheet.height)
        return self.sheet.height

    def natural_width(self) -> int:
        return int(max((box.natural_width for box in self.sheet.boxes), default=0)) + 2

    def paintEvent(self, event: QPaintEvent) -> None:
        marks = Marks(self._drafted, self._matches, [self.selection], self.base)
        with QPainter(self) as painter:
            paint_sheet(painter, self.sheet, QRectF(event.rect()), marks)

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
                    spare[index] = CopyButton(self._stage.themes, "Copy code", listing, self)
                buttons[index] = spare.pop(index)
                buttons[index].show()
        for button in spare.values():
            button.hide()
            button.deleteLater()

    def _take_formulas(self) -> None:
        if self.sheet.take_formulas():
            self._stage.resized.emit()

    def _restyle(self) -> None:
        self.sheet = self._new_sheet()

    def _new_sheet(self) -> Sheet:
        look = self._stage.look
        return Sheet(self._document, look, self._stage.formulas, getattr(look.theme, self._ink))
