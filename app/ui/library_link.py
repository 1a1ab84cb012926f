"""Opens the model library, and gives news of its downloads while it is out of sight."""

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QDialog, QWidget

from app.ui.control.model import short_name
from app.ui.control.notices import Note, Offer
from app.ui.control.session import Session
from app.ui.controls import bring_forward

TOPIC = "download"


class LibraryLink(QObject):
    def __init__(self, session: Session, window: QWidget, welcome: QWidget) -> None:
        super().__init__(window)
        self._session, self._window, self._welcome = session, window, welcome
        self._dialog: QDialog | None = None
        session.model.download_wanted.connect(self._download)
        session.library.download_finished.connect(self._announce)
        session.library.download_failed.connect(self._report)
        session.library.use_requested.connect(self._drop_news)

    def show(self) -> None:
        if self._dialog is None:
            from app.ui.models.dialog import LibraryDialog

            self._dialog = LibraryDialog(self._session.library, self._session.themes, self._window)
        bring_forward(self._dialog)

    @property
    def _in_sight(self) -> bool:
        return self._welcome.isVisible() or bool(self._dialog and self._dialog.isVisible())

    def _download(self, repo_id: str, use: bool) -> None:
        self.show()
        self._session.library.download(repo_id, use=use)

    def _announce(self, repo_id: str) -> None:
        model = self._session.model
        missing = model.found and model.found.missing_drafter
        if missing and missing.id == repo_id:
            model.offer_reload("The drafter is downloaded.")
        elif not self._in_sight:
            offer = Offer("Open the library", self.show)
            text = f"{short_name(repo_id)} is downloaded."
            self._session.notices.post(Note(text, "info", offer, TOPIC))

    def _report(self, problem: str) -> None:
        if not self._in_sight:
            offer = Offer("Open the library", self.show)
            self._session.notices.post(Note(problem, "error", offer, TOPIC))

    def _drop_news(self) -> None:
        self._session.notices.dismiss(TOPIC)
