"""Carries the worker's events to the UI thread, a frame's worth at a time."""

from collections import deque
from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, Signal

from app.engine.events import Event, FinalEvent
from app.engine.jobs import Job
from app.engine.worker import Worker
from app.ui.background import delayed

FRAME_MS = 16

Listener = Callable[[Event], None]


class Bridge(QObject):
    posted = Signal(object)  # every event of every job, in order, before its job's own listener
    _woken = Signal()

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self.worker = worker
        self._events: deque[Event] = deque()
        self._listeners: dict[int, Listener] = {}
        self._awake = False
        self._timer = delayed(self, FRAME_MS, self._deliver)
        self._woken.connect(self._timer.start, Qt.ConnectionType.QueuedConnection)
        worker.subscribe(self._collect)

    def submit(self, job: Job, listener: Listener) -> int:
        """`listener` hears the job's events on the UI thread."""
        job_id = self.worker.submit(job)
        self._listeners[job_id] = listener
        return job_id

    def owns(self, job: int) -> bool:
        return job in self._listeners

    def close(self) -> None:
        """Stops the worker and delivers the final events, so that every reply is saved."""
        self.worker.close()
        self._deliver()

    def _collect(self, event: Event) -> None:
        """Runs on the worker thread, so it does as little as it can."""
        self._events.append(event)
        if not self._awake:
            self._awake = True
            self._woken.emit()

    def _deliver(self) -> None:
        self._awake = False
        try:
            for _ in range(len(self._events)):
                self._dispatch(self._events.popleft())
        finally:
            if self._events:  # even after a listener's bug, the rest must arrive
                self._timer.start()

    def _dispatch(self, event: Event) -> None:
        self.posted.emit(event)
        find = self._listeners.pop if isinstance(event, FinalEvent) else self._listeners.get
        if listener := find(event.job, None):
            listener(event)
