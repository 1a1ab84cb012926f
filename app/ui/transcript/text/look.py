"""The fonts and measures of a conversation, for one theme and zoom."""

from PySide6.QtGui import QColor, QFont, QTextCharFormat

from app.ui.theme import Theme, mono_font, ui_font
from app.ui.transcript.markdown.spans import Span

HEADING_SCALES = {"1": 1.45, "2": 1.25, "3": 1.1}
CODE_SCALE = 0.88
CODE_PADDING = 2  # pixels of background on each side of inline code
LINE_HEIGHT = 1.6


class Look:
    def __init__(self, theme: Theme, zoom: float) -> None:
        self.theme = theme
        self.em = round(theme.reading_font_size * zoom)
        self.body = ui_font(self.em)
        self.code = mono_font(self.em * CODE_SCALE)
        self.caption = ui_font(theme.small_font_size * zoom)
        self.table = ui_font(self.em * 0.94)
        self.table_header = _bold(ui_font(self.em * 0.94))

    def ems(self, count: float) -> int:
        return round(self.em * count)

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
