"""Stands between the round and a drafter, so that a bad drafter costs only speed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from app.engine.budget.calibration import Fit
from app.engine.drafters.protocol import Drafter, DrafterError, DraftState
from app.engine.events import Problem

_RARELY = 0.3
_PATIENCE = 6  # rounds
_log = logging.getLogger(__name__)


def drafter_failed(name: str, error: Exception) -> Problem:
    if isinstance(error, DrafterError):
        return Problem("drafter_failed", name=name, cause=str(error))
    _log.info("The drafter %s failed", name, exc_info=error)
    cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
    return Problem("drafter_failed", name=name, cause=cause)


class Supervisor:
    def __init__(self, drafter: Drafter | None, name: str) -> None:
        self.drafter = drafter
        self.problems: list[Problem] = []  # for the scheduler to post and clear
        self.failure: Problem | None = None  # why the drafter was dropped
        self._name = name
        self._bad_rounds = 0
        self._has_told = False

    def new_state(self) -> DraftState | None:
        with self.guard():
            return self.drafter.new_state() if self.drafter else None
        return None

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Any error inside drops the drafter, and the replies go on with the free sources."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - whatever it is, the reply can go on
            self.drafter, self.failure = None, drafter_failed(self._name, error)
            self.problems.append(self.failure)

    def watch(self, fit: Fit) -> None:
        """Tells the user, once, of a drafter whose sure guesses are rarely accepted."""
        self._bad_rounds = self._bad_rounds + 1 if fit.reliability(optimism=1.0) < _RARELY else 0
        if self._bad_rounds == _PATIENCE and not self._has_told:
            self._has_told = True
            self.problems.append(Problem("drafter_rarely_right", name=self._name))
