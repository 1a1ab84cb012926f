"""Opens the model library, and gives news of its downloads while it is out of sight."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from app.errors import UserError
from app.i18n import _
from app.ui.controls import bring_forward
from app.ui.state.model import short_name
from app.ui.state.notices import Level, Note, Offer
from app.ui.state.session import Session

if TYPE_CHECKING:
    from app.ui.models.dialog import LibraryDialog

TOPIC = "download"


class LibraryLink(QObject):
    def __init__(self, session: Session, window: QWidget, welcome: QWidget) -> None:
        super().__init__(window)
        self._library, self._model = session.library, session.model
        self._notices, self._themes = session.notices, session.themes
        self._window, self._welcome = window, welcome
        self._dialog: LibraryDialog | None = None
        self._model.download_wanted.connect(self._download)
        self._model.library_wanted.connect(self.show)
        self._library.search_requested.connect(self._search)
        self._library.download_finished.connect(self._announce)
        self._library.download_failed.connect(self._report)
        self._library.use_requested.connect(self._drop_news)

    def show(self) -> "LibraryDialog":
        from app.ui.models.dialog import LibraryDialog

        self._dialog = self._dialog or LibraryDialog(self._library, self._themes, self._window)
        bring_forward(self._dialog)
        return self._dialog

    def _search(self, words: str) -> None:
        self.show().search(words)

    def _download(self, repo_id: str, use: bool) -> None:
        self._library.search.clear()
        self.show()
        self._library.download(repo_id, use=use)

    def _announce(self, repo_id: str) -> None:
        if self._model.lacks_drafter(repo_id):
            self._model.offer_reload()
        else:
            self._tell(_("{name} is downloaded.").format(name=short_name(repo_id)), "info")

    def _report(self, repo_id: str, error: UserError) -> None:
        text = _("The download of {name} stopped. {error}")
        self._tell(text.format(name=short_name(repo_id), error=error), "error")

    def _tell(self, text: str, level: Level) -> None:
        if not (self._welcome.isVisible() or (self._dialog and self._dialog.isVisible())):
            self._notices.post(Note(text, level, Offer(_("Open the library"), self.show), TOPIC))

    def _drop_news(self) -> None:
        self._notices.dismiss(TOPIC)
