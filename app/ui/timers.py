"""Doing something once after a burst of changes."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer


def delayed(owner: QObject, milliseconds: int, action: Callable[[], object]) -> QTimer:
    """Each `start()` puts the action off again."""
    timer = QTimer(owner, singleShot=True, interval=milliseconds)
    timer.timeout.connect(action)
    return timer
