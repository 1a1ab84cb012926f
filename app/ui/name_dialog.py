"""Asks for the name of something new."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QWidget

from app.chats.limits import TITLE_CHARS
from app.errors import UserError
from app.i18n import _
from app.ui.controls import STRETCH, Label, button, column, row


class NameDialog(QDialog):
    """It stays open, with the reason under the field, while `create` raises UserError."""

    def __init__(self, title: str, create: Callable[[str], object], parent: QWidget) -> None:
        super().__init__(parent.window())
        self._create = create
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._name = QLineEdit(placeholderText=_("Name"), maxLength=TITLE_CHARS)
        self._name.setAccessibleName(_("Name"))
        self._name.setMinimumWidth(300)
        self._problem = Label(kind="danger", wrap=True)
        self._problem.hide()
        done = button(_("Create"), self._submit, "primary")
        done.setDefault(True)
        buttons = row(STRETCH, button(_("Cancel"), self.reject), done)
        heading = Label(title, "title")
        self.setLayout(column(heading, self._name, self._problem, buttons, spacing=12, margins=20))

    def _submit(self) -> None:
        try:
            self._create(self._name.text())
        except UserError as error:
            self._problem.setText(str(error))
            self._problem.show()
            self._name.setAccessibleDescription(str(error))
            self._name.setFocus()
        else:
            self.accept()
