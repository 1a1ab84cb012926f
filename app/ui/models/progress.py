"""How one download stands: a bar with Cancel while it runs, and why it failed if it did."""

from PySide6.QtWidgets import QProgressBar, QWidget

from app.ui.controls import ElidedLabel, Label, button, column, row
from app.ui.models.downloads import Downloads

STEPS = 1000


class DownloadProgress(QWidget):
    """Hidden when there is nothing to tell."""

    def __init__(self, downloads: Downloads, repo_id: str, name: str) -> None:
        super().__init__()
        self._downloads, self._repo_id = downloads, repo_id
        self._bar = QProgressBar()
        self._bar.setAccessibleName(f"Download of {name}")
        self._bar.setRange(0, STEPS)
        self._figures = ElidedLabel(kind="caption")
        self._cancel = button("Cancel", self._stop)
        self._cancel.setAccessibleName(f"Cancel the download of {name}")
        self._error = Label(kind="danger", wrap=True)
        self._running = QWidget()
        self._running.setLayout(
            row(column(3, self._bar, self._figures, spacing=6), self._cancel, spacing=14)
        )
        self.setLayout(column(self._running, self._error))
        self.setFocusProxy(self._cancel)
        self.hide()
        downloads.progressed.connect(self.refresh)

    @property
    def running(self) -> bool:
        """Also just after the end, until the disk has been read again."""
        record = self._downloads.by_id.get(self._repo_id)
        return record is not None and record.state != "failed"

    def refresh(self) -> None:
        record = self._downloads.by_id.get(self._repo_id)
        if record:
            self._bar.setValue(STEPS * record.done // max(record.total, 1))
            self._figures.setText(record.describe())
            self._error.setText(record.error)
            self._error.setVisible(bool(record.error))
            self._running.setVisible(self.running)
        self.setVisible(record is not None)

    def _stop(self) -> None:
        self._downloads.cancel(self._repo_id)
