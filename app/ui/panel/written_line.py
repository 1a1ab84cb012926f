"""The end of the reply as it stood after a round, with that round's words marked."""

import re

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.chats.recording import Recording
from app.ui.theme import Theme, ui_font

_CONTEXT_CHARS = 240
_PADDING = 3
_GAP = 2


class WrittenLine(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._font = ui_font(theme.small_font_size)
        self.parts = "", "", ""  # what came before, the accepted guesses, the model's own token
        self.setFixedHeight(20)
        self.setAccessibleName("The reply so far")

    def show_round(self, recording: Recording, place: int) -> None:
        round_ = recording[place]
        before = recording.text_before(place, _CONTEXT_CHARS)
        drafted, own = round_.text[: round_.drafted_chars], round_.text[round_.drafted_chars :]
        self.parts = _one_line(before), _one_line(drafted), _one_line(own)
        self.setAccessibleDescription("".join(self.parts))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, metrics = self._theme, QFontMetricsF(self._font)
        looks = (
            (None, theme.muted),
            (theme.accent, theme.on_accent),
            (theme.accent_soft, theme.text),
        )
        room, pieces = float(self.width()), []
        for text, (fill, ink) in reversed(list(zip(self.parts, looks, strict=True))):
            shown = metrics.elidedText(text, Qt.TextElideMode.ElideLeft, room - 2 * _PADDING)
            if shown:
                width = metrics.horizontalAdvance(shown) + (2 * _PADDING if fill else 0)
                pieces.append((shown, width, fill, ink))
                room -= width + _GAP
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(self._font)
            x = 0.0
            for shown, width, fill, ink in reversed(pieces):
                box = QRectF(x, 1, width, self.height() - 2)
                if fill:
                    painter.setPen(Qt.PenStyle.NoPen)
                    painter.setBrush(QColor(fill))
                    painter.drawRoundedRect(box, 4, 4)
                painter.setPen(QColor(ink))
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, shown)
                x += width + _GAP


def _one_line(text: str) -> str:
    """No-break spaces, since Qt would not count a trailing plain one when centring."""
    return re.sub(r"\s+", "\u00a0", re.sub(r"\s*\n\s*", " ↵ ", text))
