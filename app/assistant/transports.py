"""The two ways to a server: the stdin and stdout of a program that we start, or HTTP."""

import os
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from app.assistant.config import ServerConfig
from app.errors import UserError
from app.i18n import _

# An app that is opened from the Dock or a menu does not get the PATH of the user's shell.
_USUAL_FOLDERS = ("~/.local/bin", "/opt/homebrew/bin", "/usr/local/bin")
_STDERR_BYTES = 16_384
_QUOTED_LINES, _QUOTED_CHARS = 4, 400

# A server may outlive its client: https://github.com/modelcontextprotocol/python-sdk/issues/2231
# So it runs beside a watchdog, in the process group that the mcp package makes for it. Their
# stderr is a socket whose other end only the app holds, so reading it ends when the app does,
# even by SIGKILL. `cat` fails and is tried again if the server has made the socket non-blocking.
_WATCHDOG = """
( { trap '' TERM
    until command -p cat; do command -p sleep 1; done
    kill -s TERM -- -$$
    kill -0 $$ && command -p sleep 2
    kill -s KILL -- -$$
  } <&2 >/dev/null 2>&1 & )
exec "$@"
"""


class Stdio:
    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._stderr = b""  # its end, kept in memory only: a server may print its secrets
        self.ended = anyio.Event()

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        parameters = self._parameters()
        async with AsyncExitStack() as stack:
            ours, theirs = map(stack.enter_context, socket.socketpair())
            ours.setblocking(False)
            stack.callback(self._read_stderr, ours)
            errlog = stack.enter_context(theirs.makefile("w"))
            read, write = await stack.enter_async_context(stdio_client(parameters, errlog))
            send, receive = anyio.create_memory_object_stream[Any]()
            stack.enter_context(send)
            stack.enter_context(receive)
            tasks = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(tasks.cancel_scope.cancel)
            tasks.start_soon(self._follow_stderr, ours)
            tasks.start_soon(self._relay, read, send)
            yield receive, write

    def why_lost(self) -> str:
        lines = self._config.without_secrets(self._stderr.decode(errors="replace")).splitlines()
        words = " ".join([line for line in lines if line.strip()][-_QUOTED_LINES:]).split()
        if not words:
            return _("Its program ended without saying why.")
        last = " ".join(words)[-_QUOTED_CHARS:]
        return _("Its program ended, and last printed: {text}").format(text=last)

    def _parameters(self) -> StdioServerParameters:
        config = self._config
        folder = Path(config.cwd or ".").expanduser()
        if not folder.is_dir():
            raise UserError(_("Its folder {folder} does not exist.").format(folder=config.cwd))
        command = config.command
        folders = [os.environ.get("PATH", os.defpath), *map(os.path.expanduser, _USUAL_FOLDERS)]
        if "/" in command:
            whole = (folder / Path(command).expanduser()).absolute()
            command = str(whole)
            folders.append(str(whole.parent))  # where npx finds its node
        env = {"PATH": os.pathsep.join(folders), **config.env}
        if (program := shutil.which(command, path=env["PATH"])) is None:
            problem = _("Its program “{command}” was not found. Install it, or give its full path.")
            raise UserError(problem.format(command=config.command))
        arguments = ["-c", _WATCHDOG, "sh", program, *config.args]
        return StdioServerParameters(command="/bin/sh", args=arguments, env=env, cwd=folder)

    async def _relay(self, read: Any, send: Any) -> None:
        """The client does not report the end of the server's output until the next call."""
        with suppress(anyio.BrokenResourceError), send:
            async for message in read:
                await send.send(message)
        self.ended.set()

    async def _follow_stderr(self, ours: socket.socket) -> None:
        while self._read_stderr(ours):
            await anyio.wait_readable(ours)

    def _read_stderr(self, ours: socket.socket) -> bool:
        """False at its end."""
        try:
            data = ours.recv(2**20)
        except BlockingIOError:
            return True
        self._stderr = (self._stderr + data)[-_STDERR_BYTES:]
        return bool(data)


class Http:
    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._status = 0  # of the latest answer to a request
        self.ended = anyio.Event()

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        config = self._config
        is_local = urlsplit(config.url).hostname in ("localhost", "127.0.0.1", "::1")
        http = httpx2.AsyncClient(
            headers=dict(config.headers),
            timeout=httpx2.Timeout(30, read=None),  # the start and each call have their own limits
            trust_env=not is_local,  # a proxy cannot reach this computer's servers
            event_hooks={"response": [self._note_status]},
        )
        async with http, streamable_http_client(config.url, http_client=http) as streams:
            yield streams

    def why_lost(self) -> str:
        if self._status in (401, 403):
            problem = _("{host} refused access (HTTP {status}). Check the key in its headers.")
        elif self._status >= 300:
            problem = _("{host} answered with HTTP status {status}. Check its address.")
        else:
            problem = _("No MCP server answers at {host}. Check its address, and that it runs.")
        return problem.format(host=self._config.host, status=self._status)

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
