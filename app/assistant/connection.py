"""Speaking MCP to one server. Importing this takes over a second, so it is done on a thread."""

import json
import logging
import math
from collections.abc import Callable
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from app import __version__
from app.assistant.config import ServerConfig
from app.assistant.transports import Http, Stdio
from app.errors import UserError
from app.i18n import _
from app.messages import Tool

START_SECONDS = 60  # npx and uvx download a server the first time that it runs
CALL_SECONDS = 60
SERVER_TOOLS = 500

# The package logs what it cannot parse of a server's output, and that may hold a secret.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


class Connection:
    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._transport = Http(config) if config.url else Stdio(config)
        self._closed = anyio.Event()
        self._client = Client(
            self._transport.streams(),
            client_info=types.Implementation(name="kflash-chat", version=__version__),
            validate_tool_results=False,  # the model reads a result as text, whatever its shape
        )

    async def run(self, on_ready: Callable[[tuple[Tool, ...]], None]) -> str:
        """Stays connected until it is cancelled. If it returns, that is why it could not."""
        try:
            with anyio.move_on_after(START_SECONDS) as start:
                async with self._client:
                    tools = await self._list_tools()
                    start.deadline = math.inf
                    on_ready(tools)
                    await self._transport.ended.wait()
        except Exception as error:  # noqa: BLE001 - a server can fail in any way
            return self._explain(error)
        finally:
            self._closed.set()
        if start.cancelled_caught:
            return _("It did not answer within {seconds} seconds.").format(seconds=START_SECONDS)
        return self._transport.why_lost()

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool] | None:
        """The result's text and whether it is a failure; None if the connection was lost."""
        try:
            with anyio.fail_after(CALL_SECONDS):
                result = await self._client.call_tool(tool, arguments)
        except TimeoutError:
            late = "The tool gave no result within {seconds} seconds, so the call was cancelled."
            return late.format(seconds=CALL_SECONDS), True
        except (ConnectionClosedError, SessionNotFoundError):
            self._transport.ended.set()
            await self._closed.wait()
            return None
        except Exception as error:  # noqa: BLE001 - its refusal, or an answer that is not MCP
            return self._quote(error), True
        return _as_text(result), bool(result.is_error)

    async def _list_tools(self) -> tuple[Tool, ...]:
        tools: dict[str, Tool] = {}
        cursor, more = None, self._client.server_capabilities.tools is not None
        while more:
            page = await self._client.list_tools(cursor=cursor)
            for tool in page.tools:
                parameters = json.dumps(tool.input_schema)
                tools[tool.name] = Tool(tool.name, (tool.description or "").strip(), parameters)
            if len(tools) > SERVER_TOOLS:
                problem = _("It has more than {count} tools.")
                raise UserError(problem.format(count=SERVER_TOOLS))
            cursor, more = page.next_cursor, bool(page.next_cursor)
        return tuple(tools.values())

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, UserError):
            return str(error)
        # Over HTTP, the package turns each bad status into an MCPError that does not name it.
        lost = (MCPError, httpx2.HTTPError) if self._config.url else ConnectionClosedError
        return self._transport.why_lost() if isinstance(error, lost) else self._quote(error)

    def _quote(self, error: BaseException) -> str:
        text = " ".join(self._config.without_secrets(str(error)).split()) or type(error).__name__
        return _("It answered with an error: {text}").format(text=text[:400])


def _as_text(result: types.CallToolResult) -> str:
    pieces = []
    for block in result.content:
        inner = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(inner, types.TextContent | types.TextResourceContents):
            pieces.append(inner.text)
        elif isinstance(inner, types.ResourceLink):
            pieces.append(str(inner.uri))
        else:
            kind = inner.mime_type or block.type
            pieces.append(f"[Content of type {kind} was left out: only text is passed on.]")
    if not pieces and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(pieces)
