"""The handlers of /v1/chat/completions and /v1/models."""

import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from http import HTTPStatus

from aiohttp import hdrs, web

from app.api.completion import Completion, Json
from app.api.errors import ApiError
from app.api.reply import Reply
from app.api.request import Served, parse_request
from app.engine.events import Finished
from app.engine.worker import Worker


class Routes:
    def __init__(
        self,
        worker: Worker,
        served: Callable[[], Served | None],
        on_request: Callable[[int], None] | None,
    ) -> None:
        self._worker = worker
        self._served = served
        self._on_request = on_request
        self._jobs: set[int] = set()
        self._created = int(time.time())

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/chat/completions", self._complete),
            web.get("/v1/models", self._list_models),
            web.get("/v1/models/{name:.+}", self._show_model),
        ]

    def cancel_replies(self) -> None:
        for job in self._jobs:
            self._worker.cancel(job)

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        asked = parse_request(await request.read())
        if (served := self._served()) is None:
            message = "No model is loaded. Choose one in KFlash Chat, or wait until it has loaded."
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, message, "no_model")
        reply = Reply(self._worker, asked.to_job(served), asked.stream)
        self._jobs.add(reply.job)
        try:
            if self._on_request:
                self._on_request(reply.job)
            # No header goes out before this, so a refusal still gets its own status.
            completion = Completion(served.name, await reply.started())
            if asked.stream:
                chunks = completion.chunks(reply.pieces(), asked.stream_options.include_usage)
                return await _stream(request, chunks)
            (finished,) = [piece async for piece in reply.pieces() if isinstance(piece, Finished)]
            return web.json_response(completion.whole(finished))
        finally:
            # aiohttp cancels the handler when its client leaves; this frees the reply's place.
            self._jobs.discard(reply.job)
            self._worker.cancel(reply.job)

    async def _list_models(self, request: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": self._models()})

    async def _show_model(self, request: web.Request) -> web.Response:
        for model in self._models():
            if model["id"] == request.match_info["name"]:
                return web.json_response(model)
        message = "That model is not loaded. GET /v1/models names the one that is."
        raise ApiError(HTTPStatus.NOT_FOUND, message, "model_not_found")

    def _models(self) -> list[Json]:
        about = {"object": "model", "created": self._created, "owned_by": "kflash-chat"}
        return [{"id": served.name} | about] if (served := self._served()) else []


async def _stream(request: web.Request, chunks: AsyncIterator[Json]) -> web.StreamResponse:
    headers = {hdrs.CONTENT_TYPE: "text/event-stream", hdrs.CACHE_CONTROL: "no-cache"}
    response = web.StreamResponse(headers=headers)

    async def send(data: str) -> None:
        await response.write(f"data: {data}\n\n".encode())

    with suppress(ConnectionError):  # the client has left
        await response.prepare(request)
        try:
            async for chunk in chunks:
                await send(json.dumps(chunk))
            await send("[DONE]")
        except ApiError as error:
            await send(json.dumps(error.body()))
    return response
