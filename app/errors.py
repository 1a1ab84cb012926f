"""Failures that are told to the user in words, not as a traceback."""

from typing import Literal

FailureKind = Literal["input", "too_long", "busy", "internal"]


class UserError(Exception):
    """Its message is one plain line that names the cause and the remedy."""

    kind: FailureKind = "input"


class TooLongError(UserError):
    """A prompt does not fit in the model's context."""

    kind = "too_long"


class BusyError(UserError):
    """The queue of replies is full."""

    kind = "busy"


class CancelledError(BaseException):
    """Unwinds work that the user stopped. Not an Exception, so no fallback swallows it."""
