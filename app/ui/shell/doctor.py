"""The doctor's report, to be pasted into a bug report."""

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from app import wording
from app.bench import doctor
from app.engine import events
from app.engine.jobs import Task
from app.i18n import _
from app.ui.bridge import Bridge
from app.ui.shell.dialogs import ReportDialog
from app.ui.state.model import ModelControl
from app.ui.state.notices import progress
from app.ui.theme import Themes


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
