"""The dialog that adds or changes an MCP server, from a few fields or from pasted JSON."""

import json
import re
import shlex
from contextlib import suppress

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QStackedWidget, QTabBar, QWidget

from app.assistant.config import ServerConfig, as_json, parse_servers, server_config
from app.errors import UserError
from app.i18n import _
from app.ui.controls import STRETCH, Label, button, column, row
from app.ui.settings.form import code_field
from app.ui.state.tools import Tools

FIELDS, JSON = range(2)
_EXAMPLE = '{"mcpServers": {"notes": {"command": "python3", "args": ["/path/to/notes.py"]}}}'


class ServerEditor(QDialog):
    def __init__(self, tools: Tools, config: ServerConfig | None, parent: QWidget) -> None:
        super().__init__(parent, modal=True)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(_("Edit server") if config else _("Add server"))
        self.resize(560, 480)
        self._tools, self._old = tools, config
        self._name = QLineEdit(placeholderText="notes")
        self._name.setAccessibleName(_("Name"))
        self._target = QLineEdit(placeholderText="python3 /path/to/notes.py")
        self._target.setAccessibleName(_("Command or address"))
        self._pairs = code_field(_("Environment variables or headers"), "API_KEY=…")
        self._json = code_field(_("Servers as JSON"), _EXAMPLE)
        self._problem = Label(kind="danger", wrap=True)
        self._problem.hide()
        self._pages, tabs = QStackedWidget(), QTabBar(expanding=False)
        for label, page in ((_("Fields"), self._fields()), (_("Paste JSON"), self._json)):
            tabs.addTab(label)
            self._pages.addWidget(page)
        tabs.setAccessibleName(_("How to enter the server"))
        tabs.currentChanged.connect(self._pages.setCurrentIndex)
        tabs.currentChanged.connect(self._problem.hide)
        if config:
            self._fill(config)
            tabs.hide()
            note = _("If you change a server, its tools ask for permission again.")
        else:
            note = _("A server’s program can do all that you can. Add only those that you trust.")
        save = button(_("Save and start") if config else _("Add and start"), self._save, "primary")
        save.setDefault(True)
        buttons = row(STRETCH, button(_("Cancel"), self.reject), save)
        title, caution = Label(self.windowTitle(), "title"), Label(note, "caption", wrap=True)
        parts = (title, tabs, self._pages, self._problem, caution, buttons)
        self.setLayout(column(*parts, spacing=12, margins=(24, 20, 24, 16)))
        (self._json if self._pages.currentIndex() == JSON else self._name).setFocus()

    def _fields(self) -> QWidget:
        hints = {
            self._name: "",
            self._target: _("The command that starts it, or its http:// or https:// address."),
            self._pairs: _("Optional, one on each line, as NAME=value."),
        }
        layout = column(spacing=4)
        for field, hint in hints.items():
            layout.addWidget(Label(field.accessibleName(), "strong"))
            if hint:
                layout.addWidget(Label(hint, "caption", wrap=True))
            layout.addWidget(field)
            layout.addSpacing(0 if field is self._pairs else 8)
        page = QWidget()
        page.setLayout(layout)
        return page

    def _fill(self, config: ServerConfig) -> None:
        """In the fields, or as JSON if they cannot hold all of it."""
        self._name.setText(config.name)
        self._target.setText(config.url or shlex.join((config.command, *config.args)))
        pairs = config.headers if config.url else config.env
        self._pairs.setPlainText("\n".join(f"{key}={value}" for key, value in pairs.items()))
        with suppress(UserError):
            if self._from_fields() == config:
                return
        self._json.setPlainText(json.dumps(as_json([config]), indent=2, ensure_ascii=False))
        self._pages.setCurrentIndex(JSON)

    def _from_fields(self) -> ServerConfig:
        name, target, pairs = self._name.text().strip(), self._target.text().strip(), {}
        for number, line in enumerate(self._pairs.toPlainText().split("\n"), 1):
            if found := re.fullmatch(r"\s*([^\s=:]+)\s*[=:](.*)", line):
                pairs[found[1]] = found[2].strip()
            elif line.strip():
                problem = _("Line {number} of the variables or headers must read NAME=value.")
                raise UserError(problem.format(number=number))
        if re.match(r"\w+://", target):
            return server_config(name, {"url": target, "headers": pairs})
        try:
            command, *args = shlex.split(target)
        except ValueError:  # it is empty, or a quote is left open
            raise UserError(_("Give an address, or a command whose quotes are closed.")) from None
        return server_config(name, {"command": command, "args": args, "env": pairs})

    def _save(self) -> None:
        try:
            is_json = self._pages.currentIndex() == JSON
            configs = parse_servers(self._json.toPlainText()) if is_json else [self._from_fields()]
            self._tools.add(configs, replacing=self._old.name if self._old else "")
        except UserError as error:
            self._problem.setText(str(error))
            self._problem.show()
        else:
            self.accept()
