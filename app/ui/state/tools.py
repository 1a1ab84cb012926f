"""The user's MCP servers, which of them run, and which of their tools are always allowed."""

from collections.abc import Iterable, Sequence

from PySide6.QtCore import QObject, Qt, Signal

from app.assistant.config import SavedServers, ServerConfig, ServersFile
from app.assistant.servers import Server, Servers, ServerTool, tools_of
from app.chats.records import ChatOptions
from app.errors import UserError
from app.i18n import _, ngettext
from app.ui.state.notices import Notices


class Tools(QObject):
    """A server starts when it is added, chosen, or needed by a reply; never at launch."""

    changed = Signal()
    _state_changed = Signal()  # from the servers' thread

    def __init__(self, notices: Notices) -> None:
        super().__init__()
        self._notices = notices
        self._file = ServersFile()
        self._saved = self._file.load(notices.warn) or SavedServers()
        self._servers = Servers(self._state_changed.emit)
        self._state_changed.connect(self.changed, Qt.ConnectionType.QueuedConnection)

    @property
    def configs(self) -> tuple[ServerConfig, ...]:
        return self._saved.configs

    def server(self, name: str) -> Server | None:
        return self._servers.get(name)

    def add(self, configs: Sequence[ServerConfig], replacing: str = "") -> None:
        """Saves and starts them. Raises a UserError, and changes nothing, if it cannot."""
        by_name = {each.name: each for each in self.configs}
        for config in configs:
            if config.name != replacing and by_name.get(config.name, config) != config:
                problem = _("There is a server named “{name}” already. Choose another name.")
                raise UserError(problem.format(name=config.name))
            by_name[config.name] = config
        is_renamed = all(config.name != replacing for config in configs)
        kept = (each for each in by_name.values() if not (is_renamed and each.name == replacing))
        self._save(kept, self._saved.allowed)
        if is_renamed:
            self.stop(replacing)
        for config in configs:
            if config.disabled:
                self.stop(config.name)
            else:
                self.start(config)

    def remove(self, name: str) -> None:
        with self._notices.reporting():
            self._save((each for each in self.configs if each.name != name), self._saved.allowed)
            self.stop(name)

    def start(self, config: ServerConfig) -> Server:
        server = self._servers.start(config)
        self.changed.emit()
        return server

    def stop(self, name: str) -> None:
        self._servers.stop(name)
        self.changed.emit()

    def close(self) -> None:
        self._servers.close()

    def chosen(self, options: ChatOptions) -> list[ServerConfig]:
        """A chat may still name a server that has been removed."""
        names = {choice.server for choice in options.tools}
        return [config for config in self.configs if config.name in names]

    def offered(self, options: ChatOptions) -> list[ServerTool]:
        """Of the chat's servers that are running. It starts none."""
        servers = filter(None, (self.server(config.name) for config in self.chosen(options)))
        off = {(choice.server, name) for choice in options.tools for name in choice.without}
        tools = tools_of(server for server in servers if server.state == "ready")
        return [tool for tool in tools if (tool.server.config.name, tool.name) not in off]

    def always_allowed(self, config: ServerConfig) -> list[str]:
        fingerprint = config.fingerprint
        return sorted(tool for server, tool in self._saved.allowed if server == fingerprint)

    def set_always_allowed(self, config: ServerConfig, tool: str, allowed: bool) -> None:
        now, permission = self._saved.allowed, {(config.fingerprint, tool)}
        with self._notices.reporting():
            self._save(self.configs, now | permission if allowed else now - permission)

    def _save(self, configs: Iterable[ServerConfig], allowed: Iterable[tuple[str, str]]) -> None:
        """The permissions of a server that was changed or removed go with it."""
        configs = tuple(configs)
        known = {config.fingerprint for config in configs}
        saved = SavedServers(configs, frozenset(each for each in allowed if each[0] in known))
        self._file.store(saved)
        self._saved = saved
        self.changed.emit()


def state_of(server: Server | None) -> tuple[str, str]:
    """A server's state in words, and the kind of label that shows them."""
    if server is None or server.state == "stopped":
        return _("Not running. It starts when a chat needs it."), "caption"
    if server.state == "starting":
        return _("Starting…"), "caption"
    if server.state == "failed":
        return _("Not working. {cause}").format(cause=server.cause), "danger"
    count = len(server.tools)
    words = ngettext("Running, with {count} tool.", "Running, with {count} tools.", count)
    return words.format(count=count), "caption"
