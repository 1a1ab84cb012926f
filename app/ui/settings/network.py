"""How Hugging Face is reached. An app opened from the Finder gets no shell variables for this."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from app.errors import UserError
from app.i18n import _
from app.models.network import mirror_address, proxy_address, save_token, token_file
from app.ui.controls import STRETCH, Label, button, column, row
from app.ui.settings.form import SettingRow, SettingsPage, card
from app.ui.state.preferences import Preferences

FIELD_WIDTH = 250


class _TextSetting(SettingRow):
    """Saved when the field is left. `save` returns the text to show, or raises for a bad one."""

    def __init__(self, name: str, hint: str, text: str, save: Callable[[str], str]) -> None:
        self.field = QLineEdit(text)
        super().__init__(name, hint, self.field)
        self.field.setFixedWidth(FIELD_WIDTH)
        self.field.setCursorPosition(0)
        self._usual_hint, self._save = hint, save
        self.field.editingFinished.connect(self._finish)

    def _finish(self) -> None:
        try:
            self.field.setText(self._save(self.field.text()))
        except UserError as error:
            self.set_problem(str(error))
        else:
            self.set_hint(self._usual_hint)


class NetworkPage(SettingsPage):
    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self._preferences = preferences
        network = self._preferences.current.network
        hint = _(
            "For gated and private models. Make one on huggingface.co, under Settings › Access "
            "Tokens. Other Hugging Face programs on this computer share it."
        )
        self._token = _TextSetting(_("Token"), hint, "", self._save_token)
        self._token.field.setEchoMode(QLineEdit.EchoMode.Password)
        self._removal = QWidget()
        remove = button(_("Remove the token"), self._remove_token)
        self._removal.setLayout(row(remove, STRETCH, margins=(14, 0, 0, 12)))
        token = QWidget()
        token.setLayout(column(self._token, self._removal, spacing=0))
        hint = _("A site that stands in for huggingface.co. It is sent your token too.")
        save = partial(self._save_address, "mirror", mirror_address)
        mirror = _TextSetting(_("Mirror"), hint, network.mirror, save)
        mirror.field.setPlaceholderText(_("None"))
        hint = _("HTTP or SOCKS, such as http://127.0.0.1:8080 or socks5://127.0.0.1:1080.")
        save = partial(self._save_address, "proxy", proxy_address)
        proxy = _TextSetting(_("Proxy"), hint, network.proxy, save)
        proxy.field.setPlaceholderText(_("System proxy"))
        note = _("These are used when you search for a model or download one.")
        self.fill(_("Network"), card(token, mirror, proxy), Label(note, "caption", wrap=True))

    def showEvent(self, event: QShowEvent) -> None:
        self._show_token()

    def _show_token(self) -> None:
        """Only that there is one: the token itself is never read back."""
        saved = token_file().is_file()
        self._token.field.setPlaceholderText(_("Saved") if saved else _("None"))
        self._removal.setVisible(saved)

    def _save_token(self, typed: str) -> str:
        if typed.strip():
            save_token(typed)
            self._show_token()
        return ""

    def _remove_token(self) -> None:
        self._token.field.setFocus()
        try:
            save_token("")
        except UserError as error:
            self._token.set_problem(str(error))
        self._show_token()

    def _save_address(self, name: str, parse: Callable[[str], str], typed: str) -> str:
        address = parse(typed)
        network = replace(self._preferences.current.network, **{name: address})
        self._preferences.update(network=network)
        return address
