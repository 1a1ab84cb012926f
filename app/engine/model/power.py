"""Keeps a Mac at full speed while it works: no App Nap or sleep, and the weights wired in memory.

Either may fail, which costs only speed. Neither does anything on Linux.
"""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

log = logging.getLogger(__name__)

# Wiring takes a noticeable time for a large model, so it outlasts the pause between two replies.
# It ends after that because wired memory cannot be paged out for other programs.
STAY_WIRED_S = 180.0


@contextmanager
def no_sleep(reason: str) -> Iterator[None]:
    """Holds off App Nap and idle sleep. `pmset -g assertions` shows the reason."""
    with ExitStack() as stack:
        try:
            if sys.platform == "darwin":
                stack.enter_context(_activity(reason))
        except Exception:  # PyObjC has errors of its own
            log.warning("Could not hold off sleep", exc_info=True)
        yield


@contextmanager
def _activity(reason: str) -> Iterator[None]:
    import objc
    from Foundation import NSActivityUserInitiated, NSProcessInfo

    with objc.autorelease_pool():  # only the main thread has one that is ever drained
        process = NSProcessInfo.processInfo()
        activity = process.beginActivityWithOptions_reason_(NSActivityUserInitiated, reason)
    try:
        yield
    finally:
        with objc.autorelease_pool():
            process.endActivity_(activity)


class WiredMemory:
    """MLX's wired limit: how much of its memory macOS must keep resident for the GPU.

    mlx-lm's `wired_limit` does the same for one reply, and prints to stdout, where `ask` writes.
    """

    def __init__(self) -> None:
        self._limit_before: int | None = None  # None: not wired
        self._until = 0.0

    @property
    def seconds_left(self) -> float | None:
        """Until `release` is due, or None if nothing is wired."""
        return None if self._limit_before is None else max(0.0, self._until - time.monotonic())

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Memory stays wired after the block, until `release`."""
        import mlx.core as mx

        if self._limit_before is None:
            try:
                if limit := mx.device_info().get("max_recommended_working_set_size"):
                    mx.synchronize()  # the limit must not change under an evaluation
                    self._limit_before = mx.set_wired_limit(int(limit))
            except (ValueError, RuntimeError):
                log.warning("Could not wire the model's memory", exc_info=True)
        try:
            yield
        finally:
            self._until = time.monotonic() + STAY_WIRED_S

    def release(self) -> None:
        before, self._limit_before = self._limit_before, None
        if before is not None:
            import mlx.core as mx

            try:
                mx.synchronize()
                mx.set_wired_limit(before)
            except (ValueError, RuntimeError):
                log.warning("Could not unwire the model's memory", exc_info=True)
