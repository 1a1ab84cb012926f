"""The dialogs that only show something: About, a long report, and the doctor's."""

from PySide6.QtCore import QSize, Qt, qVersion
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QLabel, QPlainTextEdit, QWidget

from app import __version__, wording
from app.bench import doctor
from app.engine import events
from app.engine.jobs import Task
from app.i18n import _
from app.ui import icons
from app.ui.bridge import Bridge
from app.ui.controls import STRETCH, Label, button, column, row, styled
from app.ui.state.model import ModelControl
from app.ui.state.notices import progress
from app.ui.theme import Themes, mono_font


class AboutDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(_("About KFlash Chat"))
        logo = QLabel()
        logo.setPixmap(icons.app_icon().pixmap(QSize(96, 96), self.devicePixelRatioF()))
        licences = _(
            "Free software under the MIT licence. Built with MLX (MIT), and with "
            "Qt {version} and PySide6, which are used under the GNU LGPL version 3."
        ).format(version=qVersion())
        labels = (
            logo,
            Label("KFlash Chat", "title"),
            Label(_("Version {version}").format(version=__version__), "muted"),
            Label(_("Chat with a local model, faster through tree speculation."), wrap=True),
            Label(licences, "caption", wrap=True),
        )
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.setLayout(column(*labels, spacing=10, margins=(32, 24, 32, 28)))
        self.setFixedSize(420, self.heightForWidth(420))


class ReportDialog(QDialog):
    """Text to read or copy. Copy is disabled until `show_report`."""

    def __init__(self, title: str, note: str, themes: Themes, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.resize(860, 640)
        self._report = styled(QPlainTextEdit(readOnly=True, tabChangesFocus=True), "field")
        self._report.setAccessibleName(_("Report"))
        self._report.setFont(mono_font(themes.current.small_font_size))
        self._copy = button(_("Copy"), self._copy_report, "primary")
        self._copy.setEnabled(False)
        buttons = row(Label(note, "caption"), STRETCH, button(_("Close"), self.reject), self._copy)
        self.setLayout(column(Label(title, "title"), self._report, buttons, spacing=12, margins=20))

    def show_report(self, text: str) -> None:
        self._report.setPlainText(text)
        self._copy.setEnabled(True)

    def _copy_report(self) -> None:
        QGuiApplication.clipboard().setText(self._report.toPlainText())


class DoctorDialog(ReportDialog):
    def __init__(
        self, themes: Themes, bridge: Bridge, model: ModelControl, parent: QWidget
    ) -> None:
        super().__init__(
            _("Doctor report"),
            _("It holds no text from your chats, and is always in English."),
            themes,
            parent,
        )
        self._worker = bridge.worker
        self._job: int | None = None
        self._report.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.finished.connect(self._stop)
        if model.state == "none":
            self.show_report(doctor.without_model(_("No model is loaded.")).as_text())
        else:
            self._report.setPlaceholderText(_("Waiting for the model to be free…"))
            self._job = bridge.submit(Task(doctor.examine), self._hear)

    def _hear(self, event: events.Event) -> None:
        if self._job is None:
            return
        if isinstance(event, events.Progress):
            self._report.setPlaceholderText(progress(wording.stage(event.stage), None))
        elif isinstance(event, events.Done) and isinstance(event.result, doctor.Diagnosis):
            self.show_report(event.result.as_text())
        elif isinstance(event, events.Failed):
            self.show_report(doctor.without_model(event.message).as_text())

    def _stop(self) -> None:
        if self._job is not None:
            self._worker.cancel(self._job)
            self._job = None
