"""The MCP servers that have been started, for callers that have no event loop.

The connections share one thread. Neither it nor the `mcp` package is there until a server starts.
"""

import importlib
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from app.assistant.config import ServerConfig
from app.i18n import _
from app.messages import Tool

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

    from app.assistant.connection import Connection

State = Literal["starting", "ready", "failed", "stopped"]


class Server:
    """One run of a server. After it has failed or been stopped, a new one takes its place."""

    def __init__(
        self, config: ServerConfig, portal: "BlockingPortal", on_change: Callable[[], object]
    ) -> None:
        self.config = config
        self.state: State = "starting"
        self.tools: tuple[Tool, ...] = ()
        self.cause = ""  # why it failed
        self.settled: Future[None] = Future()  # done once it is no longer starting
        self._portal, self._on_change = portal, on_change
        self._connection: Connection | None = None
        self._running = portal.start_task_soon(self._run)

    @property
    def problem(self) -> str:
        """Why it cannot be used, with its name; empty while it is starting or ready."""
        return {
            "failed": _("The server “{name}” is not working. {cause}"),
            "stopped": _("The server “{name}” was stopped."),
        }.get(self.state, "").format(name=self.config.name, cause=self.cause)

    def call(self, tool: str, arguments: dict[str, Any]) -> Future[tuple[str, bool]]:
        """Gives the result's text and whether it is a failure. Cancelling it tells the server."""
        return self._portal.start_task_soon(self._call, tool, arguments)

    def stop(self) -> None:
        """Does not wait for its program to end."""
        self._portal.call(self._change, "stopped")
        self._running.cancel()

    async def _run(self) -> None:
        import anyio

        try:
            await anyio.to_thread.run_sync(importlib.import_module, "app.assistant.connection")
            from app.assistant.connection import Connection

            self._connection = Connection(self.config)
            self.cause = await self._connection.run(self._take_tools)
        except Exception as error:
            logging.getLogger(__name__).exception("The MCP client could not be set up")
            self.cause = _("Something went wrong ({error}).").format(error=type(error).__name__)
        finally:
            self._change("failed")

    def _take_tools(self, tools: tuple[Tool, ...]) -> None:
        self.tools = tools
        self._change("ready")

    async def _call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        connection = self._connection if self.state == "ready" else None
        result = await connection.call(tool, arguments) if connection else None
        return result or (self.problem, True)

    def _change(self, state: State) -> None:
        if self.state != "stopped":
            self.state = state
            if not self.settled.done():
                self.settled.set_result(None)
            self._on_change()


class Servers:
    def __init__(self, on_change: Callable[[], object] = lambda: None) -> None:
        """`on_change` is called on the servers' thread, when the state of one changes."""
        self._on_change = on_change
        self._servers: dict[str, Server] = {}
        self._portal: BlockingPortal | None = None
        self._cleanup = ExitStack()

    def get(self, name: str) -> Server | None:
        return self._servers.get(name)

    def start(self, config: ServerConfig) -> Server:
        """Returns at once. A server that is running with this configuration is left running."""
        server = self.get(config.name)
        if server and server.config == config and not server.problem:
            return server
        self.stop(config.name)
        if self._portal is None:
            from anyio.from_thread import start_blocking_portal

            self._portal = self._cleanup.enter_context(start_blocking_portal())
        self._servers[config.name] = Server(config, self._portal, self._on_change)
        return self._servers[config.name]

    def stop(self, name: str) -> None:
        if server := self._servers.pop(name, None):
            server.stop()

    def close(self) -> None:
        """Waits until every server's program has ended."""
        for name in list(self._servers):
            self.stop(name)
        self._cleanup.close()
        self._portal = None


@dataclass(frozen=True)
class ServerTool:
    server: Server
    name: str  # the server's own
    offered: Tool  # as the model sees it


def tools_of(servers: Iterable[Server]) -> list[ServerTool]:
    """Where two servers have a tool of one name, the model sees `server_tool` for each."""
    found = [(server, tool) for server in servers for tool in server.tools]
    own_names = [tool.name for _server, tool in found]
    tools, taken = [], set(own_names)
    for server, tool in found:
        name = tool.name
        if own_names.count(name) > 1:
            prefix = "".join(c if c.isalnum() and c.isascii() else "_" for c in server.config.name)
            name = f"{prefix}_{name}"
            while name in taken:
                name += "_"
            taken.add(name)
        tools.append(ServerTool(server, tool.name, replace(tool, name=name)))
    return tools
