"""The KFlash panel: engine events in, the user's wishes out as signals."""

from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from threading import Thread
from time import perf_counter
from typing import TYPE_CHECKING

from PySide6 import QtCore, QtGui, QtWidgets
from PySide6.QtCore import QBuffer, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QKeyEvent, QShowEvent
from PySide6.QtWidgets import QFileDialog, QMenu, QMessageBox, QToolButton, QWidget

from app import paths, wording
from app.chats.recording import Recording
from app.engine.events import Acceptance, Calibrated, Event, FinalEvent, Loaded, Started, Unloaded
from app.i18n import _
from app.settings import Settings
from app.stored import write_atomically
from app.ui.background import delayed
from app.ui.controls import STRETCH, IconButton, Label, Switch, column, row, styled
from app.ui.panel.drawing import Scroller
from app.ui.panel.introduction import Introduction
from app.ui.panel.player import STEP_MS, Player
from app.ui.theme import Themes

if TYPE_CHECKING:
    from app.ui.panel.reply_view import ReplyView

SAMPLE = "sample-reply.kfr"
REFRESH_MS = STEP_MS[0]  # the totals keep the steps' beat; painting takes its time from decoding
TURN_MS = 8
_SLICE_SECONDS = 0.008

_SKIP_KEYS = {
    Qt.Key.Key_Left: -1,
    Qt.Key.Key_Right: 1,
    Qt.Key.Key_PageUp: -10,
    Qt.Key.Key_PageDown: 10,
}


