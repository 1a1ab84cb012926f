"""Spans set in lines, with a map between what is drawn and the source."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    starts_right_to_left,
    units,
)
from app.ui.transcript.text.formulas import Picture
from app.ui.transcript.text.look import CODE_PADDING, LINE_HEIGHT, Look

MATHS_SCALE = 1.12  # the maths font is small for its size
_PLACEHOLDER = "M"  # drawn in no colour, and spaced out to the width of its formula
_ALIGNMENTS = {
    "l": Qt.AlignmentFlag.AlignLeft,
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


class Passage:
    def __init__(
        self,
        spans: Sequence[Span],
        font: QFont,
        look: Look,
        picture_of: Callable[[Span], Picture | None],
    ) -> None:
        self.spans = spans
        self.origin = QPointF()
        self._font, self._metrics = font, QFontMetricsF(font)
        self._pieces: list[_Piece] = []
        self._rows: list[_Row] = []
        self._text = self._compose(picture_of)
        self._formats = [
            _formatted(piece.start, piece.end, look.format(piece.span, font))
            for piece in self._pieces
            if not piece.span.plain and not piece.picture
        ]
        self._formats += self._room_around_code()
        self.right_to_left = font is not look.code and starts_right_to_left(self._text)
        self._pictured = [(piece, piece.picture) for piece in self._pieces if piece.picture]
        self._layout = QTextLayout(self._text, font)
        self._layout.setCacheEnabled(True)
        self._layout.setFormats(self._formats)
        self._measure = (0.0, 0.0, "l")

    @property
    def height(self) -> int:
        return self._rows[-1].bottom

    @property
    def natural_width(self) -> float:
        return max(row.line.naturalTextWidth() for row in self._rows)

    @property
    def ending(self) -> tuple[float, int]:
        """The x where the last line ends, and its top."""
        last = self._rows[-1]
        return max(_x(last.line, last.end), last.line.naturalTextRect().right()), last.top

    @property
    def baseline(self) -> float:
        first = self._rows[0].line
        return self.origin.y() + first.y() + first.ascent()

    def wrap(self, width: float, indent: float = 0, align: str = "l") -> None:
        self._measure = width, indent, align
        option = QTextOption()
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        option.setTabStopDistance(4 * self._metrics.horizontalAdvance(" "))
        ways, mirrored = Qt.LayoutDirection, self.right_to_left
        option.setTextDirection(ways.RightToLeft if mirrored else ways.LeftToRight)
        option.setAlignment(_ALIGNMENTS["r" if mirrored and align == "l" else align])
        self._layout.setTextOption(option)
        if self._pictured:
            self._layout.setFormats(self._formats + list(self._gaps(width)))
        self._rows = []
        self._layout.beginLayout()
        while (line := self._layout.createLine()).isValid():
            self._place(line, 0 if self._rows else indent, width)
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
        self.wrap(*self._measure)

    def paint(self, painter: QPainter, clip: QRectF) -> None:
        self._layout.draw(painter, self.origin, [], clip)
        for piece, picture in self._pictured:
            line = self._layout.lineForTextPosition(piece.start)
            em = self._maths_em(picture, self._measure[0])
            corner = QPointF(_x(line, piece.start), line.y() + line.ascent() - picture.ascent * em)
            area = QRectF(0, 0, picture.width * em, (picture.ascent + picture.descent) * em)
            picture.renderer.render(painter, area.translated(self.origin + corner))

    def areas(self, start: int, end: int) -> Iterator[QRectF]:
        """One rectangle a line for a range of the source."""
        first, last = self._position(start), self._position(end, round_up=True)
        index = max(bisect_right(self._rows, first, key=lambda row: row.start) - 1, 0)
        for row in self._rows[index:]:
            if max(row.start, first) >= last:
                break
            ends = _x(row.line, max(first, row.start)), _x(row.line, min(last, row.end))
            area = QRectF(min(ends), row.top, abs(ends[1] - ends[0]), row.bottom - row.top)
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

    def _compose(self, picture_of: Callable[[Span], Picture | None]) -> str:
        parts, position, after_display = [BREAK], 0, False
        for span in self.spans:
            picture = picture_of(span) if span.tex else None
            display = picture is not None and span.kind == "display_maths"
            text = _PLACEHOLDER if picture else drawable(span.text)
            alone = display or (after_display and text.strip(" .,"))
            if alone and not parts[-1].endswith(BREAK) and text.lstrip(" .,")[:1] != BREAK:
                parts.append(BREAK)
                position += 1
            self._pieces.append(_Piece(span, position, position + units(text), picture))
            parts.append(text)
            position, after_display = self._pieces[-1].end, display
        return "".join(parts[1:])

    def _room_around_code(self) -> Iterator[QTextLayout.FormatRange]:
        """Widens the spaces beside inline code, which its background would otherwise cover."""
        style = QTextCharFormat()
        style.setFontLetterSpacingType(QFont.SpacingType.AbsoluteSpacing)
        style.setFontLetterSpacing(CODE_PADDING)
        for before, after in pairwise(self._pieces):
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

    def _place(self, line: QTextLine, x: float, width: float) -> None:
        line.setLineWidth(width - x)
        start = line.textStart()
        end, top = start + line.textLength(), self._rows[-1].bottom if self._rows else 0
        size = self._font.pixelSize()
        # Baselines sit on a fixed grid, whichever fallback fonts a line needs.
        above = round(size * (LINE_HEIGHT / 2 + 0.36))
        below = round(size * LINE_HEIGHT) - above
        for piece, picture in self._pictured:
            if start <= piece.start < end:
                em, display = self._maths_em(picture, width), piece.span.kind == "display_maths"
                margin = size * (0.5 if display else 0.1)
                above = max(above, round(picture.ascent * em + margin))
                below = max(below, round(picture.descent * em + margin))
                if display and self._measure[2] == "l":
                    x = max((width - line.naturalTextWidth()) / 2, 0)
        line.setPosition(QPointF(x, top + above - line.ascent()))
        self._rows.append(_Row(line, start, end, top, top + above + below))

    def _position(self, offset: int, round_up: bool = False) -> int:
        index = bisect_right(self._pieces, offset, key=lambda piece: piece.span.offset) - 1
        if index < 0:
            return 0
        span, start, end, picture = self._pieces[index]
        inside = offset - span.offset
        if picture:
            return end if inside >= len(span.text) or (round_up and inside) else start
        return start + units(span.text[:inside])

    def _row_at(self, y: float) -> _Row:
        return self._rows[max(bisect_right(self._rows, y, key=lambda row: row.top) - 1, 0)]

    def _piece_at(self, point: QPointF, mode: QTextLine.CursorPosition) -> tuple[Span, int] | None:
        if not self._pieces:
            return None
        local = point - self.origin
        position = self._row_at(local.y()).line.xToCursor(local.x(), mode)
        index = max(bisect_right(self._pieces, position, key=lambda piece: piece.start) - 1, 0)
        span, start, _, picture = self._pieces[index]
        if picture:
            return span, span.offset + (len(span.text) if position > start else 0)
        return span, span.offset + characters_in(span.text, max(position - start, 0))


def _x(line: QTextLine, position: int) -> float:
    return float(line.cursorToX(position)[0])  # type: ignore[index]


def _formatted(start: int, end: int, style: QTextCharFormat) -> QTextLayout.FormatRange:
    result = QTextLayout.FormatRange()
    result.start, result.length, result.format = start, end - start, style
    return result
