"""The handlers: a body goes through its adapter to the worker, and the reply comes back."""

import asyncio
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from typing import TypeVar

from aiohttp import hdrs, web

from app.api.adapters.anthropic import MessagesBody
from app.api.adapters.base import Body, Json, Writer
from app.api.adapters.chat import ChatBody
from app.api.adapters.completions import CompletionsBody
from app.api.adapters.responses import ResponsesBody
from app.api.errors import ApiError, internal_error, is_anthropic
from app.api.request import Served
from app.engine.events import Counted, Event, Failed, FinalEvent, Finished, Round, Started
from app.engine.jobs import Count, Job
from app.engine.worker import Worker
from app.messages import Part

Deltas = tuple[Part, ...]
Inbox = asyncio.Queue[Deltas | Started | FinalEvent]
E = TypeVar("E", bound=Event)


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
            web.post("/v1/chat/completions", partial(self._reply, ChatBody)),
            web.post("/v1/completions", partial(self._reply, CompletionsBody)),
            web.post("/v1/responses", partial(self._reply, ResponsesBody)),
            web.post("/v1/messages", partial(self._reply, MessagesBody)),
            web.post("/v1/messages/count_tokens", self._count_tokens),
            web.get("/v1/models", self._list_models),
            web.get("/v1/models/{name:.+}", self._show_model),
        ]

    def cancel_replies(self) -> None:
        for job in self._jobs:
            self._worker.cancel(job)

    async def _reply(self, kind: type[Body], request: web.Request) -> web.StreamResponse:
        body, served = kind.parse(await request.read()), self._loaded()
        with self._submitted(body.to_request().to_job(served), body.stream) as (job, inbox):
            if self._on_request:
                self._on_request(job)
            # No header goes out before this, so a refusal still gets its own status.
            writer = body.writer(served.name, _expect(Started, await inbox.get()))
            if body.stream:
                return await _stream(request, writer, inbox)
            return web.json_response(writer.whole(_expect(Finished, await inbox.get())))

    async def _count_tokens(self, request: web.Request) -> web.Response:
        reply = MessagesBody.parse(await request.read()).to_request().to_job(self._loaded())
        with self._submitted(Count(reply.prompt), with_deltas=False) as (_, inbox):
            counted = _expect(Counted, await inbox.get())
            return web.json_response({"input_tokens": counted.prompt_tokens})

    def _loaded(self) -> Served:
        if (served := self._served()) is None:
            message = "No model is loaded. Choose one in KFlash Chat, or wait until it has loaded."
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, message, "no_model")
        return served

    @contextmanager
    def _submitted(self, job: Job, with_deltas: bool) -> Iterator[tuple[int, Inbox]]:
        """The inbox has no limit, so that a slow client cannot hold up the other replies."""
        loop, inbox = asyncio.get_running_loop(), Inbox()

        def hear(event: Event) -> None:  # on the worker's thread
            with suppress(RuntimeError):  # the loop has closed, so no one is left to tell
                if isinstance(event, Started | FinalEvent):
                    loop.call_soon_threadsafe(inbox.put_nowait, event)
                elif isinstance(event, Round) and event.deltas and with_deltas:
                    loop.call_soon_threadsafe(inbox.put_nowait, event.deltas)

        number = self._worker.submit(job, hear)
        self._jobs.add(number)
        try:
            yield number, inbox
        finally:
            # aiohttp cancels the handler when its client leaves; this frees the reply's place.
            self._jobs.discard(number)
            self._worker.cancel(number)

    async def _list_models(self, request: web.Request) -> web.Response:
        models = self._models(request)
        more = {"has_more": False} if is_anthropic(request) else {"object": "list"}
        return web.json_response({**more, "data": models})

    async def _show_model(self, request: web.Request) -> web.Response:
        for model in self._models(request):
            if model["id"] == request.match_info["name"]:
                return web.json_response(model)
        message = "That model is not loaded. GET /v1/models names the one that is."
        raise ApiError(HTTPStatus.NOT_FOUND, message, "model_not_found")

    def _models(self, request: web.Request) -> list[Json]:
        if (served := self._served()) is None:
            return []
        about: Json = {"object": "model", "created": self._created, "owned_by": "kflash-chat"}
        if is_anthropic(request):
            created = datetime.fromtimestamp(self._created, UTC).isoformat()
            about = {"type": "model", "created_at": created, "display_name": served.name}
            about["lifecycle"] = "active"
        return [{"id": served.name} | about]


def _expect(kind: type[E], item: object) -> E:
    """Raises ApiError if the job has failed or was stopped."""
    if isinstance(item, Failed):
        raise ApiError.of_kind(item.kind, item.message)
    if not isinstance(item, kind) or (isinstance(item, Finished) and item.reason == "cancelled"):
        message = "The reply was cut off because the model changed or the server stopped."
        raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, f"{message} Try again.", "interrupted")
    return item


async def _stream(request: web.Request, writer: Writer, inbox: Inbox) -> web.StreamResponse:
    headers = {hdrs.CONTENT_TYPE: "text/event-stream", hdrs.CACHE_CONTROL: "no-cache"}
    response = web.StreamResponse(headers=headers)

    async def send(events: Iterable[Json]) -> None:
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    with suppress(ConnectionError):  # the client has left
        await response.prepare(request)
        try:
            await send(writer.begin())
            while isinstance(item := await inbox.get(), tuple):
                await send(writer.add(item))
            finished = _expect(Finished, item)
            await send([*writer.add(finished.last_deltas), *writer.end(finished)])
            await response.write(writer.terminator)
        except ConnectionError:
            raise
        except Exception as error:  # noqa: BLE001 - the status has gone out, so an event tells it
            failure = error if isinstance(error, ApiError) else internal_error(error)
            await send([writer.failure(failure)])
    return response
