"""Keeps a Mac at full speed while a reply is written: weights wired in memory, and no App Nap."""

import ctypes
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import mlx.core as mx

from app.engine.model.language_model import LanguageModel

log = logging.getLogger(__name__)

FOUNDATION = "/System/Library/Frameworks/Foundation.framework/Foundation"
USER_INITIATED = 0x00FFFFFF  # NSActivityUserInitiated: no App Nap and no idle sleep
REASON = b"Writing a reply"


@contextmanager
def keep_awake(model: LanguageModel) -> Iterator[None]:
    """Either half may fail, at the cost of speed alone. Does nothing on Linux."""
    with ExitStack() as stack:
        for wanted, measure in ((model.kernels.on_gpu, _wired), (_on_mac(), _no_app_nap)):
            try:
                if wanted:
                    stack.enter_context(measure())
            except (OSError, AttributeError, ValueError, RuntimeError):
                log.warning("Could not keep the machine at full speed", exc_info=True)
        yield


def _on_mac() -> bool:
    return sys.platform == "darwin"


@contextmanager
def _wired() -> Iterator[None]:
    """As mlx-lm's `wired_limit`, which also prints to stdout, where `ask` writes its reply."""
    limit = mx.device_info().get("max_recommended_working_set_size")
    if limit is None:
        yield
        return
    mx.synchronize()  # the limit must not change under an evaluation
    before = mx.set_wired_limit(int(limit))
    try:
        yield
    finally:
        mx.synchronize()
        mx.set_wired_limit(before)


@contextmanager
def _no_app_nap() -> Iterator[None]:
    objc = _ObjectiveC()
    pool = objc.send(objc.find("NSAutoreleasePool"), "new")  # our thread has none of its own
    try:
        process = objc.send(objc.find("NSProcessInfo"), "processInfo")
        reason = objc.send(objc.find("NSString"), "stringWithUTF8String:", ctypes.c_char_p(REASON))
        options = ctypes.c_uint64(USER_INITIATED)
        activity = objc.send(process, "beginActivityWithOptions:reason:", options, reason)
        objc.send(activity, "retain")
    finally:
        objc.send(pool, "drain")
    try:
        yield
    finally:
        if activity:
            objc.send(process, "endActivity:", activity)
            objc.send(activity, "release")


class _ObjectiveC:
    """Every call gets an exact prototype: arm64 passes variadic arguments another way."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(FOUNDATION)  # its symbols include the runtime's

    def find(self, name: str) -> ctypes.c_void_p:
        if not (found := self._call("objc_getClass", ctypes.c_char_p(name.encode()))):
            raise OSError(f"no Objective-C class {name}")
        return found

    def send(self, receiver: ctypes.c_void_p, message: str, *arguments: Any) -> ctypes.c_void_p:
        selector = self._call("sel_registerName", ctypes.c_char_p(message.encode()))
        return self._call("objc_msgSend", receiver, selector, *arguments)

    def _call(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        prototype = ctypes.CFUNCTYPE(ctypes.c_void_p, *map(type, arguments))
        return ctypes.c_void_p(prototype((name, self._library))(*arguments))
