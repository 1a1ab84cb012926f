"""Small widgets that every part of the window shares."""

import html
from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import (
    QAbstractButton,
    QBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from app.ui import icons
from app.ui.theme import Themes

W = TypeVar("W", bound=QWidget)

STRETCH = None  # in `row` and `column`: takes the spare room
Item = QWidget | QLayout | int | None  # an int is a fixed gap
Margins = int | tuple[int, int, int, int]


def styled(widget: W, kind: str) -> W:
    """Gives a widget one of the looks in style.qss."""
    widget.setProperty("kind", kind)
    widget.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
    if widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
        widget.style().polish(widget)
    return widget


def row(*items: Item, spacing: int = 8, margins: Margins = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, items, spacing, margins)


def column(*items: Item, spacing: int = 8, margins: Margins = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, items, spacing, margins)


def _box(
    direction: QBoxLayout.Direction, items: tuple[Item, ...], spacing: int, margins: Margins
) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setSpacing(spacing)
    box.setContentsMargins(*((margins,) * 4 if isinstance(margins, int) else margins))
    for item in items:
        if item is STRETCH:
            box.addStretch(1)
        elif isinstance(item, int):
            box.addSpacing(item)
        elif isinstance(item, QWidget):
            box.addWidget(item)
        elif isinstance(item, QLayout):
            box.addLayout(item)
    return box


def bring_forward(window: QWidget) -> None:
    window.setWindowState(window.windowState() & ~Qt.WindowState.WindowMinimized)
    window.show()
    window.raise_()
    window.activateWindow()


def plain_tip(text: str) -> str:
    """A tool tip that shows `text` as it is; Qt would otherwise guess at HTML."""
    spacing = "pre" if len(text) < 100 else "pre-wrap"
    return f"<p style='white-space:{spacing}'>{html.escape(text)}</p>" if text else ""


def menu_text(text: str) -> str:
    """For menus and buttons, which read & as a shortcut mark and a tab as a column."""
    return text.replace("&", "&&").replace("\t", " ")


def button(text: str, on_click: Callable[[], object], kind: str = "") -> QPushButton:
    """`kind` is "", "primary", "quiet" or "danger"."""
    result = styled(QPushButton(text), kind)
    result.setAutoDefault(False)
    result.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    result.clicked.connect(on_click)
    return result


class Label(QLabel):
    """Never reads its text as HTML."""

    def __init__(self, text: str = "", kind: str = "", *, wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.setWordWrap(wrap)
        styled(self, kind)


class ElidedLabel(Label):
    """One line that ends in an ellipsis instead of widening its parent."""

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), text)


class IconLabel(QLabel):
    """An icon in the theme's colour of the given name."""

    def __init__(self, themes: Themes, name: str, colour: str = "muted", size: int = 18) -> None:
        super().__init__()
        self._themes, self._name, self._colour, self._size = themes, name, colour, size
        self.setFixedSize(size, size)
        themes.changed.connect(self._tint)
        self._tint()

    def _tint(self) -> None:
        colour = getattr(self._themes.current, self._colour)
        self.setPixmap(icons.pixmap(self._name, colour, self._size, self.devicePixelRatioF()))


class IconButton(QToolButton):
    """`label` is its tool tip and accessible name; `colour` names a field of the theme."""

    def __init__(
        self, themes: Themes, name: str, label: str, *, size: int = 18, colour: str = "muted"
    ) -> None:
        super().__init__()
        self._themes, self._colour = themes, colour
        self.setIconSize(QSize(size, size))
        self.setMinimumSize(size + 12, size + 12)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.set_icon(name, label)
        themes.changed.connect(self._tint)

    def set_icon(self, name: str, label: str) -> None:
        self._name = name
        self.setToolTip(label)
        self.setAccessibleName(label)
        self._tint()

    def _tint(self) -> None:
        theme = self._themes.current
        colour = getattr(theme, self._colour)
        self.setIcon(icons.icon(self._name, colour, self.iconSize().width(), theme.faint))


class NavButton(QPushButton):
    """A row of a sidebar: an icon and a name."""

    def __init__(self, themes: Themes, name: str, text: str) -> None:
        super().__init__(text)
        styled(self, "nav")
        self.setAccessibleName(text)
        self.setAutoDefault(False)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setLayout(row(IconLabel(themes, name, size=17), STRETCH, margins=(9, 0, 0, 0)))


class Switch(QAbstractButton):
    """On or off, told by the knob's side and a tick as well as by colour."""

    def __init__(self, themes: Themes, label: str, checked: bool = False) -> None:
        super().__init__()
        self._themes = themes
        self.setAccessibleName(label)
        self.setCheckable(True)
        self.setChecked(checked)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(42, 26)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, on = self._themes.current, self.isChecked()
        track = QRectF(3, 3, 36, 20)
        knob = QPointF(29 if on else 13, 13)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setOpacity(1.0 if self.isEnabled() else 0.4)
            if self.hasFocus():
                painter.setPen(QPen(QColor(theme.accent), 1.5))
                painter.drawRoundedRect(track.adjusted(-2, -2, 2, 2), 12, 12)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.accent if on else theme.faint))
            painter.drawRoundedRect(track, 10, 10)
            painter.setBrush(QColor(theme.background))
            painter.drawEllipse(knob, 8, 8)
            if on:
                tick = icons.pixmap("check", theme.accent, 12, self.devicePixelRatioF())
                painter.drawPixmap(knob - QPointF(6, 6), tick)


class Greeting(QWidget):
    """The app's icon over a heading and one sentence."""

    def __init__(self, heading: str, sentence: str) -> None:
        super().__init__()
        self.logo = QLabel()
        self.logo.setPixmap(icons.app_icon().pixmap(QSize(64, 64), self.devicePixelRatioF()))
        self.sentence = Label(sentence, "muted", wrap=True)
        labels = self.logo, Label(heading, "display", wrap=True), self.sentence
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.setLayout(column(*labels))