class InTurns(QTimer):
    """Runs a generator a step at a time, and lets the window paint and answer in between."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, interval=TURN_MS)
        self._steps: Iterator[None] = iter(())
        self.timeout.connect(self._step)

    def run(self, steps: Iterator[None]) -> None:
        self._steps = steps
        self.start()

    def _step(self) -> None:
        try:
            next(self._steps)
        except StopIteration:
            self.stop()


class KFlashPanel(QWidget):
    kflash_toggled = Signal(bool)
    tint_toggled = Signal(bool)
    motion_toggled = Signal(bool)  # True for reduced motion
    reset_requested = Signal()
    compare_requested = Signal()

    def __init__(self, themes: Themes, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._themes = themes
        self._refusal = ""
        self._learned: tuple[Acceptance, ...] = ()
        self._sample: Recording | None = None
        self.view: ReplyView | None = None  # until pyqtgraph has been imported
        self.player = Player(self)
        self.player.moved.connect(self._refresh_soon)
        self._timer = delayed(self, REFRESH_MS, self._start_refreshing)
        self._loading = self._load_view()
        self._loader, self._refresher = InTurns(self), InTurns(self)
        self._make_widgets()

    def handle(self, event: Event) -> None:
        """Any event of any job. A reply's own events reach the panel through its recording."""
        if isinstance(event, Calibrated):
            self._learned = event.acceptance
        elif isinstance(event, Loaded):
            refusal = event.model.tree_refusal
            self._refusal = wording.problem(refusal) if refusal else ""
        elif isinstance(event, Unloaded):
            self._refusal, self._learned = "", ()
        if isinstance(event, Started | FinalEvent):
            self._refresh_soon()
        elif not self._timer.isActive() and self.isVisible():
            self._timer.start(REFRESH_MS)

    def show_reply(self, recording: Recording | None) -> None:
        if recording is None and self.player.recording is self._sample and self.player.moving:
            return  # an empty chat does not interrupt the sample
        if recording is not self.player.recording:
            self.player.load(Recording() if recording is None else recording)
            if recording is not None and not len(recording):
                self._timer.start(REFRESH_MS)  # about to start: do not flash the introduction

    def show_character(self, offset: int) -> None:
        self._about.setChecked(False)
        self.player.seek(self.player.recording.round_at(offset))

    def show_settings(self, settings: Settings) -> None:
        self._switch.setChecked(settings.speculation.enabled)
        self._tint.setChecked(settings.tint_drafted)
        self._motion.setChecked(settings.reduce_motion)
        self.player.reduced_motion = settings.reduce_motion
        self._refresh_soon()

    def play_sample(self) -> None:
        self._about.setChecked(False)
        self._sample = Recording.unpack(paths.asset(SAMPLE).read_bytes())
        self.player.load(self._sample)
        self.player.replay()

    def add_header_button(self, button: QWidget) -> None:
        self._header.addWidget(button)

    def refresh(self) -> None:
        """At once. A live reply is refreshed in turns instead."""
        for _step in self._refreshing():
            pass

    def _start_refreshing(self) -> None:
        if self._refresher.isActive():  # starting over could keep the last parts waiting for ever
            self._timer.start(TURN_MS)
        else:
            self._refresher.run(self._refreshing())

    def _refreshing(self) -> Iterator[None]:
        if not self.isVisible():
            return
        self.player.catch_up()
        self._timer.stop()
        recording = self.player.recording
        has_reply = len(recording) > 0 or recording.live
        introducing = self._about.isChecked() or not has_reply
        self._export.setEnabled(len(recording) > 0)
        self._about.setVisible(has_reply)
        self._sample_note.setVisible(recording is self._sample and not introducing)
        if self.view is not None and introducing:
            self.view.hide()
        self._introduction.setVisible(introducing)
        if introducing:
            self._introduction.show_status(self._status(has_reply), has_reply)
            self.setAccessibleDescription(self._status(has_reply))
        elif self.view is not None:
            if self.view.isHidden():
                self.view.show()
                yield
            yield from self.view.refresh(self._learned)
            self.setAccessibleDescription(self.view.describe())

    def showEvent(self, event: QShowEvent) -> None:
        self.player.set_running(True)
        if self.view is None:
            self._loader.run(self._loading)
        self.refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self.player.set_running(False)
        for timer in self._loader, self._refresher, self._timer:
            timer.stop()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _SKIP_KEYS:
            self.player.skip(_SKIP_KEYS[key])
        elif key == Qt.Key.Key_Home:
            self.player.seek(0)
        elif key == Qt.Key.Key_End:
            self.player.follow()
        elif key == Qt.Key.Key_Space:
            self.player.toggle()
        else:
            event.ignore()

    def _status(self, has_reply: bool) -> str:
        if self._refusal:
            return self._refusal
        if not self._switch.isChecked():
            return _("KFlash is off, so the model writes one token a pass.")
        return "" if has_reply else _("Send a message to watch it here.")

    def _refresh_soon(self) -> None:
        self._timer.start(0)  # several changes in one turn of the event loop draw once

    def _load_view(self) -> Iterator[None]:
        yield from _import_plots()
        from app.ui.panel.reply_view import ReplyView

        view = ReplyView(self._themes, self.player)
        view.hide()
        view.resize(self._introduction.size())
        self._pages.addWidget(view, 1)
        yield from view.build()
        self.view = view
        self._refresh_soon()

    def _make_widgets(self) -> None:
        styled(self, "side")
        self.setAccessibleName(_("KFlash panel"))
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setMinimumSize(360, 300)
        header = self._make_header()
        self._introduction = Introduction(self._themes, self.play_sample, self._about.click)
        self._pages = column(self._introduction, spacing=0)
        pages = QWidget()
        pages.setLayout(self._pages)
        body = Scroller(pages)  # scrolls only where the panel is too short for its parts
        body.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setLayout(column(header, body, spacing=0))

    def _make_header(self) -> QWidget:
        themes = self._themes
        self._switch = Switch(themes, "KFlash", checked=True)
        self._switch.setToolTip(_("Takes effect at the next round, even in the middle of a reply"))
        self._switch.clicked.connect(self.kflash_toggled)
        self._about = IconButton(themes, "info", _("How KFlash works"))
        self._about.setCheckable(True)
        self._about.toggled.connect(self._refresh_soon)
        compare = IconButton(themes, "chart", _("Compare on and off"))
        compare.clicked.connect(self.compare_requested)
        menu = QMenu(self)
        self._tint = menu.addAction(_("Tint drafted text"))
        self._motion = menu.addAction(_("Reduce motion"))
        for option, signal in (self._tint, self.tint_toggled), (self._motion, self.motion_toggled):
            option.setCheckable(True)
            option.triggered.connect(signal)
        menu.addSeparator()
        self._export = menu.addAction(_("Export rounds as JSON Lines…"), self._export_rounds)
        menu.addAction(_("Save the view as PNG…"), self._export_image)
        menu.addSeparator()
        menu.addAction(_("Reset what was learned"), self.reset_requested.emit)
        more = IconButton(themes, "more", _("More about KFlash"))
        more.setMenu(menu)
        more.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self._sample_note = Label(_("Recording"), "badge")
        self._sample_note.setToolTip(_("A real reply by SmolLM2 1.7B, replayed slowly"))
        self._sample_note.setFixedHeight(20)
        left = Label("KFlash", "title"), 6, self._switch, self._sample_note
        self._header = row(
            *left, STRETCH, self._about, compare, more, spacing=2, margins=(16, 0, 10, 0)
        )
        header = QWidget()
        header.setLayout(self._header)
        header.setFixedHeight(themes.current.header_height)
        return header

    def _export_rounds(self) -> None:
        lines = self.player.recording.json_lines()

        def content() -> bytes:
            return "".join(lines).encode(errors="backslashreplace")

        self._save(_("Export rounds"), "kflash-rounds.jsonl", _("JSON Lines (*.jsonl)"), content)

    def _export_image(self) -> None:
        picture = QBuffer()
        self.grab().save(picture, "PNG")  # now, before a live reply moves on
        content = bytes(picture.data().data())
        self._save(_("Save the view"), "kflash-panel.png", _("PNG image (*.png)"), lambda: content)

    def _save(self, title: str, name: str, kinds: str, content: Callable[[], bytes]) -> None:
        chosen = QFileDialog.getSaveFileName(self, title, str(Path.home() / name), kinds)[0]
        if not chosen:
            return
        try:
            write_atomically(Path(chosen), content())
        except OSError as error:
            text = _("Could not save {path}: {cause}. Choose another folder.")
            text = text.format(path=chosen, cause=error.strerror)
            box = QMessageBox(QMessageBox.Icon.Warning, title, text, parent=self)
            box.setTextFormat(Qt.TextFormat.PlainText)
            box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            box.open()


def _import_plots() -> Iterator[None]:
    """Imports pyqtgraph without holding up the window. Each step takes a few milliseconds.

    pyqtgraph touches every Qt class, and PySide builds a class when it is first touched. That is
    done here, on the UI thread, so that the UI never meets a class that is half built.
    """
    began = perf_counter()
    for module in QtCore, QtGui, QtWidgets:
        for name in dir(module):
            getattr(module, name)
            if perf_counter() - began > _SLICE_SECONDS:
                yield
                began = perf_counter()
    importer = Thread(target=import_module, args=["app.ui.panel.reply_view"], name="plots")
    importer.start()
    while importer.is_alive():
        yield
