"""Settings of the local API."""

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLineEdit, QSpinBox

from app.errors import UserError
from app.i18n import _
from app.settings import parse_origin
from app.ui.controls import Switch, button
from app.ui.settings.form import FIELD_WIDTH, SettingRow, SettingsPage, card
from app.ui.state.local_api import LocalApi
from app.ui.state.preferences import Preferences
from app.ui.theme import Themes


class ApiPage(SettingsPage):
    def __init__(self, themes: Themes, preferences: Preferences, api: LocalApi) -> None:
        super().__init__()
        self._preferences, self._api = preferences, api
        now, update = self._preferences.current, self._preferences.update
        enabled = Switch(themes, _("Serve the model"), now.api_enabled)
        enabled.clicked.connect(lambda on: update(api_enabled=on))
        port = QSpinBox(minimum=1, maximum=65535, value=now.api_port)
        port.setKeyboardTracking(False)
        port.valueChanged.connect(lambda number: update(api_port=number))
        key = QLineEdit(now.api_key, placeholderText=_("None"))
        key.setEchoMode(QLineEdit.EchoMode.PasswordEchoOnEdit)
        key.editingFinished.connect(lambda: update(api_key=key.text().strip()))
        self._origins = QLineEdit(", ".join(now.api_origins), placeholderText=_("None"))
        self._origins.editingFinished.connect(self._apply_origins)
        self._pages_hint = _("Addresses such as http://localhost:3000, with commas between them.")
        self._pages = SettingRow(_("Allowed web pages"), self._pages_hint, self._origins)
        for field in (port, key, self._origins):
            field.setFixedWidth(FIELD_WIDTH)
        self._copy = button(_("Copy"), self._copy_address)
        self._address = SettingRow(_("Address"), "", self._copy)
        self._copy.setAccessibleName(_("Copy the address"))
        serve_hint = _(
            "Lets programs on this computer use the loaded model through OpenAI’s and Anthropic’s "
            "APIs. Other computers cannot reach it."
        )
        settings = card(
            SettingRow(_("Serve the model"), serve_hint, enabled),
            SettingRow(_("Port"), "", port),
            SettingRow(_("Key"), _("If set, programs must send it as their API key."), key),
            self._pages,
            self._address,
        )
        self.fill(_("Local API"), settings)
        self._api.changed.connect(self._show)
        self._show()

    def _apply_origins(self) -> None:
        """A wrong address allows nothing, and does not keep a removed one allowed."""
        origins = []
        self._pages.set_hint(self._pages_hint)
        for address in self._origins.text().replace(",", " ").split():
            try:
                origins.append(parse_origin(address))
            except UserError as error:
                self._pages.set_problem(str(error))
        self._preferences.update(api_origins=tuple(origins))

    def _copy_address(self) -> None:
        QGuiApplication.clipboard().setText(self._api.url or "")

    def _show(self) -> None:
        self._copy.setEnabled(self._api.url is not None)
        if self._api.problem:
            self._address.set_problem(self._api.problem)
        else:
            self._address.set_hint(self._api.url or _("Not serving."))
