"""How each kind of block is measured and drawn, in coordinates of its own."""

from collections.abc import Sequence
from functools import cached_property

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter

from app.ui.transcript.markdown.blocks import Block
from app.ui.transcript.text.look import Look
from app.ui.transcript.text.passage import Passage
from app.ui.transcript.text.syntax import colour_runs

CODE_HEADER_EMS = 2.3
CODE_PADDING_EMS = 0.9
CELL_PADDING_EMS = 0.75


class Box:
    """A horizontal rule, and the base class of the other boxes. The sheet sets `left` and `top`."""

    def __init__(
        self, block: Block, look: Look, mirrored: bool, passages: Sequence[Passage] = ()
    ) -> None:
        self.block, self.look, self.passages = block, look, passages
        self.mirrored = mirrored  # its marks, its text and its first column are on the right
        self.left = self.top = self.width = self.height = 0

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def natural_width(self) -> float:
        return self.width

    def arrange(self, width: int, previous: "Box | None") -> int:
        """Returns how far it reaches up into the box that it is joined to."""
        self.width, self.height = width, self.look.em
        return 0

    def paint_ground(self, painter: QPainter, continued: bool) -> None:
        painter.fillRect(0, self.height // 2, self.width, 1, QColor(self.look.theme.border))


class TextBox(Box):
    @property
    def natural_width(self) -> float:
        return self.passages[0].natural_width

    def arrange(self, width: int, previous: Box | None) -> int:
        passage, indent, overlap = self.passages[0], 0.0, 0
        if self.block.joined and isinstance(previous, TextBox):
            x, top = previous.passages[0].ending
            aligned = previous.passages[0].right_to_left == passage.right_to_left == self.mirrored
            if aligned and (x == 0 or x + passage.first_word_width() <= width):
                indent, overlap = x, previous.height - top
        passage.wrap(width, indent, "r" if self.mirrored else "l", centre_formulas=True)
        self.width, self.height = width, passage.height
        return overlap

    def paint_ground(self, painter: QPainter, continued: bool) -> None:
        """Prose has no background."""


class CodeBox(Box):
    """A piece of a listing. The last one paints its bottom padding in the gap below it."""

    _coloured = False

    def arrange(self, width: int, previous: Box | None) -> int:
        padding = self.look.ems(CODE_PADDING_EMS)
        header = 0 if self.block.joined else self.look.ems(CODE_HEADER_EMS) + padding
        self.passages[0].wrap(max(width - 2 * padding, self.look.em))
        self.passages[0].origin = QPointF(padding, header)
        self.width, self.height = width, header + self.passages[0].height
        return 0

    def paint_ground(self, painter: QPainter, continued: bool) -> None:
        theme, radius = self.look.theme, self.look.theme.radius + 2
        if not self._coloured:  # lexing is slow, so it waits until the box is in view
            self.passages[0].colour(colour_runs(self.block.text, self.block.detail, theme))
            self._coloured = True
        height = self.height + (0 if continued else self.look.ems(CODE_PADDING_EMS))
        area = QRectF(0, 0, self.width, height)
        painter.save()
        painter.setClipRect(area, Qt.ClipOperation.IntersectClip)
        painter.setPen(QColor(theme.border))
        painter.setBrush(QColor(theme.code_background))
        above, below = 2 * radius * self.block.joined, 2 * radius * continued
        painter.drawRoundedRect(area.adjusted(0.5, 0.5 - above, -0.5, below - 0.5), radius, radius)
        if not self.block.joined:
            self._paint_header(painter)
        painter.restore()

    def _paint_header(self, painter: QPainter) -> None:
        look = self.look
        height, padding = look.ems(CODE_HEADER_EMS), look.ems(CODE_PADDING_EMS)
        painter.fillRect(0, height, self.width, 1, QColor(look.theme.border))
        area = QRectF(padding, 0, self.width - padding - 1.2 * height, height)
        label = QFontMetricsF(look.caption).elidedText(
            self.block.detail or "text", Qt.TextElideMode.ElideRight, area.width()
        )
        painter.setFont(look.caption)
        painter.setPen(QColor(look.theme.muted))
        painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, label)


class RowBox(Box):
    """The sheet gives it its table's `columns` before it is arranged."""

    columns: Sequence[int] = ()

    @cached_property
    def wanted(self) -> list[int]:
        """Each cell's width on one line. Ask before arranging, since this wraps the cells."""
        for cell in self.passages:
            cell.wrap(100_000)
        padding = 4 + 2 * self.look.ems(CELL_PADDING_EMS)
        return [int(cell.natural_width) + padding for cell in self.passages]

    def arrange(self, width: int, previous: Box | None) -> int:
        x, margin = 0, self.look.ems(0.4)
        self.width = width if self.mirrored else sum(self.columns)
        for cell, column, align in zip(self.passages, self.columns, self.block.detail, strict=True):
            padding = min(self.look.ems(CELL_PADDING_EMS), column // 4)
            align = "r" if self.mirrored and align == "l" else align
            cell.wrap(max(column - 2 * padding, 4), align=align)
            cell.origin = QPointF((width - x - column if self.mirrored else x) + padding, margin)
            x += column
        self.height = max(cell.height for cell in self.passages) + 2 * margin
        return 0

    def paint_ground(self, painter: QPainter, continued: bool) -> None:
        theme = self.look.theme
        line = theme.border if self.block.joined else theme.border_strong
        painter.fillRect(0, self.height - 1, self.width, 1, QColor(line))


def share_columns(wanted: Sequence[int], width: int) -> list[int]:
    """Fills the width. When it is short, narrow columns keep their size and wide ones wrap."""
    if sum(wanted) <= width:
        return [each + (width - sum(wanted)) // len(wanted) for each in wanted]
    shares = list(wanted)
    for done, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        shares[index] = min(wanted[index], width // (len(wanted) - done))
        width -= shares[index]
    return shares
