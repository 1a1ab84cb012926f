"""The small things around a message's text."""

from collections.abc import Callable

from PySide6.QtCore import QPointF, QRectF, QSize, Qt, QTimer
from PySide6.QtGui import QColor, QGuiApplication, QHideEvent, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QToolButton, QWidget

from app.i18n import _, ngettext
from app.ui import icons
from app.ui.controls import ElidedLabel, IconButton, IconLabel, Label, row, styled
from app.ui.theme import Themes


class Waiting(QWidget):
    """Three pulsing dots, what is being waited for, and how far it is."""

    def __init__(self, themes: Themes, parent: QWidget) -> None:
        super().__init__(parent)
        self._themes, self._fraction, self._beat = themes, 0.0, 0
        self._label = ElidedLabel(kind="muted")
        self.setLayout(row(self._label, margins=(42, 0, 0, 4)))
        self.setAccessibleName(_("Waiting for the reply"))
        self.setFixedHeight(30)
        self._timer = QTimer(self, interval=280)
        self._timer.timeout.connect(self._pulse)

    def set_state(self, label: str, fraction: float | None) -> None:
        self._fraction = fraction or 0.0
        self._label.setText(label if fraction is None else f"{label}  {fraction:.0%}")
        self.update()

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self._themes.current
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for dot in range(3):
                painter.setBrush(QColor(theme.accent if dot == self._beat else theme.border_strong))
                painter.drawEllipse(QPointF(4 + 11 * dot, 13), 3, 3)
            if self._fraction:
                for colour, share in ((theme.selected, 1), (theme.accent, self._fraction)):
                    painter.setBrush(QColor(colour))
                    painter.drawRoundedRect(QRectF(42, 26, 180 * share, 3), 1.5, 1.5)

    def _pulse(self) -> None:
        self._beat = (self._beat + 1) % 3
        self.update()


class Disclosure(QToolButton):
    """Folds and unfolds."""

    def __init__(self, themes: Themes, parent: QWidget) -> None:
        super().__init__(parent)
        self._themes = themes
        self.unfolded = False
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setIconSize(QSize(14, 14))
        themes.changed.connect(self._tint)
        self._tint()

    def set_state(self, label: str, unfolded: bool) -> None:
        if (label, unfolded) != (self.text(), self.unfolded):
            self.unfolded = unfolded
            self.setText(label)
            self.setAccessibleName(label)
            self.setAccessibleDescription(_("Unfolded") if unfolded else _("Folded"))
            self._tint()
            self.adjustSize()

    def _tint(self) -> None:
        name = "chevron-down" if self.unfolded else "chevron-right"
        self.setIcon(icons.icon(name, self._themes.current.muted, 14))


class FailureNote(QWidget):
    def __init__(self, themes: Themes, parent: QWidget) -> None:
        super().__init__(parent)
        self.label = Label(wrap=True)
        self.label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        icon = IconLabel(themes, "error", "danger")
        styled(self, "error").setLayout(row(icon, self.label, spacing=10, margins=12))
        self.setAccessibleName(_("Error"))


class DroppedMarker(QWidget):
    """A dashed line across the chat, where the prompt begins."""

    def __init__(self, themes: Themes, parent: QWidget) -> None:
        super().__init__(parent)
        self._themes = themes
        self.label = ElidedLabel(kind="caption")
        self.label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setLayout(row(self.label))
        self.setFixedHeight(36)

    def set_count(self, count: int) -> None:
        text = ngettext(
            "The message above is left out of the prompt to fit the context",
            "The {count:,} messages above are left out of the prompt to fit the context",
            count,
        )
        self.label.setText(text.format(count=count))

    def paintEvent(self, event: QPaintEvent) -> None:
        side = (self.width() - self.label.sizeHint().width()) // 2 - 12
        colour = QColor(self._themes.current.border_strong)
        with QPainter(self) as painter:
            for x in range(0, side - 4, 8):
                painter.fillRect(x, self.height() // 2, 4, 1, colour)
                painter.fillRect(self.width() - x - 4, self.height() // 2, 4, 1, colour)


ICON_SIZE = 16
CONFIRMATION_MS = 1500


class CopyButton(IconButton):
    def __init__(
        self, themes: Themes, label: str, text: Callable[[], str], parent: QWidget
    ) -> None:
        super().__init__(themes, "copy", label, size=ICON_SIZE)
        self._label, self._text = label, text
        self.setParent(parent)
        self.resize(self.minimumSize())
        self.clicked.connect(self._copy)

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self._text())
        self.set_icon("check", _("Copied"))
        QTimer.singleShot(CONFIRMATION_MS, self, self._reset)

    def _reset(self) -> None:
        self.set_icon("copy", self._label)
