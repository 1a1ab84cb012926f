"""Stands between the round loop and a drafter, so that a bad one costs only speed."""

import logging
from collections.abc import Callable
from typing import TypeVar

from app.engine.drafters.protocol import Drafter, DrafterError, DraftState

T = TypeVar("T")

_TRIAL_ROUNDS = 12
_RARELY = 0.1
_log = logging.getLogger(__name__)


def failure_notice(name: str, error: Exception) -> str:
    if not isinstance(error, DrafterError):
        _log.info("The drafter %s failed", name, exc_info=error)
    cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
    return f"The drafter {name} is not used: {cause}. KFlash goes on with lookup and recycling."


class Supervisor:
    def __init__(self, drafter: Drafter | None, name: str) -> None:
        self.drafter = drafter
        self.notices: list[str] = []  # for the round loop to post and clear
        self._name = name
        self._tried = self._hit = 0

    @property
    def is_on_trial(self) -> bool:
        """A new drafter runs for a few rounds whatever the budget thinks, to show its worth."""
        return self._tried < _TRIAL_ROUNDS

    @property
    def is_rarely_right(self) -> bool:
        return not self.is_on_trial and self._hit < _RARELY * self._tried

    def new_state(self) -> DraftState | None:
        return self.drafter.new_state() if self.drafter else None

    def call(self, state: DraftState | None, action: Callable[[DraftState], T]) -> T | None:
        """None if there is no drafter, or if this call failed and there is none any more."""
        if state is None or self.drafter is None:
            return None
        try:
            return action(state)
        except Exception as error:  # noqa: BLE001 - whatever it is, the reply can go on
            self.drafter = None
            self.notices.append(failure_notice(self._name, error))
            return None

    def observe(self, hit: bool) -> None:
        """Whether the target's first pick of a round was among the drafter's candidates."""
        self._tried += 1
        self._hit += hit
        if self._tried == _TRIAL_ROUNDS and self.is_rarely_right:
            self.notices.append(
                f"The drafter {self._name} is almost never accepted, so it may not belong to this "
                "model. KFlash relies on lookup and recycling while that lasts."
            )
