"""One of the worker's replies, as asyncio sees it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from http import HTTPStatus

from app.api.errors import ApiError
from app.engine.events import Event, Failed, FinalEvent, Finished, Round, Started
from app.engine.jobs import Generate
from app.engine.worker import Worker
from app.messages import Part

Deltas = tuple[Part, ...]
Item = Deltas | Started | FinalEvent


class Reply:
    """The worker never waits for a reader: text that is not read yet piles up here."""

    def __init__(self, worker: Worker, job: Generate, streamed: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._items: asyncio.Queue[Item] = asyncio.Queue()
        self._streamed = streamed
        self.job = worker.submit(job, self._hear)

    async def started(self) -> Started:
        """Waits out the queue. Raises ApiError if the prompt is refused."""
        item = await self._items.get()
        if not isinstance(item, Started):
            raise _failure(item)
        return item

    async def pieces(self) -> AsyncIterator[Deltas | Finished]:
        """Deltas as they come if the reply is streamed, then `Finished`; or raises ApiError."""
        while isinstance(item := await self._items.get(), tuple):
            yield item
        if not isinstance(item, Finished) or item.reason == "cancelled":
            raise _failure(item)
        yield item

    def _hear(self, event: Event) -> None:
        """Runs on the worker's thread."""
        if isinstance(event, Started | FinalEvent):
            self._post(event)
        elif isinstance(event, Round) and event.deltas and self._streamed:
            self._post(event.deltas)

    def _post(self, item: Item) -> None:
        with suppress(RuntimeError):  # the loop has closed, so no one is left to tell
            self._loop.call_soon_threadsafe(self._items.put_nowait, item)


def _failure(item: Item) -> ApiError:
    if isinstance(item, Failed):
        return ApiError.of_kind(item.kind, item.message)
    message = "The reply was cut off because the model changed or the server stopped. Try again."
    return ApiError(HTTPStatus.SERVICE_UNAVAILABLE, message, "interrupted")
