"""Any error on the worker, as the one line that the user sees."""

import logging

from app import paths
from app.engine.events import Failed
from app.errors import UserError
from app.i18n import _

_OUT_OF_MEMORY = ("malloc", "bad_alloc", "unable to allocate", "insufficient memory", "of memory")
_RESERVE_BYTES = 150_000_000
_log = logging.getLogger(__name__)


def require_free_memory() -> None:
    """For the CPU, where running out is no exception: the system kills the process."""
    import psutil

    available = psutil.virtual_memory().available
    if available < _RESERVE_BYTES and available + psutil.swap_memory().free < _RESERVE_BYTES:
        raise MemoryError


def failure(job: int, error: Exception) -> Failed:
    if isinstance(error, UserError):
        return Failed(job, str(error), error.kind)
    _log.error("Job %d failed", job, exc_info=error)
    cause = " ".join(str(error).split())[:200] or type(error).__name__
    if isinstance(error, MemoryError) or any(sign in cause.lower() for sign in _OUT_OF_MEMORY):
        message = _("Out of memory. Close other programs, shorten the chat or use a smaller model.")
    else:
        text = _("The engine failed ({cause}). Try again; the details are in {log}.")
        message = text.format(cause=cause, log=paths.log_file())
    return Failed(job, message, "internal")
