"""The context meter: a ring and the tokens used of the limit."""

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from app.ui.control.context import Usage
from app.ui.controls import Label, row
from app.ui.theme import Themes

NEARLY_FULL = 0.85


def _brief(tokens: int) -> str:
    if tokens < 1000:
        return str(tokens)
    return f"{tokens / 1000:.1f}k" if tokens < 10_000 else f"{tokens / 1000:,.0f}k"


def _explain(usage: Usage) -> str:
    sizes = f"{usage.tokens:,} of the model’s {usage.limit:,} tokens of context"
    if usage.tokens > usage.limit:
        return f"Too long: this message needs {sizes}."
    if usage.dropped:
        return f"This chat uses {sizes}, with its oldest {usage.dropped} messages left out."
    return f"This chat uses {sizes}."


class _Ring(QWidget):
    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._themes = themes
        self.share = 0.0
        self.setFixedSize(QSize(16, 16))

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self._themes.current
        colour = theme.accent if self.share < NEARLY_FULL else theme.warning
        ring = QRectF(2, 2, 12, 12)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(theme.border_strong), 2.2))
            painter.drawEllipse(ring)
            pen = QPen(QColor(theme.danger if self.share > 1 else colour), 2.2)
            pen.setCapStyle(Qt.PenCapStyle.RoundCap)
            painter.setPen(pen)
            painter.drawArc(ring, 90 * 16, -round(min(self.share, 1) * 360 * 16))


class ContextMeter(QWidget):
    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._ring = _Ring(themes)
        self._label = Label(kind="caption")
        self.setAccessibleName("Context used")
        self.setLayout(row(self._label, self._ring, spacing=6))
        self.hide()

    def show_usage(self, usage: Usage | None) -> None:
        self.setVisible(usage is not None)
        if usage:
            verdict = "Too long: " if usage.tokens > usage.limit else ""
            self._label.setText(f"{verdict}{_brief(usage.tokens)} / {_brief(usage.limit)}")
            self._ring.share = usage.tokens / usage.limit
            self._ring.update()
            self.setToolTip(_explain(usage))
            self.setAccessibleDescription(self.toolTip())
