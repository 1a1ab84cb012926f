"""A document's boxes, stacked. Work is done from the first change on, or for what is in view."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import partial

from PySide6.QtCore import QPointF, QRectF

from app.ui.transcript.markdown.blocks import BULLET, QUOTE, Block
from app.ui.transcript.markdown.document import Document
from app.ui.transcript.markdown.spans import Span, table_cells
from app.ui.transcript.text.boxes import (
    CODE_PADDING_EMS,
    Box,
    CodeBox,
    RowBox,
    TextBox,
    share_columns,
)
from app.ui.transcript.text.formulas import Formulas, Picture
from app.ui.transcript.text.look import Look
from app.ui.transcript.text.passage import Passage

MEASURED_ROWS = 24  # of a table; later rows take the columns as they are


class Sheet:
    def __init__(self, document: Document, look: Look, formulas: Formulas, ink: str) -> None:
        self.boxes: list[Box] = []
        self.look, self.ink = look, ink
        self._document, self._formulas = document, formulas
        self._awaited: set[Span] = set()  # formulas that are being typeset
        self._width = 0
        self._arranged = 0
        self.follow(0)

    @property
    def height(self) -> int:
        return self.boxes[-1].bottom + self._padding(self.boxes[-1].block) if self.boxes else 0

    def follow(self, unchanged: int) -> None:
        """Takes up the document's blocks after the unchanged ones."""
        self.boxes[unchanged:] = map(self._box, self._document.blocks[unchanged:])
        self._arranged = min(self._arranged, unchanged)

    def take_formulas(self) -> bool:
        """Makes boxes again whose formulas are now typeset. Returns whether there were any."""
        done = {span for span in self._awaited if not self._formulas.is_pending(span, self.ink)}
        self._awaited -= done
        for index in {self.index_at(span.offset) for span in done} - {-1}:
            self.boxes[index] = self._box(self.boxes[index].block)
            self._arranged = min(self._arranged, index)
        return bool(done)

    def arrange(self, width: int) -> int:
        """Returns the index of the first box that it had to touch."""
        start = self._table_start(self._arranged) if width == self._width else 0
        self._width, self._arranged = width, len(self.boxes)
        previous = self.boxes[start - 1] if start else None
        for index in range(start, len(self.boxes)):
            box = self.boxes[index]
            box.left = self.indent(box.block.nest)
            if isinstance(box, RowBox):
                box.columns = self._columns(index, width - box.left)
            overlap = box.arrange(width - box.left, previous)
            box.top = previous.bottom + self._gap(previous.block, box.block) if previous else 0
            box.top -= overlap
            previous = box
        return start

    def seam_above(self, index: int) -> int:
        """Nothing above this height changes with the box: its neighbour's last line may."""
        if index == 0:
            return 0
        above = self.boxes[index - 1]
        return above.top + (above.passages[0].ending[1] if above.passages else 0)

    def indent(self, nest: Sequence[str]) -> int:
        ems = sum(1.1 if mark == QUOTE else max(1.75, 0.62 * len(mark) - 0.11) for mark in nest)
        return min(self.look.ems(ems), self._width * 2 // 3)

    def index_at(self, source_offset: int) -> int:
        return bisect_right(self.boxes, source_offset, key=lambda box: box.block.start) - 1

    def height_of(self, offset: int) -> int:
        """How far down a character of the source is drawn."""
        if not self.boxes:
            return 0
        box = self.boxes[max(self.index_at(offset), 0)]
        areas = (area for passage in box.passages for area in passage.areas(offset, offset + 1))
        return box.top + int(next(areas, QRectF()).top())

    def between(self, top: float, bottom: float) -> range:
        """The boxes that may draw between two heights."""
        first = bisect_left(self.boxes, top, key=lambda box: box.bottom)
        last = bisect_right(self.boxes, bottom, key=lambda box: box.top)
        return range(max(first - 1, 0), min(last + 1, len(self.boxes)))

    def span_at(self, point: QPointF) -> tuple[Span, int] | None:
        hits = (passage.span_at(local) for passage, local in self._passages_near(point))
        return next(filter(None, hits), None)

    def offset_near(self, point: QPointF) -> int:
        if hit := self.span_at(point):
            candidates = [p for p in self._passages_near(point) if p[0].span_at(p[1]) == hit]
        else:
            candidates = [p for p in self._passages_near(point) if _is_past(*p)][::-1]
        offsets = (passage.offset_near(local) for passage, local in candidates)
        return next((offset for offset in offsets if offset is not None), 0)

    def text(self, start: int, end: int) -> str:
        """What is shown for a range of the source, as plain text."""
        parts: list[str] = []
        previous = None
        for box in self.boxes[max(self.index_at(start), 0) : self.index_at(end - 1) + 1]:
            block, cells = box.block, (_slice(cell.spans, start, end) for cell in box.passages)
            marks = _marks(block) if block.start >= start else ""
            parts += [_separator(previous, block) if previous else "", marks, "\t".join(cells)]
            previous = block
        return "".join(parts).strip("\t") if previous and previous.kind == "row" else "".join(parts)

    def _box(self, block: Block) -> Box:
        look = self.look
        passage = partial(Passage, look=look, picture_of=self._picture)
        match block.kind:
            case "rule":
                return Box(block, look)
            case "code":
                return CodeBox(block, look, [passage(self._document.spans(block), look.code)])
            case "row":
                font = look.table if block.joined else look.table_header
                cells = table_cells(block.lines[0], len(block.detail))
                return RowBox(block, look, [passage(cell, font) for cell in cells])
        font = look.heading(block.detail) if block.kind == "heading" else look.body
        return TextBox(block, look, [passage(self._document.spans(block), font)])

    def _picture(self, span: Span) -> Picture | None:
        picture = self._formulas.picture(span, self.ink)
        if self._formulas.is_pending(span, self.ink):
            self._awaited.add(span)
        return picture

    def _padding(self, block: Block) -> int:
        return self.look.ems(CODE_PADDING_EMS) if block.kind == "code" else 0

    def _gap(self, above: Block, block: Block) -> int:
        if block.joined:
            return 0
        if block.kind == "heading":
            ems = 1.1
        elif above.kind == "heading":
            ems = 0.4
        elif _is_next_item(above, block) and above.kind == "paragraph":
            ems = 0.3
        else:
            ems = 0.8
        return self._padding(above) + self.look.ems(ems)

    def _table_start(self, changed: int) -> int:
        """A change among a table's measured rows moves its columns, from the header on."""
        for index in range(changed - 1, max(changed - MEASURED_ROWS, -1), -1):
            if self.boxes[index].block.kind != "row":
                break
            if not self.boxes[index].block.joined:
                return index
        return changed

    def _columns(self, index: int, width: int) -> Sequence[int]:
        row, above = self.boxes[index], self.boxes[index - 1]
        same_shape = index > 0 and above.block.detail == row.block.detail
        if row.block.joined and isinstance(above, RowBox) and same_shape:
            return above.columns
        wanted = [0] * len(row.passages)
        for box in self.boxes[index : index + MEASURED_ROWS]:
            if not isinstance(box, RowBox) or not (box is row or box.block.joined):
                break
            wanted[: len(box.wanted)] = map(max, wanted, box.wanted)
        return share_columns(wanted, width)

    def _passages_near(self, point: QPointF) -> Iterator[tuple[Passage, QPointF]]:
        for index in self.between(point.y(), point.y()):
            box = self.boxes[index]
            for passage in box.passages:
                x = max(point.x() - box.left, box.passages[0].origin.x())
                yield passage, QPointF(x, point.y() - box.top)


def _is_past(passage: Passage, point: QPointF) -> bool:
    """Whether reading order reaches the passage before the point."""
    return point.y() >= passage.origin.y() and point.x() >= passage.origin.x()


def _is_next_item(above: Block, block: Block) -> bool:
    return bool(above.nest and block.opens) and QUOTE not in (above.nest[-1], block.nest[-1])


def _separator(above: Block, block: Block) -> str:
    if block.joined:
        return "\n" if block.kind in ("code", "row") else ""
    return "\n" if _is_next_item(above, block) else "\n\n"


def _marks(block: Block) -> str:
    held = len(block.nest) - block.opens
    marks = ["-" if mark == BULLET else mark for mark in block.nest[held:] if mark != QUOTE]
    return "  " * held + " ".join(marks) + " " if marks else ""


def _slice(spans: Sequence[Span], start: int, end: int) -> str:
    return "".join(
        span.text[max(start - span.offset, 0) : max(end - span.offset, 0)] for span in spans
    )
