"""The MCP servers: each one's state, its tools, and those that are always allowed."""

import shlex
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QWidget

from app.assistant.config import ServerConfig
from app.i18n import _
from app.ui.controls import (
    STRETCH,
    ElidedLabel,
    IconButton,
    Label,
    button,
    column,
    plain_tip,
    row,
    styled,
)
from app.ui.settings.form import SettingsPage
from app.ui.settings.server_editor import ServerEditor
from app.ui.state.tools import Tools, state_of
from app.ui.theme import Themes

LISTED_TOOLS = 5  # with more, only the always allowed are listed until the user asks


class ToolsPage(SettingsPage):
    def __init__(self, themes: Themes, tools: Tools) -> None:
        super().__init__()
        self._tools, self._themes = tools, themes
        self._cards: dict[str, _ServerCard] = {}
        self._list = column(spacing=10)
        add = button(_("Add server…"), lambda: ServerEditor(self._tools, None, self).show())
        body = QWidget()
        body.setLayout(column(row(add, STRETCH), self._list, spacing=12, margins=(0, 4, 0, 0)))
        about = _(
            "An MCP server gives the model tools, such as reading files or searching the web. "
            "Add one here, then switch it on for a chat with the Tools button below the message. "
            "You are asked before a tool runs."
        )
        self.fill(_("Tools"), Label(about, "muted", wrap=True), body)
        self._tools.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        configs = {config.name: config for config in self._tools.configs}
        for name, card in list(self._cards.items()):
            if configs.get(name) != card.config:
                card.hide()
                self._list.removeWidget(card)
                self._cards.pop(name).deleteLater()
        for place, (name, config) in enumerate(configs.items()):
            if name not in self._cards:
                self._cards[name] = _ServerCard(self._themes, self._tools, config, self)
                self._list.insertWidget(place, self._cards[name])
            self._cards[name].refresh()


class _ServerCard(QFrame):
    def __init__(self, themes: Themes, tools: Tools, config: ServerConfig, page: QWidget) -> None:
        super().__init__()
        styled(self, "card").setAccessibleName(config.name)
        self.config, self._tools = config, tools
        self._listed: object = None
        self._lists_all = False
        self._list = QWidget()
        self._state = Label(wrap=True)
        self._run = button("", self._start_or_stop)
        edit = IconButton(themes, "edit", _("Edit this server"), size=16)
        edit.clicked.connect(lambda: ServerEditor(tools, config, page).show())
        remove = IconButton(themes, "trash", _("Remove this server"), size=16)
        self._question = QWidget(visible=False)
        remove.clicked.connect(self._question.show)
        question = Label(_("Remove this server, with its keys and permissions?"), wrap=True)
        confirm = button(_("Remove"), lambda: tools.remove(config.name), "danger")
        answers = row(question, button(_("Keep"), self._question.hide), confirm)
        answers.setStretchFactor(question, 1)
        self._question.setLayout(answers)
        where = config.host or shlex.join((config.command, *config.args))
        words = column(ElidedLabel(config.name, "strong"), ElidedLabel(where, "caption"), spacing=2)
        header = row(words, 8, self._run, edit, remove, spacing=4)
        header.setStretchFactor(words, 1)
        self._layout = column(header, self._state, self._question, margins=(14, 12, 12, 12))
        self._show_all = button(_("Show all tools"), self._list_all, "quiet")
        self._layout.addWidget(self._list)
        self._layout.addWidget(self._show_all, alignment=Qt.AlignmentFlag.AlignLeft)
        self.setLayout(self._layout)

    def refresh(self) -> None:
        server = self._tools.server(self.config.name)
        words, kind = state_of(server)
        styled(self._state, kind).setText(words)
        self._run.setText(_("Stop") if self._is_running else _("Start"))
        allowed = self._tools.always_allowed(self.config)
        tools = server.tools if server and server.state == "ready" else ()
        is_folded = len(tools) > LISTED_TOOLS and not self._lists_all
        self._show_all.setVisible(is_folded)
        tools = tuple(tool for tool in tools if tool.name in allowed or not is_folded)
        # A permission can be seen and revoked while its server is not running, too.
        described = dict.fromkeys(allowed, "") | {tool.name: tool.description for tool in tools}
        if (described, allowed) != self._listed:
            self._listed = described, allowed
            rows = [self._row(name, described[name], name in allowed) for name in sorted(described)]
            self._list.hide()
            self._list.deleteLater()
            self._list = QWidget()
            self._list.setLayout(column(styled(QFrame(), "rule"), *rows, margins=(0, 2, 2, 0)))
            self._layout.insertWidget(self._layout.indexOf(self._show_all), self._list)
            self._list.setVisible(bool(rows))

    def _row(self, tool: str, description: str, is_allowed: bool) -> QWidget:
        result = QWidget()
        result.setToolTip(plain_tip(description[:500]))
        words = column(ElidedLabel(tool), spacing=1)
        if description:
            words.addWidget(ElidedLabel(description.partition("\n")[0][:300], "caption"))
        layout = row(words)
        layout.setStretchFactor(words, 1)
        if is_allowed:
            revoke = partial(self._tools.set_always_allowed, self.config, tool, False)
            control = button(_("Revoke"), lambda: revoke(), "quiet")
            control.setAccessibleName(_("Ask again before {tool} runs").format(tool=tool))
            layout.addLayout(column(STRETCH, Label(_("Always allowed"), "badge"), STRETCH))
            layout.addWidget(control)
        result.setLayout(layout)
        return result

    @property
    def _is_running(self) -> bool:
        server = self._tools.server(self.config.name)
        return bool(server and not server.problem)

    def _start_or_stop(self) -> None:
        if self._is_running:
            self._tools.stop(self.config.name)
        else:
            self._tools.start(self.config)

    def _list_all(self) -> None:
        self._lists_all = True
        self.refresh()
