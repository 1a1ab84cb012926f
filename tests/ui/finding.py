"""Finding controls by the names that a user sees or hears."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QLabel, QWidget


def find(root, name):
    """The visible widget with this accessible name, or button with this text; None if none."""
    for widget in root.findChildren(QWidget):
        text = widget.text() if isinstance(widget, QAbstractButton) else None
        if widget.isVisible() and name in (widget.accessibleName(), text):
            return widget
    return None


def click(root, name):
    widget = find(root, name)
    assert widget is not None, f"nothing is called {name!r}"
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


def labels(root):
    return [
        label.text() for label in root.findChildren(QLabel) if label.isVisible() and label.text()
    ]
