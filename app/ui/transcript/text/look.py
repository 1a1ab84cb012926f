"""The fonts and measures of a conversation, for one theme and zoom."""

from functools import lru_cache, partial

from PySide6.QtGui import QColor, QFont, QFontMetricsF, QTextCharFormat

from app.ui.theme import Theme, mono_font, ui_font
from app.ui.transcript.markdown.blocks import QUOTE
from app.ui.transcript.markdown.spans import Span
from app.ui.transcript.text.formulas import typeset

HEADING_SCALES = {"1": 1.45, "2": 1.25, "3": 1.1}
CODE_SCALE = 0.88
CODE_PADDING = 2  # pixels of background on each side of inline code
LINE_HEIGHT = 1.6
NUMBER_GAP_EMS = 0.4  # between a list's number and its text
KEPT_FORMULAS = 2000


class Look:
    def __init__(self, theme: Theme, zoom: float) -> None:
        self.theme = theme
        self.em = round(theme.reading_font_size * zoom)
        self.body = ui_font(self.em)
        self.code = mono_font(self.em * CODE_SCALE)
        self.caption = ui_font(theme.small_font_size * zoom)
        self.table = ui_font(self.em * 0.94)
        self.table_header = _bold(ui_font(self.em * 0.94))
        self.formula = lru_cache(KEPT_FORMULAS)(partial(typeset, font=self.body))
        metrics = QFontMetricsF(self.body)
        self._digit = max(map(metrics.horizontalAdvance, "0123456789"))
        self._after_digits = metrics.horizontalAdvance(")") + NUMBER_GAP_EMS * self.em

    def ems(self, count: float) -> int:
        return round(self.em * count)

    def indent(self, mark: str) -> float:
        """The room for a quote's bar or an item's mark. Numbers up to 99 all get the same."""
        if mark[0].isdigit():
            return max(len(mark) - 1, 2) * self._digit + self._after_digits
        return self.em * (1.1 if mark == QUOTE else 1.75)

    def heading(self, level: str) -> QFont:
        return _bold(ui_font(self.em * HEADING_SCALES.get(level, 1)))

    def format(self, span: Span, font: QFont) -> QTextCharFormat:
        result = QTextCharFormat()
        if span.kind == "code":
            result.setFontFamilies([self.code.family()])
            size = round(font.pixelSize() * CODE_SCALE)
            result.setProperty(QTextCharFormat.Property.FontPixelSize, size)
        if "strong" in span.styles:
            result.setFontWeight(QFont.Weight.DemiBold)
        if "em" in span.styles:
            result.setFontItalic(True)
        if "s" in span.styles:
            result.setFontStrikeOut(True)
        if span.link:
            result.setForeground(QColor(self.theme.accent))
            result.setFontUnderline(True)
        return result


def _bold(font: QFont) -> QFont:
    font.setWeight(QFont.Weight.DemiBold)
    return font
