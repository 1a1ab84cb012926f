"""Reading one file in a short-lived process, under a deadline and a cap on memory.

PDFium is not thread-safe, a native parser can crash or hang on a damaged file, and one long call
that holds the GIL would freeze the window. The child takes a line with the language of its
messages, a line with the file's name, and then its bytes. It answers with one line of JSON,
followed by a picture's bytes.
"""

import json
import logging
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, cast

from app import i18n
from app.chats import limits
from app.chats.attachments import refusals
from app.errors import CancelledError, UserError
from app.messages import Attachment, File, Image

BUNDLE_FLAG = "--attachment-child"  # packaging/bundle/launch.py answers it by calling `main`
_POLL_SECONDS = 0.02

log = logging.getLogger(__name__)


def convert(name: str, data: bytes, cancelled: Callable[[], bool]) -> Attachment:
    import psutil

    # A third of the time at least and all of it from 2 MB, so a small file that hangs ends soon.
    seconds = limits.ATTACHMENT_SECONDS * min(1, (1 + len(data) / 10**6) / 3)
    deadline = time.monotonic() + seconds
    with _start() as child, ThreadPoolExecutor(1, "attachment") as pipes:
        try:
            answer = pipes.submit(child.communicate, f"{i18n.current()}\n{name}\n".encode() + data)
            while wait([answer], _POLL_SECONDS).not_done:
                if cancelled():
                    raise CancelledError
                if time.monotonic() > deadline:
                    raise refusals.too_slow(name, seconds)
                # Watched from outside, because macOS enforces no limit on a process's memory.
                with suppress(psutil.Error):  # it has just ended
                    if psutil.Process(child.pid).memory_info().rss > limits.ATTACHMENT_MEMORY_BYTES:
                        raise refusals.too_much_memory(name)
        finally:
            child.kill()
    output, errors = answer.result()
    if child.returncode != 0:
        details = errors.decode(errors="replace")[-4000:]
        log.error("Reading %s ended with status %d\n%s", name, child.returncode, details)
        raise refusals.crashed(name)
    line, _, picture = output.partition(b"\n")
    result = json.loads(line)
    if "refusal" in result:
        raise UserError(result["refusal"])
    if picture:
        return Image(name, result["media_type"], picture, tuple(result["notices"]))
    return File(name, result["text"], tuple(result["notices"]), tuple(result["pages"]))


def _command() -> list[str]:
    if getattr(sys, "frozen", False):
        return [sys.executable, BUNDLE_FLAG]
    # -P: a Python file in the user's current folder must not be imported.
    return [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        _command(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A bundle's launcher then sets the library path again, which launch.py has taken away.
        env={**os.environ, "PYINSTALLER_RESET_ENVIRONMENT": "1"},
    )


def main() -> None:
    """The child's side. Its own limits hold if the parent dies or falls behind."""
    from app.chats.attachments import reading

    signal.alarm(2 * limits.ATTACHMENT_SECONDS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        with suppress(ValueError):  # a lower limit is in force already
            resource.setrlimit(resource.RLIMIT_DATA, (2 * limits.ATTACHMENT_MEMORY_BYTES,) * 2)
    language, name = (sys.stdin.buffer.readline().decode().removesuffix("\n") for _ in range(2))
    i18n.use(cast(i18n.Language, language))
    result: dict[str, Any]
    try:
        result = vars(reading.convert(name, sys.stdin.buffer.read()))
    except UserError as refusal:
        result = {"refusal": str(refusal)}
    except MemoryError:
        result = {"refusal": str(refusals.too_much_memory(name))}
    picture = result.pop("data", b"")
    sys.stdout.buffer.write(json.dumps(result, ensure_ascii=False).encode() + b"\n" + picture)
