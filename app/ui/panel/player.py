"""Which round is on show and at which step, and the buttons that choose it."""

from enum import Enum, IntEnum, auto

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QSizePolicy, QToolButton, QWidget

from app.chats.recording import Recording
from app.i18n import _
from app.ui.controls import ElidedLabel, IconButton, row
from app.ui.theme import Themes


class Step(IntEnum):
    GUESS = 0
    CHECK = 1
    KEEP = 2


class Mode(Enum):
    FOLLOWING = auto()  # a live reply's newest round, and then its summary
    PAUSED = auto()
    REPLAYING = auto()  # every round in turn


STEP_MS = (550, 550, 1100)
WHOLE_ROUND_MS = 3000  # with reduced motion
SPEEDS = (1.0, 2.0, 4.0, 0.5)


class Player(QObject):
    """Holds a round long enough to read. Following, it then takes whichever round is newest."""

    moved = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.recording = Recording()
        self.mode = Mode.FOLLOWING
        self.speed = SPEEDS[0]  # of a replay
        self.reduced_motion = False
        self.place = -1  # of the round on show, once there is one
        self.step = Step.KEEP
        self._running = False
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.advance)

    @property
    def moving(self) -> bool:
        return self.mode is Mode.REPLAYING or (self.mode is Mode.FOLLOWING and self.recording.live)

    @property
    def at_summary(self) -> bool:
        return self.mode is Mode.FOLLOWING and not self.recording.live

    def load(self, recording: Recording) -> None:
        self.recording = recording
        self.follow()

    def follow(self) -> None:
        self._show(Mode.FOLLOWING, len(self.recording) - 1)

    def seek(self, place: int, step: Step = Step.KEEP) -> None:
        if len(self.recording):
            self._show(Mode.PAUSED, max(0, min(place, len(self.recording) - 1)), step)

    def skip(self, rounds: int) -> None:
        """The summary comes after the last round."""
        place = (len(self.recording) if self.at_summary else self.place) + rounds
        if place >= len(self.recording) and not self.recording.live:
            self.follow()
        else:
            self.seek(place)

    def pause(self, step: Step = Step.KEEP) -> None:
        self.seek(self.place, step)

    def replay(self) -> None:
        if len(self.recording):
            self._show(Mode.REPLAYING, 0 if self.at_summary else self.place)

    def toggle(self) -> None:
        if self.moving:
            self.pause()
        else:
            self.replay()

    def next_speed(self) -> None:
        self.speed = SPEEDS[(SPEEDS.index(self.speed) + 1) % len(SPEEDS)]
        self.moved.emit()

    def set_running(self, running: bool) -> None:
        """Time stands still while the panel is hidden."""
        self._running = running
        if running and self.mode is Mode.FOLLOWING:
            self.follow()
        else:
            self._hold()

    def catch_up(self) -> None:
        """Takes a live reply's newest round, if the one on show has had its time."""
        is_free = self.moving and not self._timer.isActive()
        if is_free and self.mode is Mode.FOLLOWING and self.place < len(self.recording) - 1:
            self.follow()

    def advance(self) -> None:
        """The step on show has had its time."""
        self._timer.stop()
        if self.step is not Step.KEEP:
            self._show(self.mode, self.place, Step(self.step + 1))
        elif self.mode is Mode.FOLLOWING:
            self.catch_up()
        elif self.place + 1 < len(self.recording):
            self._show(self.mode, self.place + 1)
        else:
            self.follow()

    def _show(self, mode: Mode, place: int, step: Step | None = None) -> None:
        self.mode, self.place = mode, place
        if step is None:
            has_guesses = self.moving and place >= 0 and len(self.recording[place].nodes) > 1
            step = Step.GUESS if has_guesses and not self.reduced_motion else Step.KEEP
        self.step = step
        self._hold()
        self.moved.emit()

    def _hold(self) -> None:
        if self._running and self.moving and self.place >= 0:
            ms = WHOLE_ROUND_MS if self.reduced_motion else STEP_MS[self.step]
            self._timer.start(round(ms / self.speed) if self.mode is Mode.REPLAYING else ms)
        else:
            self._timer.stop()


class Transport(QWidget):
    """Names what is on show, beside the buttons that pause, step and replay."""

    def __init__(self, themes: Themes, player: Player) -> None:
        super().__init__()
        self._player = player
        self._moving = False
        self.title = ElidedLabel(kind="heading")
        self.title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        back = IconButton(themes, "step-back", _("Previous round (←)"), size=16)
        self._play = IconButton(themes, "play", _("Replay (Space)"), size=16, colour="text")
        forward = IconButton(themes, "step-forward", _("Next round (→)"), size=16)
        back.clicked.connect(lambda: player.skip(-1))
        forward.clicked.connect(lambda: player.skip(1))
        self._play.clicked.connect(player.toggle)
        for stepper in back, forward:
            stepper.setAutoRepeat(True)
        self._speed, self._follow = QToolButton(), QToolButton()
        self._speed.setToolTip(_("Replay speed"))
        self._speed.setAccessibleName(_("Replay speed"))
        self._speed.clicked.connect(player.next_speed)
        self._follow.clicked.connect(player.follow)
        for each in self._speed, self._follow:
            each.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        line = row(self.title, self._speed, self._follow, back, self._play, forward, spacing=0)
        line.setStretchFactor(self.title, 1)
        self.setLayout(line)
        self.setFixedHeight(30)

    def refresh(self) -> None:
        player, rounds = self._player, len(self._player.recording)
        if player.moving != self._moving:
            self._moving = player.moving
            if player.moving:
                self._play.set_icon("pause", _("Pause the panel (Space)"))
            else:
                self._play.set_icon("play", _("Replay (Space)"))
        self._speed.setText(f"{player.speed:g}×")
        self._speed.setVisible(player.mode is Mode.REPLAYING)
        self._follow.setText(_("Go live") if player.recording.live else _("Summary"))
        self._follow.setVisible(player.mode is not Mode.FOLLOWING)
        if player.at_summary:
            title = _("Summary")
        elif player.place < 0:
            title = _("Starting")
        elif player.moving:
            title = _("Round {number:,} of {rounds:,}, slowed down")
        else:
            title = _("Round {number:,} of {rounds:,}")
        self.title.setText(title.format(number=player.place + 1, rounds=rounds))
