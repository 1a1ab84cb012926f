"""Listens on loopback, on whichever asyncio loop starts it: `serve`'s own or the window's."""

import asyncio
import errno
import os
import socket
from collections.abc import Callable

from aiohttp import web

from app.api.access import Access
from app.api.errors import MAX_BODY_MB, shape_errors
from app.api.request import Served
from app.api.routes import Routes
from app.engine.worker import Worker
from app.errors import UserError
from app.i18n import _

__all__ = ["ApiServer", "Served", "check_port"]

_ADDRESS = "127.0.0.1"
_GOODBYE_SECONDS = 1.0  # how long `stop` lets cut-off replies tell their clients


class ApiServer:
    def __init__(
        self,
        worker: Worker,
        served: Callable[[], Served | None],
        on_request: Callable[[int], None] | None = None,
    ) -> None:
        """`served` is asked at each request. `on_request` hears the job id of each reply."""
        self._routes = Routes(worker, served, on_request)
        self._runner: web.AppRunner | None = None
        self._switching = asyncio.Lock()

    @property
    def url(self) -> str | None:
        """What a client takes as its base URL; None while stopped."""
        return f"http://{_ADDRESS}:{self._runner.addresses[0][1]}/v1" if self._runner else None

    async def start(self, port: int, key: str = "", origins: tuple[str, ...] = ()) -> None:
        """Port 0 takes a free one. A running server restarts. Raises UserError."""
        async with self._switching:
            await self._stop()
            listener = _listen(port)
            runner = web.AppRunner(
                self._application(Access(key, origins)),
                handler_cancellation=True,
                shutdown_timeout=_GOODBYE_SECONDS,
                access_log=None,
            )
            await runner.setup()
            await web.SockSite(runner, listener).start()
            self._runner = runner

    async def stop(self) -> None:
        async with self._switching:
            await self._stop()

    async def _stop(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            self._routes.cancel_replies()
            await runner.cleanup()

    def _application(self, access: Access) -> web.Application:
        application = web.Application(
            middlewares=[shape_errors, access.check], client_max_size=MAX_BODY_MB * 2**20
        )
        application.on_response_prepare.append(access.let_page_read)
        application.add_routes(self._routes.table())
        return application


def check_port(port: int) -> None:
    """Raises the UserError that `start` would."""
    _listen(port).close()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_ADDRESS, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            text = _("Port {port} is in use. Choose another, or stop the program that has it.")
        else:
            text = _("Port {port} cannot be opened ({cause}). Choose another, above 1023.")
        cause = os.strerror(error.errno or errno.EIO)
        raise UserError(text.format(port=port, cause=cause)) from error
