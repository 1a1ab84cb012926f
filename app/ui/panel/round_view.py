"""The card that tells one round: its three steps, the words that it added, and its tree."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPaintEvent, QResizeEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QProgressBar,
    QSizePolicy,
    QToolButton,
    QWidget,
)

from app.engine.events import Round
from app.i18n import _, ngettext
from app.ui.controls import STRETCH, column, row, styled
from app.ui.panel import words
from app.ui.panel.drawing import (
    RIGHT,
    STRONG,
    Caption,
    Drawn,
    Scroller,
    Sketch,
    elided,
    pen,
    width_of,
)
from app.ui.panel.player import Mode, Player, Step
from app.ui.panel.tree_view import LANE, TreeView
from app.ui.theme import Theme, Themes

_CONTEXT_CHARS = 80


class StepButton(QAbstractButton):
    """One of a round's steps, with what it did once it has been reached."""

    def __init__(self, themes: Themes, step: Step) -> None:
        super().__init__()
        self._themes, self._step = themes, step
        self._result = self._time = ""
        self.setText(words.step_name(step))
        self.setCheckable(True)
        self.setFixedHeight(42)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_round(self, round_: Round | None, step: Step) -> None:
        self._result = self._time = ""
        if round_ is not None and step >= self._step:
            self._result = words.step_result(round_, self._step)
            if self._step is not Step.KEEP:
                self._time = words.milliseconds((round_.draft_ms, round_.verify_ms)[self._step])
        self.setChecked(round_ is not None and step is self._step)
        self.setAccessibleDescription(self._result)
        self.update()

    def nextCheckState(self) -> None:
        """The player decides which step is on show."""

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, sketch, room = self._themes.current, Sketch(), self.width() - 16
        fill, outline = theme.bubble, None
        if self.isChecked():
            fill, outline = theme.accent_soft, pen(theme.accent)
        if self.hasFocus():
            outline = pen(theme.text)
        sketch.box(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), fill, outline, 8)
        name = f"{self._step + 1}  {self.text()}"
        ink = theme.accent if self.isChecked() else theme.muted
        taken = sketch.text(name, 8, 13, ink, STRONG, room=room).width()
        if taken + 6 + width_of(self._time) <= room:
            sketch.text(self._time, self.width() - 8, 13, theme.muted, align=RIGHT)
        sketch.text(self._result, 8, 29, theme.text, room=room)
        sketch.paint(self)


class WrittenLine(Drawn):
    """The end of the reply so far, and then what the round added to it."""

    def __init__(self, themes: Themes) -> None:
        super().__init__(themes, _("The reply so far"))
        self._parts = "", "", ""  # what came before, the accepted guesses, the model's own token
        self.setFixedHeight(22)

    def show_parts(self, before: str, kept: str, own: str) -> None:
        self._parts = words.one_line(before), words.one_line(kept), words.one_line(own)
        self.setAccessibleDescription("".join(self._parts))
        self.redraw()

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        (before, kept, own), y = (part.strip() for part in self._parts), self.height() / 2
        shown = elided(before, 0.45 * self.width(), left=True)
        if shown != before and " " in shown:
            shown = "…" + shown.partition(" ")[2]
        x = sketch.text(shown, 0, y, theme.text).right() + 4
        own = elided(own, 0.2 * self.width())
        kept = elided(kept, self.width() - x - width_of(own) - 20)
        for text, fill, ink in (
            (kept, theme.accent, theme.on_accent),
            (own, theme.accent_soft, theme.text),
        ):
            if text:
                box = sketch.text(text, x + 4, y, ink).adjusted(-4, -3, 4, 3)
                sketch.box(box, fill, radius=5)
                x = box.right() + 2


class RoundView(QWidget):
    def __init__(self, themes: Themes, player: Player) -> None:
        super().__init__()
        styled(self, "card")
        self._player = player
        self._drawn: object = None
        self._steps = [StepButton(themes, step) for step in Step]
        for step, button in zip(Step, self._steps, strict=True):
            button.clicked.connect(lambda _checked=False, step=step: player.pause(step))
        self._written = WrittenLine(themes)
        self.tree = TreeView(themes)
        self.tree.handled.connect(player.pause)
        self._scroller = Scroller(self.tree)
        self._scroller.setMinimumHeight(3 * LANE - 2)
        self._scroller.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._story = Caption(themes, _("What happens in this step"), "muted")
        self._progress = QProgressBar()
        self._progress.setAccessibleName(_("Prompt read so far"))
        self._progress.hide()
        self._unfold = styled(QToolButton(), "small")
        self._unfold.setCheckable(True)
        self._unfold.setAccessibleName(_("Show every guess"))
        self._unfold.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._unfold.setFixedHeight(20)
        self._unfold.clicked.connect(lambda: player.pause(player.step))
        self._lay_out()

    def refresh(self) -> None:
        player, recording = self._player, self._player.recording
        if player.mode is not Mode.PAUSED:
            self._unfold.setChecked(False)
        prefill = recording.prefill if player.mode is Mode.FOLLOWING else None
        self._written.setVisible(prefill is None)
        self._progress.setVisible(prefill is not None)
        self._column.activate()  # those two change the tree's room
        whole, room = self._unfold.isChecked(), self._scroller.size()
        state = recording, player.place, player.step, prefill, whole, room
        if state == self._drawn:
            return
        self._drawn = state
        round_ = recording[player.place] if player.place >= 0 and not prefill else None
        for button in self._steps:
            button.show_round(round_, player.step)
        self.tree.show_round(round_, player.step, whole, room)
        self._unfold.setVisible(whole or self.tree.folded > 0)
        folded = ngettext("Show {count} more guess", "Show {count} more guesses", self.tree.folded)
        self._unfold.setText(_("Show fewer") if whole else folded.format(count=self.tree.folded))
        if round_ is not None:
            text = round_.text if player.step is Step.KEEP else ""
            kept, own = text[: round_.drafted_chars], text[round_.drafted_chars :]
            self._written.show_parts(
                recording.text_before(player.place, _CONTEXT_CHARS) or "…", kept, own
            )
            self._story.say(words.step_story(round_, player.step))
        else:
            self._written.show_parts("", "", "")
            self._story.say(self.reading())
        if prefill is not None:
            self._progress.setRange(0, max(1, recording.reused_tokens + prefill.total))
            self._progress.setValue(recording.reused_tokens + prefill.done)

    def reading(self) -> str:
        """How far the prompt has been read, while it is being read."""
        recording = self._player.recording
        if (prefill := recording.prefill) is None:
            return ""
        text = _("Reading the prompt: {done:,} of {total:,} tokens.")
        reused = recording.reused_tokens
        return text.format(done=reused + prefill.done, total=reused + prefill.total)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh()

    def _lay_out(self) -> None:
        keep_its_room = self._unfold.sizePolicy()
        keep_its_room.setRetainSizeWhenHidden(True)
        self._unfold.setSizePolicy(keep_its_room)
        parts = self._story, 6, self._written, self._progress, self._scroller
        below = column(*parts, row(STRETCH, self._unfold), spacing=0, margins=(6, 0, 0, 0))
        below.setStretchFactor(self._scroller, 1)
        self._column = column(row(*self._steps, spacing=4), below, spacing=5, margins=(6, 6, 6, 4))
        self.setLayout(self._column)
