"""Spans set in lines, with a map between what is drawn and the source."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QPainter,
    QTextCharFormat,
    QTextLayout,
    QTextLine,
    QTextOption,
)

from app.ui.transcript.markdown.spans import Span
from app.ui.transcript.text.characters import (
    BREAK,
    characters_in,
    drawable,
    has_right_to_left,
    units,
)
from app.ui.transcript.text.formulas import Picture
from app.ui.transcript.text.look import CODE_PADDING, LINE_HEIGHT, Look

MATHS_SCALE = 1.12  # the maths font is small for its size
_PLACEHOLDER = "M"  # drawn in no colour, and spaced out to the width of its formula
# Code and formulas read left to right, whatever surrounds them.
_ISOLATE, _END_ISOLATE = "\N{LEFT-TO-RIGHT ISOLATE}", "\N{POP DIRECTIONAL ISOLATE}"
_SPACES_BEFORE_BREAK = re.compile(f"(?<! ) +(?={BREAK})")
_ALIGNMENTS = {
    "l": Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignAbsolute,
    "c": Qt.AlignmentFlag.AlignHCenter,
    "r": Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignAbsolute,
}


class _Piece(NamedTuple):
    span: Span
    start: int  # in the layout's UTF-16 units
    end: int
    picture: Picture | None


class _Row(NamedTuple):
    line: QTextLine
    start: int
    end: int
    top: int
    bottom: int


class _Measure(NamedTuple):
    width: float
    indent: float  # of the first line, on the side where reading starts
    align: str  # "l", "c" or "r"
    centre_formulas: bool


class Passage:
    def __init__(
        self, spans: Sequence[Span], font: QFont, look: Look, ink: str, right_to_left: bool = False
    ) -> None:
        self.spans, self.right_to_left = spans, right_to_left
        self._is_code = font is look.code
        self._two_way = right_to_left or any(has_right_to_left(span.text) for span in spans)
        self.origin = QPointF()
        self._font, self._metrics = font, QFontMetricsF(font)
        self._pieces: list[_Piece] = []
        self._rows: list[_Row] = []
        self._text = self._compose(look, ink)
        self._formats = [
            _formatted(piece.start, piece.end, look.format(piece.span, font))
            for piece in self._pieces
            if not piece.span.plain and not piece.picture
        ]
        self._formats += self._room_around_code()
        self._pictured = [(piece, piece.picture) for piece in self._pieces if piece.picture]
        self._layout = QTextLayout(self._text, font)
        self._layout.setCacheEnabled(True)
        self._layout.setFormats(self._formats)
        self._measure = _Measure(0, 0, "l", False)

    @property
    def height(self) -> int:
        return self._rows[-1].bottom

    @property
    def natural_width(self) -> float:
        return max(row.line.naturalTextWidth() for row in self._rows)

    @property
    def ending(self) -> tuple[float, int]:
        """How far the last line reaches from the side where reading starts, and its top."""
        last = self._rows[-1]
        text = last.line.naturalTextRect()
        if not self.right_to_left:
            return max(_x(last.line, last.end), text.right()), last.top
        return (self._measure.width - text.left()) * (last.end > last.start), last.top

    @property
    def baseline(self) -> float:
        first = self._rows[0].line
        return self.origin.y() + first.y() + first.ascent()

    def wrap(
        self, width: float, indent: float = 0, align: str = "l", centre_formulas: bool = False
    ) -> None:
        measure = _Measure(width, indent, align, centre_formulas)
        if measure != self._measure or not self._rows:
            self._measure = measure
            self._lay_out()

    def _lay_out(self) -> None:
        width, indent, align, _ = self._measure
        option = QTextOption()
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        option.setTabStopDistance(4 * self._metrics.horizontalAdvance(" "))
        ways = Qt.LayoutDirection
        option.setTextDirection(ways.RightToLeft if self.right_to_left else ways.LeftToRight)
        option.setAlignment(_ALIGNMENTS[align])
        self._layout.setTextOption(option)
        if self._pictured:
            self._layout.setFormats(self._formats + list(self._gaps(width)))
        self._rows = []
        self._layout.beginLayout()
        while (line := self._layout.createLine()).isValid():
            self._place(line, self._hanging_indent(line) if self._rows else indent, width)
        self._layout.endLayout()

    def first_word_width(self) -> float:
        word = re.match(r"[^\s\u3000-\u9fff]*.?", self._text)
        return self._metrics.horizontalAdvance(word[0].rstrip() if word else "") * 1.05

    def colour(self, runs: Iterable[tuple[int, int, str]]) -> None:
        """Takes ranges of the spans' joined text."""
        for start, end, colour in runs:
            style = QTextCharFormat()
            style.setForeground(QColor(colour))
            span = units(self._text[:start]), units(self._text[:end])
            self._formats.append(_formatted(*span, style))
        self._layout.setFormats(self._formats)
        self._lay_out()

    def paint(self, painter: QPainter, clip: QRectF) -> None:
        self._layout.draw(painter, self.origin, [], clip)
        for piece, picture in self._pictured:
            line = self._layout.lineForTextPosition(piece.start)
            em = self._maths_em(picture, self._measure.width)
            left = self._extents(line, piece.start, piece.end)[0][0]
            corner = QPointF(left, line.y() + line.ascent() - picture.ascent * em)
            area = QRectF(0, 0, picture.width * em, (picture.ascent + picture.descent) * em)
            picture.renderer.render(painter, area.translated(self.origin + corner))

    def areas(self, start: int, end: int) -> Iterator[QRectF]:
        """The rectangles of a range of the source: one a line, or more if directions mix."""
        first, last = self._position(start), self._position(end, round_up=True)
        index = max(bisect_right(self._rows, first, key=lambda row: row.start) - 1, 0)
        for row in self._rows[index:]:
            if max(row.start, first) >= last:
                break
            for left, right in self._extents(row.line, max(first, row.start), min(last, row.end)):
                area = QRectF(left, row.top, right - left, row.bottom - row.top)
                yield area.translated(self.origin)

    def offset_near(self, point: QPointF) -> int | None:
        """The gap between characters that is nearest to a point."""
        found = self._piece_at(point, QTextLine.CursorPosition.CursorBetweenCharacters)
        return found[1] if found else None

    def span_at(self, point: QPointF) -> tuple[Span, int] | None:
        """The span and the character right under a point."""
        local = point - self.origin
        row = self._row_at(local.y())
        box = row.line.naturalTextRect()
        if not (row.top <= local.y() < row.bottom and box.left() <= local.x() < box.right()):
            return None
        return self._piece_at(point, QTextLine.CursorPosition.CursorOnCharacter)

    def _compose(self, look: Look, ink: str) -> str:
        parts, position, after_display = [BREAK], 0, False
        for span in self.spans:
            picture = (
                look.formula(span.tex, span.kind == "display_maths", ink) if span.tex else None
            )
            display = picture is not None and span.kind == "display_maths"
            text = _PLACEHOLDER if picture else drawable(span.text)
            alone = display or (after_display and text.strip(" .,"))
            if alone and not parts[-1].endswith(BREAK) and text.lstrip(" .,")[:1] != BREAK:
                parts.append(BREAK)
                position += 1
                text = "\u200b" + text[1:] if text.startswith(" ") else text
            isolated = self._two_way and span.kind != "text"
            position += isolated
            self._pieces.append(_Piece(span, position, position + units(text), picture))
            parts.append(f"{_ISOLATE}{text}{_END_ISOLATE}" if isolated else text)
            position, after_display = self._pieces[-1].end + isolated, display
        text = "".join(parts[1:])
        if self.right_to_left:  # Qt would push the line over the edge by the width of these spaces
            text = _SPACES_BEFORE_BREAK.sub(lambda spaces: "\u200b" * len(spaces[0]), text)
        return text

    def _room_around_code(self) -> Iterator[QTextLayout.FormatRange]:
        """Widens the spaces beside inline code, which its background would otherwise cover."""
        style = QTextCharFormat()
        style.setFontLetterSpacingType(QFont.SpacingType.AbsoluteSpacing)
        style.setFontLetterSpacing(CODE_PADDING)
        for before, after in pairwise(self._pieces):
            if before.span.kind == after.span.kind:
                continue
            if after.span.kind == "code" and before.span.text.endswith(" "):
                yield _formatted(before.end - 1, before.end, style)
            if before.span.kind == "code" and after.span.text.startswith(" "):
                yield _formatted(after.start, after.start + 1, style)

    def _maths_em(self, picture: Picture, width: float) -> float:
        return min(self._font.pixelSize() * MATHS_SCALE, (width - 2) / picture.width)

    def _gaps(self, width: float) -> Iterator[QTextLayout.FormatRange]:
        own = self._metrics.horizontalAdvance(_PLACEHOLDER)
        for piece, picture in self._pictured:
            style = QTextCharFormat()
            style.setForeground(Qt.GlobalColor.transparent)
            style.setFontLetterSpacingType(QFont.SpacingType.AbsoluteSpacing)
            style.setFontLetterSpacing(picture.width * self._maths_em(picture, width) + 1 - own)
            yield _formatted(piece.start, piece.end, style)

    def _hanging_indent(self, line: QTextLine) -> float:
        """A line of code that wraps goes on two columns further in than it began."""
        if not self._is_code:
            return 0
        piece = self._pieces[self._piece_index(line.textStart())]
        if line.textStart() in (piece.start, piece.end):
            return 0
        text = piece.span.text.expandtabs(4)
        columns = len(text) - len(text.lstrip(" ")) + 2
        return min(columns * self._metrics.horizontalAdvance(" "), self._measure.width / 2)

    def _place(self, line: QTextLine, indent: float, width: float) -> None:
        line.setLineWidth(width - indent)
        x = 0 if self.right_to_left else indent
        start = line.textStart()
        end, top = start + line.textLength(), self._rows[-1].bottom if self._rows else 0
        size = self._font.pixelSize()
        # The line's height ignores fallback fonts, so that an emoji does not move its baseline.
        above = round(size * (LINE_HEIGHT / 2 + 0.36))
        below = round(size * LINE_HEIGHT) - above
        for piece, picture in self._pictured:
            if start <= piece.start < end:
                em, display = self._maths_em(picture, width), piece.span.kind == "display_maths"
                margin = size * (0.5 if display else 0.1)
                above = max(above, round(picture.ascent * em + margin))
                below = max(below, round(picture.descent * em + margin))
                if display and self._measure.centre_formulas:
                    x = max((width - line.naturalTextWidth()) / 2, 0)
                    x *= -1 if self._measure.align == "r" else 1
        line.setPosition(QPointF(x, top + above - line.ascent()))
        self._rows.append(_Row(line, start, end, top, top + above + below))

    def _position(self, offset: int, round_up: bool = False) -> int:
        index = bisect_right(self._pieces, offset, key=lambda piece: piece.span.offset) - 1
        if index < 0:
            return 0
        span, start, end, picture = self._pieces[index]
        inside = offset - span.offset
        if picture:
            return end if offset >= span.end or (round_up and inside) else start
        return start + units(span.text[:inside])

    def _extents(self, line: QTextLine, start: int, end: int) -> list[tuple[float, float]]:
        if not self._two_way:
            return [(_x(line, start), _x(line, end))]
        extents: list[tuple[float, float]] = []
        runs = (run.boundingRect() for run in line.glyphRuns(start, end - start))
        for left, right in sorted((run.left(), run.right()) for run in runs):
            if extents and left <= extents[-1][1] + 1:
                extents[-1] = extents[-1][0], max(extents[-1][1], right)
            else:
                extents.append((left, right))
        return extents

    def _piece_index(self, position: int) -> int:
        return max(bisect_right(self._pieces, position, key=lambda piece: piece.start) - 1, 0)

    def _row_at(self, y: float) -> _Row:
        return self._rows[max(bisect_right(self._rows, y, key=lambda row: row.top) - 1, 0)]

    def _piece_at(self, point: QPointF, mode: QTextLine.CursorPosition) -> tuple[Span, int] | None:
        if not self._pieces:
            return None
        local = point - self.origin
        position = self._row_at(local.y()).line.xToCursor(local.x(), mode)
        span, start, _, picture = self._pieces[self._piece_index(position)]
        if picture:
            return span, span.end if position > start else span.offset
        return span, span.offset + characters_in(span.text, max(position - start, 0))


def _x(line: QTextLine, position: int) -> float:
    return float(line.cursorToX(position)[0])  # type: ignore[index]


def _formatted(start: int, end: int, style: QTextCharFormat) -> QTextLayout.FormatRange:
    result = QTextLayout.FormatRange()
    result.start, result.length, result.format = start, end - start, style
    return result
