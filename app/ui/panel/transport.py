"""The buttons that pause, step and replay a reply's rounds."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QToolButton, QWidget

from app.ui.controls import ElidedLabel, IconButton, row
from app.ui.panel import words
from app.ui.panel.player import Mode, Player
from app.ui.theme import Themes


class Transport(QWidget):
    def __init__(self, themes: Themes, player: Player) -> None:
        super().__init__()
        self._player = player
        self._moving = False
        back = IconButton(themes, "step-back", "Previous round (←)", size=16)
        self._play = IconButton(themes, "play", "Replay slowly (Space)", size=16, colour="text")
        forward = IconButton(themes, "step-forward", "Next round (→)", size=16)
        back.clicked.connect(lambda: player.step(-1))
        forward.clicked.connect(lambda: player.step(1))
        self._play.clicked.connect(player.toggle)
        for stepper in back, forward:
            stepper.setAutoRepeat(True)
        self._speed = _text_button("Replay speed, in rounds a second")
        self._speed.clicked.connect(player.next_speed)
        self._live = _text_button("Follow the reply again (End)")
        self._live.setText("Go live")
        self._live.clicked.connect(player.follow)
        self.position = ElidedLabel(kind="caption")
        self.position.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.position.setFixedHeight(28)
        line = row(back, self._play, forward, self._speed, self._live, self.position, spacing=2)
        line.setStretchFactor(self.position, 1)
        self.setLayout(line)

    def refresh(self) -> None:
        player, recording = self._player, self._player.recording
        if player.moving != self._moving:
            self._moving = player.moving
            if player.moving:
                self._play.set_icon("pause", "Pause the panel (Space)")
            else:
                self._play.set_icon("play", "Replay slowly (Space)")
        self._speed.setText(f"{player.speed:g}/s")
        self._live.setVisible(recording.live and player.mode is not Mode.FOLLOWING)
        tokens = words.counted(sum(recording.figures.tokens), "token")
        self.position.setText(f"Round {player.place + 1:,} of {len(recording):,} · {tokens}")


def _text_button(name: str) -> QToolButton:
    button = QToolButton()
    button.setToolTip(name)
    button.setAccessibleName(name)
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    return button
