"""The field of a chat's options that holds a JSON schema."""

from PySide6.QtWidgets import QWidget

from app.engine.picking.schema import check_schema
from app.errors import UserError
from app.i18n import _
from app.ui.controls import Label, Switch, column
from app.ui.settings.form import SettingRow, card, code_field
from app.ui.theme import Themes

_EXAMPLE = '{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}'


class SchemaEditor(QWidget):
    def __init__(self, themes: Themes, schema: str | None) -> None:
        super().__init__()
        self._switch = Switch(themes, _("Reply in JSON"))
        self._field = code_field(_("JSON schema"), _EXAMPLE)
        self._field.setFixedHeight(132)
        self._problem = Label(kind="danger", wrap=True)
        hint = _("Every reply follows a JSON schema that you give.")
        setting = card(SettingRow(_("Reply in JSON"), hint, self._switch))
        self.setLayout(column(setting, self._field, self._problem))
        self._switch.toggled.connect(self._field.setVisible)
        self._switch.toggled.connect(self._problem.hide)
        self._field.textChanged.connect(self._problem.hide)
        self.set_value(schema)

    def set_value(self, schema: str | None) -> None:
        self._field.setPlainText(schema or "")
        self._switch.setChecked(schema is not None)
        self._field.setVisible(schema is not None)
        self._problem.hide()

    def value(self) -> str | None:
        return self._field.toPlainText() if self._switch.isChecked() else None

    @property
    def is_refused(self) -> bool:
        return not self._problem.isHidden()

    def check(self) -> bool:
        """False if the schema is refused, with the reason shown below its field."""
        try:
            if (schema := self.value()) is not None:
                if not schema.strip():
                    raise UserError(_("Give a schema, or switch JSON off."))
                check_schema(schema)
        except UserError as error:
            self._problem.setText(str(error))
            self._problem.show()
            self._field.setAccessibleDescription(str(error))
            self._field.setFocus()
            return False
        return True
