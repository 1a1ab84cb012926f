"""Starts and stops the local API as the settings say."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from app.chats.records import ChatOptions
from app.engine.worker import Worker
from app.errors import UserError
from app.settings import Settings
from app.ui.state.model import ModelControl
from app.ui.state.notices import Note, Notices
from app.ui.state.preferences import Preferences
from app.ui.state.prompts import Prompts

if TYPE_CHECKING:
    from app.api.server import ApiServer, Served

TOPIC = "api"

Listening = tuple[int, str, tuple[str, ...]]  # the port, the key and the allowed origins


def _wanted(settings: Settings) -> Listening | None:
    wanted = settings.api_port, settings.api_key, settings.api_origins
    return wanted if settings.api_enabled else None


class LocalApi(QObject):
    changed = Signal()
    requested = Signal(int)  # the job of a request

    def __init__(
        self,
        worker: Worker,
        model: ModelControl,
        prompts: Prompts,
        preferences: Preferences,
        notices: Notices,
    ) -> None:
        super().__init__()
        self._worker, self._model, self._prompts = worker, model, prompts
        self._preferences, self._notices = preferences, notices
        self._server: ApiServer | None = None
        self._applying: asyncio.Future[None] | None = None
        self._applied: Listening | None = None
        self.problem = ""
        preferences.changed.connect(self._follow_settings)

    @property
    def url(self) -> str | None:
        return self._server.url if self._server else None

    def start(self) -> None:
        if self._preferences.current.api_enabled:
            self._queue()

    async def close(self) -> None:
        if self._applying:
            await self._applying
        if self._server:
            await self._server.stop()

    def _follow_settings(self, before: Settings) -> None:
        if _wanted(before) != _wanted(self._preferences.current):
            self._queue()

    def _queue(self) -> None:
        self._applying = asyncio.ensure_future(self._apply(self._applying))

    async def _apply(self, earlier: "asyncio.Future[None] | None") -> None:
        if earlier:
            await asyncio.wait([earlier])
        wanted = _wanted(self._preferences.current)
        if self.url and wanted == self._applied:
            return  # a restart would cut off its clients for nothing
        self._applied, self.problem = wanted, ""
        self._notices.dismiss(TOPIC)
        try:
            if wanted:
                self._server = self._server or await self._make_server()
                await self._server.start(*wanted)
            elif self._server:
                await self._server.stop()
        except UserError as error:
            self.problem = str(error)
            self._notices.post(Note(self.problem, "error", topic=TOPIC))
        self.changed.emit()

    async def _make_server(self) -> "ApiServer":
        await asyncio.to_thread(importlib.import_module, "aiohttp.web")  # it would stall the window
        from app.api.server import ApiServer

        return ApiServer(self._worker, self._served, self.requested.emit)

    def _served(self) -> "Served | None":
        from app.api.server import Served

        if not (info := self._model.info):
            return None
        plain, thinking = (self._prompts.sampling(ChatOptions(thinking=on)) for on in (False, True))
        return Served(info.name, plain, self._model.defaults.thinking, thinking_sampling=thinking)
