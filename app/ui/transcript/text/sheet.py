"""Stacks a document's boxes, and maps between points and source offsets across them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from markdown_it.common.utils import normalizeReference
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QFont

from app.ui.transcript.markdown.blocks import BULLET, DONE, QUOTE, TO_DO, Block
from app.ui.transcript.markdown.document import Document
from app.ui.transcript.markdown.spans import Span
from app.ui.transcript.text.boxes import (
    CODE_PADDING_EMS,
    Box,
    CodeBox,
    RowBox,
    TextBox,
    share_columns,
)
from app.ui.transcript.text.characters import has_right_to_left, reads_right_to_left
from app.ui.transcript.text.look import Look
from app.ui.transcript.text.passage import Passage

MEASURED_ROWS = 24  # of a table; later rows take the columns as they are
SHORT_ITEM_WORDS = 4  # a name or a term this long does not set the direction of its list or table


class Sheet:
    def __init__(self, document: Document, look: Look, ink: str) -> None:
        self.boxes: list[Box] = []
        self.look, self.ink = look, ink
        self.width = 0
        self._document, self._references = document, document.references
        self._arranged = 0  # this many leading boxes are in place
        self.follow(0)

    @property
    def height(self) -> int:
        return self.boxes[-1].bottom + self._padding(self.boxes[-1].block) if self.boxes else 0

    def follow(self, unchanged: int) -> None:
        """Makes boxes for the document's blocks after the unchanged ones."""
        del self.boxes[unchanged:]
        self._arranged = min(self._arranged, unchanged)
        if self._document.references is not self._references:
            self._relink()
        for block in self._document.blocks[unchanged:]:
            above = self.boxes[-1] if self.boxes else None
            self.boxes.append(self._box(block, _is_mirrored(block, above)))

    def arrange(self, width: int) -> int:
        """Returns the index of the first box that it had to touch."""
        start = self._table_start(self._arranged) if width == self.width else 0
        self.width, self._arranged = width, len(self.boxes)
        previous = self.boxes[start - 1] if start else None
        for index in range(start, len(self.boxes)):
            box = self.boxes[index]
            indent = self.indent(box.block.nest)
            box.left = 0 if box.mirrored else indent
            if isinstance(box, RowBox):
                box.columns = self._columns(index, width - indent)
            overlap = box.arrange(width - indent, previous)
            box.top = previous.bottom + self._gap(previous.block, box.block) if previous else 0
            box.top -= overlap
            previous = box
        return start

    def seam_above(self, index: int) -> int:
        """Where to repaint from when a box changes. It may share a line with the box above."""
        if index == 0:
            return 0
        above = self.boxes[index - 1]
        return above.top + (above.passages[0].ending[1] if above.passages else 0)

    def indent(self, nest: Sequence[str]) -> int:
        return min(round(sum(map(self.look.indent, nest))), self.width * 2 // 3)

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

    def spans(self) -> Iterator[Span]:
        return (span for box in self.boxes for passage in box.passages for span in passage.spans)

    def span_at(self, point: QPointF) -> tuple[Span, int] | None:
        hits = (passage.span_at(local) for passage, local in self._passages_near(point))
        return next(filter(None, hits), None)

    def offset_near(self, point: QPointF) -> int:
        near = list(self._passages_near(point))
        candidates = [(passage, local) for passage, local in near if passage.span_at(local)]
        if not candidates:  # the last passage that begins above the point and left of it
            candidates = [(passage, local) for passage, local in near if _is_past(passage, local)]
            candidates.reverse()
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

    def _relink(self) -> None:
        """A link's definition comes after its uses, whose boxes must then be made again."""
        old, new = self._references, self._document.references
        changed = [label for label in {*old, *new} if old.get(label) != new.get(label)]
        self._references = new
        for index, box in enumerate(self.boxes):
            if any("]" in line.text for line in box.block.lines):
                text = normalizeReference(box.block.text)
                if any(f"[{label}]" in text for label in changed):
                    self.boxes[index] = self._box(box.block, box.mirrored)
                    self._arranged = min(self._arranged, index)

    def _box(self, block: Block, mirrored: bool) -> Box:
        look, document = self.look, self._document
        if block.kind == "rule":
            return Box(block, look, mirrored)
        if block.kind == "code":
            code = Passage(document.spans(block), look.code, look, self.ink)
            return CodeBox(block, look, mirrored, [code])
        if block.kind == "row":
            font = look.table if block.joined else look.table_header
            cells = [self._passage(cell, font, mirrored) for cell in document.cells(block)]
            return RowBox(block, look, mirrored, cells)
        font = look.heading(block.detail) if block.kind == "heading" else look.body
        return TextBox(
            block, look, mirrored, [self._passage(document.spans(block), font, mirrored)]
        )

    def _passage(self, spans: Sequence[Span], font: QFont, mirrored: bool) -> Passage:
        """An English item of an Arabic list is set on the right, but reads left to right."""
        text = "".join(span.text for span in spans if span.kind == "text")
        right_to_left = has_right_to_left(text) and reads_right_to_left(text, mirrored)
        return Passage(spans, font, self.look, self.ink, right_to_left)

    def _padding(self, block: Block) -> int:
        return self.look.ems(CODE_PADDING_EMS) if block.kind == "code" else 0

    def _gap(self, above: Block, block: Block) -> int:
        if block.joined:
            return 0
        if block.kind == "heading":
            ems = 1.1
        elif above.kind == "heading":
            ems = 0.4
        elif _is_next_line(above, block) or (
            _is_next_item(above, block) and above.kind == "paragraph"
        ):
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
            passages = box.passages[::-1] if box.mirrored else box.passages
            for passage in passages:
                x = max(point.x() - box.left, passages[0].origin.x())
                yield passage, QPointF(x, point.y() - box.top)


def _is_past(passage: Passage, point: QPointF) -> bool:
    return point.y() >= passage.origin.y() and point.x() >= passage.origin.x()


def _is_mirrored(block: Block, above: Box | None) -> bool:
    """A paragraph, a table, a list or a quote keeps the direction that it began with."""
    if above is None:
        return block.kind != "code" and reads_right_to_left(block.text, None)
    same_list = _is_next_item(above.block, block) and block.nest[0] != QUOTE != above.block.nest[0]
    if block.joined or block.kind == "code" or block.opens < len(block.nest) or same_list:
        return above.mirrored
    tolerant = block.kind == "row" or (block.nest and block.nest[0] != QUOTE)
    return reads_right_to_left(block.text, above.mirrored, SHORT_ITEM_WORDS if tolerant else 0)


def _is_next_line(above: Block, block: Block) -> bool:
    """Whether a formula or a link's definition parted what was written as one paragraph."""
    prose = {above.kind, block.kind} <= {"paragraph", "definition"} and not block.opens
    return prose and bool(above.lines) and above.lines[-1].end + 1 == block.start


def _is_next_item(above: Block, block: Block) -> bool:
    return bool(above.nest and block.opens) and QUOTE not in (above.nest[-1], block.nest[-1])


def _separator(above: Block, block: Block) -> str:
    if block.joined:
        return "\n" if block.kind in ("code", "row") else ""
    return "\n" if _is_next_item(above, block) or _is_next_line(above, block) else "\n\n"


def _marks(block: Block) -> str:
    held = len(block.nest) - block.opens
    marks = ["-" if mark == BULLET else mark for mark in block.nest[held:] if mark != QUOTE]
    if marks and marks[-1] in (TO_DO, DONE) and not (len(marks) > 1 and marks[-2][0].isdigit()):
        marks.insert(-1, "-")
    return "  " * held + " ".join(marks) + " " if marks else ""


def _slice(spans: Sequence[Span], start: int, end: int) -> str:
    return "".join(
        span.text[max(start - span.offset, 0) : max(end - span.offset, 0)] for span in spans
    )
