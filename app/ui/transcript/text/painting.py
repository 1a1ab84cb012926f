"""Paints the part of a sheet that is in view."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPen

from app.ui.transcript.entry import Range
from app.ui.transcript.markdown.blocks import BULLET, DONE, QUOTE, TO_DO
from app.ui.transcript.text.boxes import TextBox
from app.ui.transcript.text.look import CODE_PADDING, NUMBER_GAP_EMS, Look
from app.ui.transcript.text.passage import Passage
from app.ui.transcript.text.sheet import Sheet


@dataclass(frozen=True)
class Marks:
    """Ranges of the document's source, each kind in order."""

    drafted: Sequence[Range] = ()
    matches: Sequence[Range] = ()
    selected: Sequence[Range] = ()
    base: int = 0  # drafted ranges and matches count from this far before the document
    current_match: Range | None = None


def paint_sheet(painter: QPainter, sheet: Sheet, clip: QRectF, marks: Marks) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for index in sheet.between(clip.top(), clip.bottom()):
        box, after = sheet.boxes[index], sheet.boxes[index + 1 : index + 2]
        if box.block.nest:
            _paint_nest(painter, sheet, index)
        painter.translate(box.left, box.top)
        box.paint_ground(painter, continued=bool(after) and after[0].block.joined)
        for passage in box.passages:
            _paint_marks(painter, passage, marks, sheet.look)
            painter.setPen(QColor(sheet.ink))
            passage.paint(painter, clip.translated(-box.left, -box.top))
        painter.translate(-box.left, -box.top)


def _paint_nest(painter: QPainter, sheet: Sheet, index: int) -> None:
    """Quote bars, bullets, numbers and check boxes."""
    box, look = sheet.boxes[index], sheet.look
    nest, held = box.block.nest, len(box.block.nest) - box.block.opens
    baseline = box.top + (box.passages[0].baseline if isinstance(box, TextBox) else 1.4 * look.em)

    def left_of(start: float, width: float) -> float:
        """`start` is measured from the side where reading starts."""
        return sheet.width - start - width if box.mirrored else start

    for level, mark in enumerate(nest):
        edge = sheet.indent(nest[: level + 1])
        if mark == QUOTE:
            top = sheet.boxes[index - 1].bottom if level < held and index else box.top
            bar = QRectF(left_of(sheet.indent(nest[:level]), 3), top, 3, box.bottom - top)
            painter.fillRect(bar, QColor(look.theme.border_strong))
        elif level < held:
            continue
        elif mark == BULLET:
            centre = QPointF(left_of(edge - 0.85 * look.em, 0), baseline - 0.33 * look.em)
            hollow = nest[:level].count(BULLET) % 2
            painter.setPen(QColor(look.theme.muted))
            painter.setBrush(Qt.BrushStyle.NoBrush if hollow else QColor(look.theme.muted))
            painter.drawEllipse(centre, 0.14 * look.em, 0.14 * look.em)
        elif mark in (TO_DO, DONE):
            side = look.ems(0.95)
            left, top = left_of(edge - look.ems(1.45), side), round(baseline) - look.ems(0.83)
            _paint_check_box(painter, look, QRectF(left, top, side, side), mark == DONE)
        else:
            width = QFontMetricsF(look.body).horizontalAdvance(mark)
            left = left_of(edge - NUMBER_GAP_EMS * look.em - width, width)
            painter.setPen(QColor(look.theme.muted))
            painter.setFont(look.body)
            mirrored = mark[-1].replace(")", "(") + mark[:-1]
            painter.drawText(QPointF(left, baseline), mirrored if box.mirrored else mark)


def _paint_check_box(painter: QPainter, look: Look, square: QRectF, done: bool) -> None:
    theme, side = look.theme, square.width()
    painter.setPen(QColor(theme.accent if done else theme.muted))
    painter.setBrush(QColor(theme.accent) if done else Qt.BrushStyle.NoBrush)
    painter.drawRoundedRect(square.adjusted(0.5, 0.5, -0.5, -0.5), side / 4, side / 4)
    if done:
        painter.setPen(QPen(QColor(theme.on_accent), side / 8, c=Qt.PenCapStyle.RoundCap))
        tick = ((0.27, 0.52), (0.44, 0.69), (0.74, 0.33))
        painter.drawPolyline([square.topLeft() + QPointF(x, y) * side for x, y in tick])


def _paint_marks(painter: QPainter, passage: Passage, marks: Marks, look: Look) -> None:
    theme, inset = look.theme, look.ems(0.13)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(theme.selected if theme.dark else theme.hover))
    for span in passage.spans:
        if span.kind == "code":
            for area in passage.areas(span.offset, span.offset + len(span.text)):
                area.adjust(-CODE_PADDING, inset, CODE_PADDING, -inset)
                painter.drawRoundedRect(area, 4, 4)
    for area in _areas(passage, marks.drafted, marks.base):
        if area.isEmpty():  # a line break, whose underline would be a stray dot
            continue
        area.adjust(0, inset, 0, -inset)
        painter.fillRect(area, QColor(theme.accent_soft))
        # Underlined too, for readers who cannot see the tint.
        painter.setPen(QPen(QColor(theme.accent), 1.2, Qt.PenStyle.DotLine))
        painter.drawLine(QLineF(area.bottomLeft(), area.bottomRight()))
    for area in _areas(passage, marks.matches, marks.base):
        painter.setPen(QColor(theme.warning))
        painter.setBrush(QColor(theme.highlight))
        painter.drawRoundedRect(area.adjusted(-1, inset, 1, -inset), 3, 3)
    for area in _areas(passage, [marks.current_match] if marks.current_match else (), marks.base):
        painter.setPen(QPen(QColor(theme.accent), 2))
        painter.drawRoundedRect(area.adjusted(-1, inset, 1, -inset), 3, 3)
    for area in _areas(passage, marks.selected, 0):
        colour = QColor(theme.accent)
        colour.setAlphaF(0.4 if theme.dark else 0.25)
        painter.fillRect(area, colour)


def _areas(passage: Passage, ranges: Sequence[Range], base: int) -> Iterator[QRectF]:
    if not ranges or not passage.spans:
        return
    first, last = passage.spans[0], passage.spans[-1]
    low = bisect_right(ranges, base + first.offset, key=lambda each: each[1])
    high = bisect_left(ranges, base + last.end, key=lambda each: each[0])
    for start, end in ranges[low:high]:
        yield from passage.areas(start - base, end - base)
