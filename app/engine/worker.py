"""The one thread that owns MLX: jobs in, events out. Importing this does not import MLX."""

import itertools
import logging
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from app.engine import events, jobs
from app.engine.events import Event
from app.engine.failures import failure
from app.engine.model.power import WiredMemory, no_sleep
from app.engine.options import ModelSpec, Speculation
from app.errors import BusyError, CancelledError, UserError
from app.i18n import _

if TYPE_CHECKING:
    from app.engine.runtime import Runtime

Listener = Callable[[Event], None]

MAX_QUEUED_REPLIES = 32
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Ticket:
    id: int
    job: jobs.Job
    listener: Listener | None
    cancelled: threading.Event = field(default_factory=threading.Event)


class Worker:
    """Every method may be called from any thread. Listeners run on the worker's."""

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[_Ticket | None] = queue.SimpleQueue()  # None only wakes
        self._ids = itertools.count(1)
        self._open: dict[int, _Ticket] = {}
        self._subscribers: list[Listener] = []
        self._speculation = Speculation()
        self._closing = False
        # The rest belongs to the worker thread.
        self._waiting: list[_Ticket] = []
        self._runtime: Runtime | None = None
        self._while_writing: ExitStack | None = None
        self._wired = WiredMemory()
        self._thread = threading.Thread(target=self._work, name="engine", daemon=True)
        self._thread.start()

    def submit(self, job: jobs.Job, listener: Listener | None = None) -> int:
        """Jobs start in order, so a `Generate` may follow its `Load` at once."""
        if not isinstance(job, jobs.Count):
            for earlier in list(self._open.values()):
                if isinstance(earlier.job, jobs.Task) and earlier.job.yields:
                    earlier.cancelled.set()
        ticket = _Ticket(next(self._ids), job, listener)
        self._open[ticket.id] = ticket
        self._inbox.put(ticket)
        return ticket.id

    def subscribe(self, listener: Listener) -> None:
        self._subscribers.append(listener)

    def cancel(self, job: int) -> None:
        if ticket := self._open.get(job):
            ticket.cancelled.set()
            self._inbox.put(None)

    def set_speculation(self, speculation: Speculation) -> None:
        self._speculation = speculation

    def close(self) -> None:
        """Stops every job, posts their final events and waits for the thread."""
        self._closing = True
        self._inbox.put(None)
        self._thread.join()

    def _work(self) -> None:
        while not self._closing:
            self._collect(wait=not (self._waiting or self._is_writing))
            self._start_what_can()
            if self._runtime and self._is_writing:
                self._runtime.scheduler.speculation = self._speculation
                self._runtime.scheduler.step()
            if not self._is_writing:
                self._rest()
        self._collect(wait=False)
        self._unload()
        if mlx := sys.modules.get("mlx.core"):
            mlx.clear_streams()

    @property
    def _is_writing(self) -> bool:
        return bool(self._runtime and self._runtime.scheduler.replies)

    def _collect(self, wait: bool) -> None:
        """Takes in new jobs, and ends those that were stopped."""
        while wait or not self._inbox.empty():
            try:
                if ticket := self._inbox.get(timeout=self._wired.seconds_left):
                    self._waiting.append(ticket)
            except queue.Empty:
                self._wired.release()
            wait = False
        for ticket in list(self._open.values()):
            if not (ticket.cancelled.is_set() or self._closing):
                continue
            if ticket in self._waiting:
                self._waiting.remove(ticket)
                self._post(ticket, _stopped(ticket))
            elif self._runtime:
                self._runtime.scheduler.cancel(ticket.id)

    def _start_what_can(self) -> None:
        queued = 0
        for ticket in list(self._waiting):
            job = ticket.job
            if ticket.cancelled.is_set() or self._closing:
                continue
            if queued and isinstance(job, jobs.Load | jobs.Unload):
                break
            if isinstance(job, jobs.Generate | jobs.Task) and (queued or not self._can_start(job)):
                queued += 1
                if queued <= MAX_QUEUED_REPLIES:
                    continue
                busy = BusyError(
                    _("Too many replies are waiting. Try again when some have finished.")
                )
                self._post(ticket, failure(ticket.id, busy))
            else:
                self._start(ticket)
            self._waiting.remove(ticket)

    def _can_start(self, job: jobs.Generate | jobs.Task) -> bool:
        if self._runtime is None:
            return True  # and fail
        return (
            not self._is_writing if isinstance(job, jobs.Task) else self._runtime.scheduler.has_room
        )

    def _start(self, ticket: _Ticket) -> None:
        try:
            result = self._perform(ticket)
        except CancelledError:
            result = _stopped(ticket)
        except Exception as error:  # noqa: BLE001 - the thread must outlive any job
            result = failure(ticket.id, error)
        if result:
            self._post(ticket, result)

    def _perform(self, ticket: _Ticket) -> events.FinalEvent | None:
        """None for a reply, which the scheduler finishes."""
        job, report = ticket.job, partial(self._report, ticket)
        if isinstance(job, jobs.Load):
            return events.Loaded(ticket.id, self._load(job.spec, report).scheduler.info)
        if isinstance(job, jobs.Unload):
            self._unload()
            return events.Unloaded(ticket.id)
        if self._runtime is None:
            raise UserError(_("No model is loaded. Choose a model first."))
        scheduler = self._runtime.scheduler
        if isinstance(job, jobs.Count):
            prompt, limit = scheduler.prompter.render(job.prompt), scheduler.info.context_limit
            attached = (each for message in job.prompt.messages for each in message.attachments)
            sizes = tuple(map(scheduler.prompter.attachment_size, attached))
            return events.Counted(
                ticket.id, prompt.size, limit, prompt.dropped, prompt.excerpts, sizes
            )
        if isinstance(job, jobs.ResetBudget):
            self._runtime.reset()
            self._post(ticket, events.Calibrated(ticket.id, ()))
            return events.Done(ticket.id)
        self._stay_awake(self._runtime)
        if isinstance(job, jobs.Task):
            return events.Done(ticket.id, job.run(scheduler, report))
        from app.engine.generation import Request

        scheduler.start(Request(ticket.id, job, partial(self._post, ticket)))
        return None

    def _load(self, spec: ModelSpec, report: jobs.Report) -> "Runtime":
        if self._runtime is None or self._runtime.spec != spec:
            report(events.Stage("starting"), None)
            from app.engine.runtime import Runtime

            model = self._runtime.model_for(spec) if self._runtime else None
            self._unload()
            self._runtime = Runtime(spec, report, model)
        return self._runtime

    def _unload(self) -> None:
        if self._runtime:
            from app.engine.runtime import give_memory_back

            self._runtime.scheduler.cancel_all()
            self._rest()
            self._wired.release()
            self._runtime = None
            give_memory_back()

    def _stay_awake(self, runtime: "Runtime") -> None:
        if self._while_writing is None:
            self._while_writing = ExitStack()
            self._while_writing.callback(runtime.save)
            self._while_writing.enter_context(no_sleep("Writing a reply"))
            if runtime.scheduler.model.kernels.on_gpu:
                self._while_writing.enter_context(self._wired.hold())

    def _rest(self) -> None:
        """After the last running reply: let the machine sleep, and keep what was learned."""
        stack, self._while_writing = self._while_writing, None
        try:
            if stack:
                stack.close()
        except Exception as error:  # noqa: BLE001 - the thread must outlive this too
            problem = events.Problem("stored_file", detail=failure(0, error).message)
            self._tell(self._subscribers, events.Notice(0, problem))

    def _report(self, ticket: _Ticket, stage: events.Stage, fraction: float | None) -> None:
        if ticket.cancelled.is_set() or self._closing:
            raise CancelledError
        self._post(ticket, events.Progress(ticket.id, stage, fraction))

    def _post(self, ticket: _Ticket, event: Event) -> None:
        if isinstance(event, events.FinalEvent):
            self._open.pop(ticket.id, None)
        self._tell([*self._subscribers, *filter(None, [ticket.listener])], event)

    def _tell(self, listeners: list[Listener], event: Event) -> None:
        for listener in listeners:
            try:
                listener(event)
            except Exception:  # noqa: BLE001 - one listener must not stop the engine
                _log.exception("A listener failed on %s", type(event).__name__)


def _stopped(ticket: _Ticket) -> events.FinalEvent:
    if isinstance(ticket.job, jobs.Generate):
        return events.Finished(ticket.id, "cancelled", "", (), events.ReplyStats())
    return events.Cancelled(ticket.id)
