"""The KFlash panel: engine events in, the user's wishes out as signals."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QKeyEvent, QShowEvent
from PySide6.QtWidgets import QLayout, QSizePolicy, QWidget

from app import paths, wording
from app.chats.recording import Recording
from app.engine.events import Acceptance, Calibrated, Event, Loaded, Round, Unloaded
from app.ui.controls import ElidedLabel, Label, column, row, styled
from app.ui.panel import exports, words
from app.ui.panel.figures import Figures
from app.ui.panel.header import Header
from app.ui.panel.pages import IdlePage, MessagePage
from app.ui.panel.player import Mode, Player
from app.ui.panel.transport import Transport
from app.ui.theme import Themes

if TYPE_CHECKING:
    from app.ui.panel.round_view import RoundView
    from app.ui.panel.strip import Strip

SAMPLE = "sample-reply.kfr"
SAMPLE_NOTE = "A real reply by SmolLM2 1.7B, replayed slowly"
REPAINT_MS = 250  # painting takes its time from decoding, which runs on the same cores
_REPAINT_BESIDE_GPU_MS = 80
_BUILD_DELAY_MS = 400  # after the first paint, while the model loads

_STEP_KEYS = {
    Qt.Key.Key_Left: -1,
    Qt.Key.Key_Right: 1,
    Qt.Key.Key_PageUp: -10,
    Qt.Key.Key_PageDown: 10,
}


class KFlashPanel(QWidget):
    kflash_toggled = Signal(bool)
    tint_toggled = Signal(bool)
    reset_requested = Signal()
    compare_requested = Signal()

    def __init__(self, themes: Themes, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._themes = themes
        self._on = True
        self._refusal: str | None = None
        self._learned: tuple[Acceptance, ...] = ()
        self._nothing = Recording()
        self._sample: Recording | None = None
        self._drawn: object = None
        self._plots: tuple[RoundView, Strip] | None = None
        self._plots_theme = themes.current
        self.player = Player(self)
        self.player.load(self._nothing)
        self._repaint_ms = REPAINT_MS
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.refresh)
        self._builder = QTimer(self, singleShot=True, interval=_BUILD_DELAY_MS)
        self._builder.timeout.connect(self._build_plots)
        self._make_widgets()
        self.player.moved.connect(self._refresh_now)
        themes.changed.connect(self._restyle)

    def handle(self, event: Event) -> None:
        """Any event of any job. A reply's own events reach the panel through its recording."""
        if isinstance(event, Calibrated):
            self._learned = event.acceptance
        elif isinstance(event, Loaded):
            refusal = event.model.tree_refusal
            self._refusal = wording.problem(refusal) if refusal else None
            on_gpu = event.model.kernels == "metal"
            self._repaint_ms = _REPAINT_BESIDE_GPU_MS if on_gpu else REPAINT_MS
        elif isinstance(event, Unloaded):
            self._refusal, self._learned = None, ()
        if not self._timer.isActive() and self.isVisible():
            self._timer.start(self._repaint_ms)

    def show_reply(self, recording: Recording | None) -> None:
        if recording is None and self.player.recording is self._sample and self.player.moving:
            return  # an empty chat does not interrupt the sample
        recording = self._nothing if recording is None else recording
        if recording is not self.player.recording:
            self.player.load(recording)

    def show_character(self, offset: int) -> None:
        self.player.seek(self.player.recording.round_at(offset))

    def play_sample(self) -> None:
        self._sample = Recording.unpack(paths.asset(SAMPLE).read_bytes())
        self.player.load(self._sample)
        self.player.replay()

    def set_kflash(self, on: bool) -> None:
        self._on = on
        self._header.switch.setChecked(on)
        self._refresh_now()

    def set_tint(self, on: bool) -> None:
        self._header.tint.setChecked(on)

    def add_header_button(self, button: QWidget) -> None:
        self._header.add_button(button)

    def export_rounds(self) -> None:
        if len(self.player.recording):
            exports.export_rounds(self, self.player.recording)

    def export_image(self) -> None:
        exports.export_image(self)

    def refresh(self) -> None:
        """Draw the player's round, unless nothing that shows has changed."""
        player, recording = self.player, self.player.recording
        state = (
            *(recording, len(recording), recording.live, recording.prefill),
            *(player.place, player.mode, player.speed, self._on, self._refusal, self._learned),
        )
        if not self.isVisible() or state == self._drawn:
            return
        self._drawn, player.shown = state, player.place
        reading = recording.prefill is not None and player.mode is Mode.FOLLOWING
        round_ = recording[player.place] if len(recording) and not reading else None
        page = self._choose_page(round_)
        round_view, strip = self._plots or (None, None)
        for each in self._idle, self._message, round_view:
            if each is not None:
                each.setVisible(each is page)
        for part in self._figures, strip, self._transport:
            if part is not None:
                part.setVisible(round_ is not None)
        self._header.export_rounds.setEnabled(len(recording) > 0)
        self._sample_note.setVisible(recording is self._sample)
        summary = self._message.summary if page is self._message else "No reply yet."
        if round_ is not None:
            summary = self._draw_round(round_, page is round_view) or summary
        self.setAccessibleDescription(summary)

    def showEvent(self, event: QShowEvent) -> None:
        self.player.set_running(True)
        self._builder.start()
        self.refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self.player.set_running(False)
        self._builder.stop()
        self._timer.stop()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _STEP_KEYS:
            self.player.step(_STEP_KEYS[key])
        elif key == Qt.Key.Key_Home:
            self.player.seek(0)
        elif key == Qt.Key.Key_End:
            self.player.follow()
        elif key == Qt.Key.Key_Space:
            self.player.toggle()
        else:
            event.ignore()

    def _choose_page(self, round_: Round | None) -> QWidget:
        recording = self.player.recording
        if round_ is not None:
            round_view, _ = self._build_plots()
            if round_.rule == "off":
                self._message.show_off(still_off=not self._on)
            elif round_.rule == "unsupported":
                self._message.show_unsupported(self._refusal or wording.reason(round_))
            elif not round_.nodes:
                self._message.show_dropped(round_.text)
            else:
                return round_view
        elif recording.prefill is not None:
            self._message.show_prefill(recording.prefill, recording.reused_tokens)
        elif self._refusal:
            self._message.show_unsupported(self._refusal)
        elif not self._on:
            self._message.show_off(still_off=True)
        else:
            return self._idle
        return self._message

    def _draw_round(self, round_: Round, with_tree: bool) -> str:
        """Returns the round's summary, if it has a tree."""
        recording, place = self.player.recording, self.player.place
        round_view, strip = self._build_plots()
        self._figures.show_round(recording, place)
        self._transport.refresh()
        strip.show_rounds(recording.figures, place)
        if not with_tree:
            return ""
        round_view.show_round(recording, place, self._learned)
        position = self._transport.position.text()
        return f"{position}. {words.story(round_)} {wording.reason(round_)} {self._figures.summary}"

    def _refresh_now(self) -> None:
        self._timer.start(0)  # several changes in one turn of the event loop draw once

    def _redraw(self) -> None:
        self._drawn = None
        self.refresh()

    def _build_plots(self) -> "tuple[RoundView, Strip]":
        if self._plots is None:
            from app.ui.panel.round_view import RoundView
            from app.ui.panel.strip import Strip

            theme = self._plots_theme = self._themes.current
            round_view = RoundView(theme, self.reset_requested.emit, self._redraw)
            strip = Strip(theme)
            round_view.tree.handled.connect(self.player.pause)
            strip.scrubbed.connect(self.player.seek)
            strip.explained.connect(round_view.reason.note)
            at = self._column.indexOf(self._transport)
            for widget, stretch in (strip, 0), (round_view, 1):
                widget.hide()
                self._column.insertWidget(at, widget, stretch)
            self._plots = round_view, strip
        return self._plots

    def _restyle(self) -> None:
        """Plots take their colours when they are built, so a new theme builds them again."""
        if self._plots is None or self._plots_theme is self._themes.current:
            return
        old, self._plots = self._plots, None
        for widget in old:
            widget.hide()
            widget.deleteLater()
        self._build_plots()[0].tabs.setCurrentIndex(old[0].tabs.currentIndex())
        self._redraw()

    def _make_widgets(self) -> None:
        styled(self, "side")
        self.setAccessibleName("KFlash panel")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setMinimumSize(340, 480)
        self._sample_note = QWidget()
        note = Label("Recording", "badge"), ElidedLabel(SAMPLE_NOTE, "caption")
        note[1].setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self._sample_note.setLayout(row(*note))
        self._figures = Figures()
        self._header = self._make_header()
        self._idle = IdlePage(self._themes, self.play_sample)
        self._message = MessagePage(self._themes, lambda: self.kflash_toggled.emit(True))
        for page in self._idle, self._message:
            page.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._transport = Transport(self._themes, self.player)
        parts = self._sample_note, self._figures, self._idle, self._message, self._transport
        self._column = column(*parts, spacing=8, margins=(16, 0, 16, 8))
        whole = column(self._header, self._column, spacing=0)
        whole.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)  # the same on every page
        self.setLayout(whole)

    def _make_header(self) -> Header:
        header = Header(self._themes)
        header.switch.clicked.connect(self.kflash_toggled)
        header.compare.clicked.connect(self.compare_requested)
        header.tint.triggered.connect(self.tint_toggled)
        header.export_rounds.triggered.connect(self.export_rounds)
        header.export_image.triggered.connect(self.export_image)
        header.reset.triggered.connect(self.reset_requested)
        return header
