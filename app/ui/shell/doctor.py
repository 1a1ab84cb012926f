"""The doctor's report, to be pasted into a bug report."""

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from app import wording
from app.bench import doctor
from app.engine import events
from app.engine.jobs import Task
from app.ui.controls import STRETCH, Label, button, column, row, styled
from app.ui.state.session import Session
from app.ui.theme import mono_font


class DoctorDialog(QDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Doctor report")
        self.resize(860, 640)
        self._worker = session.bridge.worker
        self._job: int | None = None
        self._report = styled(QPlainTextEdit(readOnly=True, tabChangesFocus=True), "field")
        self._report.setAccessibleName("Report")
        self._report.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self._report.setFont(mono_font(session.themes.current.small_font_size))
        self._copy = button("Copy", self._copy_report, "primary")
        self._copy.setEnabled(False)
        note = Label("It holds no text from your chats.", "caption")
        buttons = row(note, STRETCH, button("Close", self.reject), self._copy)
        title = Label("Doctor report", "title")
        self.setLayout(column(title, self._report, buttons, spacing=12, margins=20))
        self.finished.connect(self._stop)
        if session.model.state == "none":
            self._show(doctor.without_model("No model is loaded."))
        else:
            self._report.setPlaceholderText("Waiting for the model to be free…")
            self._job = session.bridge.submit(Task(doctor.examine), self._hear)

    def _hear(self, event: events.Event) -> None:
        if self._job is None:
            return
        if isinstance(event, events.Progress):
            self._report.setPlaceholderText(f"{wording.stage(event.stage)}…")
        elif isinstance(event, events.Done) and isinstance(event.result, doctor.Diagnosis):
            self._show(event.result)
        elif isinstance(event, events.Failed):
            self._show(doctor.without_model(event.message))

    def _show(self, diagnosis: doctor.Diagnosis) -> None:
        self._report.setPlainText(diagnosis.as_text())
        self._copy.setEnabled(True)

    def _copy_report(self) -> None:
        QGuiApplication.clipboard().setText(self._report.toPlainText())

    def _stop(self) -> None:
        if self._job is not None:
            self._worker.cancel(self._job)
            self._job = None
