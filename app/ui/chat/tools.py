"""The composer's button for choosing a chat's tools. It is hidden until a server is added."""

from dataclasses import replace

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from app.assistant.config import ServerConfig
from app.chats.records import ServerChoice
from app.i18n import _
from app.ui.controls import (
    STRETCH,
    ElidedLabel,
    IconButton,
    Label,
    Switch,
    column,
    plain_tip,
    row,
    styled,
)
from app.ui.state.conversation import Conversation
from app.ui.state.tools import Tools, state_of
from app.ui.theme import Themes

WIDTH, TALLEST = 360, 440


class ToolsButton(IconButton):
    def __init__(self, themes: Themes, conversation: Conversation, tools: Tools) -> None:
        super().__init__(themes, "tool", _("Choose tools"), size=16)
        self._conversation, self._tools = conversation, tools
        self.setCheckable(True)
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.clicked.connect(self._open)
        conversation.options_changed.connect(self.refresh)
        tools.changed.connect(self.refresh)

    def refresh(self) -> None:
        is_on = bool(self._tools.chosen(self._conversation.options))
        self.setVisible(bool(self._tools.configs))
        self.setChecked(is_on)
        self.setText(_("Tools on") if is_on else _("Tools off"))

    def _open(self) -> None:
        self.refresh()  # the click has toggled it, though nothing is chosen yet
        ToolChooser(self._themes, self._conversation, self._tools, self).show()


class ToolChooser(QFrame):
    """Opens above `button`, and stays open while switches are set."""

    def __init__(
        self, themes: Themes, conversation: Conversation, tools: Tools, button: QWidget
    ) -> None:
        super().__init__(button, Qt.WindowType.Popup)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMouseReplay)
        styled(self, "popup").setAccessibleName(_("Tools for this chat"))
        self._button = button
        self._servers = [_ServerRows(themes, conversation, tools, each) for each in tools.configs]
        self._list = QWidget()
        title = Label(_("Tools for this chat"), "caption")
        self._list.setLayout(column(title, *self._servers, STRETCH, spacing=10, margins=14))
        scroller = QScrollArea(widgetResizable=True)
        scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setWidget(self._list)
        for widget in (scroller.viewport(), self._list):
            widget.setAutoFillBackground(False)
        self.setLayout(column(scroller))
        conversation.options_changed.connect(self._refresh)
        tools.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        for rows in self._servers:
            rows.refresh()
        height = min(self._list.heightForWidth(WIDTH - 2) + 2, TALLEST)
        self.setFixedSize(WIDTH, height)
        self.move(self._button.mapToGlobal(QPoint(0, -height - 6)))


class _ServerRows(QWidget):
    """A server's switch and, while that is on, one for each of its tools."""

    def __init__(
        self, themes: Themes, conversation: Conversation, tools: Tools, config: ServerConfig
    ) -> None:
        super().__init__()
        self._themes, self._conversation, self._tools = themes, conversation, tools
        self._config = config
        self._switch = Switch(themes, _("Use {name}").format(name=config.name))
        self._switch.clicked.connect(self._choose_server)
        self._state = Label(wrap=True)
        self._rows: dict[str, tuple[QWidget, Switch]] = {}
        words = column(ElidedLabel(config.name, "strong"), self._state, spacing=1)
        header = row(words, self._switch)
        header.setStretchFactor(words, 1)
        self._layout = column(header, spacing=4)
        self.setLayout(self._layout)

    def refresh(self) -> None:
        choices = self._conversation.options.tools
        choice = next((each for each in choices if each.server == self._config.name), None)
        server = self._tools.server(self._config.name)
        self._switch.setChecked(choice is not None)
        words, kind = state_of(server)
        styled(self._state, kind).setText(words)
        self._switch.setAccessibleDescription(words)
        tools = server.tools if choice and server and server.state == "ready" else ()
        if [tool.name for tool in tools] != list(self._rows):
            for widget, _switch in self._rows.values():
                widget.hide()
                widget.deleteLater()
            self._rows = {tool.name: self._add_row(tool.name, tool.description) for tool in tools}
        for name, (_widget, switch) in self._rows.items():
            switch.setChecked(bool(choice and name not in choice.without))
        self._layout.activate()  # the chooser measures it next, before Qt would lay it out

    def _add_row(self, name: str, description: str) -> tuple[QWidget, Switch]:
        widget, label = QWidget(), ElidedLabel(name)
        switch = Switch(self._themes, _("Offer {tool}").format(tool=name))
        switch.clicked.connect(self._choose_tools)
        layout = row(label, switch, margins=(12, 0, 0, 0))
        layout.setStretchFactor(label, 1)
        widget.setLayout(layout)
        widget.setToolTip(plain_tip(description[:500]))
        self._layout.addWidget(widget)
        widget.show()
        before = self.findChildren(Switch)[-2]
        self.setTabOrder(before, switch)
        return widget, switch

    def _choose_server(self, on: bool) -> None:
        self._choose(ServerChoice(self._config.name) if on else None)
        if on:
            self._tools.start(self._config)

    def _choose_tools(self) -> None:
        off = (name for name, (_widget, switch) in self._rows.items() if not switch.isChecked())
        self._choose(ServerChoice(self._config.name, tuple(off)))

    def _choose(self, choice: ServerChoice | None) -> None:
        options = self._conversation.options
        others = tuple(each for each in options.tools if each.server != self._config.name)
        tools = (*others, choice) if choice else others
        self._conversation.set_options(replace(options, tools=tools))
