"""Which round is on show: the newest, one that the user chose, or the next of a slow replay."""

from enum import Enum, auto

from PySide6.QtCore import QObject, QTimer, Signal

from app.chats.recording import Recording

SPEEDS = (1.0, 2.0, 4.0, 0.5)  # rounds a second


class Mode(Enum):
    FOLLOWING = auto()
    PAUSED = auto()
    REPLAYING = auto()


class Player(QObject):
    moved = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.recording = Recording()
        self.mode = Mode.FOLLOWING
        self.speed = SPEEDS[0]
        self.shown = -1  # the place last drawn, which a live reply may have left behind
        self._place = 0
        self._timer = QTimer(self, interval=round(1000 / self.speed))
        self._timer.timeout.connect(self._advance)

    @property
    def place(self) -> int:
        """-1 while there is no round."""
        last = len(self.recording) - 1
        return last if self.mode is Mode.FOLLOWING else min(self._place, last)

    @property
    def moving(self) -> bool:
        return self.mode is Mode.REPLAYING or (self.mode is Mode.FOLLOWING and self.recording.live)

    def load(self, recording: Recording) -> None:
        self.recording = recording
        self.shown = len(recording) - 1
        self.follow()

    def follow(self) -> None:
        self._enter(Mode.FOLLOWING, 0)

    def seek(self, place: int) -> None:
        self._enter(Mode.PAUSED, max(0, min(place, len(self.recording) - 1)))

    def step(self, rounds: int) -> None:
        self.seek((self.shown if self.mode is Mode.FOLLOWING else self.place) + rounds)

    def pause(self) -> None:
        self.step(0)

    def replay(self) -> None:
        at_end = self.place == len(self.recording) - 1 and not self.recording.live
        self._enter(Mode.REPLAYING, 0 if at_end else max(self.place, 0))

    def toggle(self) -> None:
        if self.moving:
            self.pause()
        else:
            self.replay()

    def next_speed(self) -> None:
        self.speed = SPEEDS[(SPEEDS.index(self.speed) + 1) % len(SPEEDS)]
        self._timer.setInterval(round(1000 / self.speed))
        self.moved.emit()

    def set_running(self, running: bool) -> None:
        """A replay waits while the panel is hidden."""
        if running and self.mode is Mode.REPLAYING:
            self._timer.start()
        else:
            self._timer.stop()

    def _advance(self) -> None:
        if self._place + 1 < len(self.recording):
            self._place += 1
            self.moved.emit()
        else:
            self.follow()

    def _enter(self, mode: Mode, place: int) -> None:
        self.mode, self._place = mode, place
        self.set_running(True)
        self.moved.emit()
