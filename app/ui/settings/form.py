"""The building blocks of a page of settings."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QFrame,
    QPlainTextEdit,
    QScrollArea,
    QWidget,
)

from app.i18n import _
from app.ui.controls import STRETCH, Label, column, row, styled
from app.ui.theme import LIGHT, mono_font

FIELD_WIDTH = 200


class SettingRow(QWidget):
    """A name and an explanation on the left, and the control on the right."""

    def __init__(self, name: str, hint: str, control: QWidget) -> None:
        super().__init__()
        self._hint = Label(kind="caption", wrap=True)
        self._control = control
        control.setAccessibleName(name)
        if isinstance(control, QComboBox | QAbstractSpinBox):
            control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
            control.installEventFilter(self)
        words = column(Label(name), self._hint, spacing=2)
        layout = row(words, control, spacing=20, margins=(14, 10, 12, 10))
        layout.setStretchFactor(words, 1)
        self.setLayout(layout)
        self.set_hint(hint)

    def set_problem(self, problem: str) -> None:
        self.set_hint(problem, "danger")

    def set_hint(self, hint: str, kind: str = "caption") -> None:
        styled(self._hint, kind).setText(hint)
        self._hint.setHidden(not hint)
        self._control.setAccessibleDescription(hint)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Scrolling the page must not change the field that passes under the pointer."""
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
            return True
        return False


def card(first: QWidget, *rest: QWidget) -> QFrame:
    frame, layout = styled(QFrame(), "card"), column(first, spacing=0)
    for setting in rest:
        layout.addWidget(styled(QFrame(), "rule"))
        layout.addWidget(setting)
    frame.setLayout(layout)
    return frame


def heading(text: str) -> Label:
    label = Label(text, "strong")
    label.setContentsMargins(2, 10, 0, 0)
    return label


def prompt_field(placeholder: str) -> QPlainTextEdit:
    field = styled(QPlainTextEdit(), "field")
    field.setAccessibleName(_("System prompt"))
    field.setPlaceholderText(placeholder)
    field.setTabChangesFocus(True)
    field.setFixedHeight(96)
    return field


def code_field(name: str, placeholder: str) -> QPlainTextEdit:
    field = styled(QPlainTextEdit(), "field")
    field.setAccessibleName(name)
    field.setPlaceholderText(placeholder)
    field.setTabChangesFocus(True)
    field.setFont(mono_font(LIGHT.small_font_size))
    return field


class Dropdown(QComboBox):
    """`on_pick` hears the user's choices only."""

    def __init__(self, labels: Mapping[Any, str], on_pick: Callable[[Any], object]) -> None:
        super().__init__()
        self._on_pick = on_pick
        self.setFixedWidth(FIELD_WIDTH)
        self.setMaxVisibleItems(12)
        for value, label in labels.items():
            self.addItem(label, value)
        self.activated.connect(self._pick)

    def show_value(self, value: object) -> None:
        values = [self.itemData(place) for place in range(self.count())]
        self.setCurrentIndex(values.index(value) if value in values else -1)

    def _pick(self) -> None:
        self._on_pick(self.currentData())


class SettingsPage(QScrollArea):
    def fill(self, title: str, *parts: QWidget) -> None:
        content = QWidget()
        margins = (24, 20, 24, 20)
        content.setLayout(
            column(Label(title, "title"), 2, *parts, STRETCH, spacing=10, margins=margins)
        )
        self.setAccessibleName(title)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(content)
