"""Lets a kernel into a reply only where it has been right and faster on this machine."""

import logging
import platform
from collections.abc import Hashable
from dataclasses import replace
from importlib import metadata
from typing import Generic, Protocol, TypeVar

import mlx.core as mx

from app.engine.metal.trial import Stopwatch, Trial
from app.engine.metal.verdicts import Verdict, VerdictFile, digest
from app.engine.tree.shape import Tree
from app.errors import UserError
from app.i18n import _

log = logging.getLogger(__name__)

Variant = TypeVar("Variant", bound=Hashable, contravariant=True)


class Kernel(Protocol[Variant]):
    @property
    def name(self) -> str: ...

    @property
    def source(self) -> str: ...

    def trial(self, variant: Variant) -> Trial: ...


class FirstUse(Generic[Variant]):
    """MLX compiles a kernel anew for each variant, so each variant gets its own check."""

    def __init__(self, kernel: Kernel[Variant], stopwatch: Stopwatch) -> None:
        self._kernel = kernel
        self._stopwatch = stopwatch
        self._verdicts: dict[Variant, Verdict] = {}
        self.notices: list[str] = []
        self.even_if_slower = False

    def allows(self, variant: Variant, tree: Tree, history: int = 0) -> bool:
        if variant not in self._verdicts:
            self._verdicts[variant] = self._decide(variant)
        verdict = self._verdicts[variant]
        if self.even_if_slower:  # only a kernel that was right has timings
            return any(timing.rows >= len(tree) for timing in verdict.timings)
        return verdict.pays(tree, history)

    def _decide(self, variant: Variant) -> Verdict:
        verdict = Verdict(self._kernel.name, str(variant), self._conditions(), "checking")
        file = VerdictFile.of(verdict.kernel, verdict.variant)
        known = file.load(self.notices.append)
        try:
            if known is None or known.conditions != verdict.conditions:
                # Raises if the mark cannot be left: a crash would then recur at every launch.
                file.store(verdict)
                verdict = self._check(variant, verdict)
            elif known.outcome == "checking":
                verdict = replace(known, outcome="crashed")
            else:
                return known
            file.store(verdict)
        except UserError as error:
            text = _("The Metal {kernel} kernel is not in use. {error}")
            self.notices.append(text.format(kernel=verdict.kernel, error=error))
            return replace(verdict, timings=())
        log.info("The Metal %s kernel for %s %s", verdict.kernel, variant, verdict.summary)
        if verdict.outcome != "right":
            self.notices.append(_rejection(verdict))
        return verdict

    def _check(self, variant: Variant, begun: Verdict) -> Verdict:
        try:
            trial = self._kernel.trial(variant)
            error, limit = trial.compare()
            detail = f"error {error:.1e}, limit {limit:.0e}"
            if error > limit:
                return replace(begun, outcome="wrong", detail=detail)
            timings = trial.time(self._stopwatch)
        except Exception as failure:
            # Compile and launch errors arrive from mx.eval, as whatever C++ threw.
            log.info("The check of the Metal %s kernel raised", begun.kernel, exc_info=True)
            return replace(begun, outcome="failed", detail=_gist(failure))
        return replace(begun, outcome="right", detail=detail, timings=timings)

    def _conditions(self) -> str:
        chip = mx.device_info().get("device_name")
        software = f"macOS {platform.mac_ver()[0]}, MLX {metadata.version('mlx')}"
        return f"{chip}, {software}, source {digest(self._kernel.source)}"


def _rejection(verdict: Verdict) -> str:
    if verdict.outcome == "wrong":
        cause = _("The Metal {kernel} kernel gave wrong results ({detail}).")
    elif verdict.outcome == "failed":
        cause = _("The Metal {kernel} kernel could not run ({detail}).")
    else:
        cause = _("The Metal {kernel} kernel did not finish its check before the app ended.")
    text = _("{cause} Stock operations take its place from now on, which can only cost speed.")
    return text.format(cause=cause.format(kernel=verdict.kernel, detail=verdict.detail))


def _gist(failure: Exception) -> str:
    """A compiler's first complaint, out of pages of output."""
    lines = str(failure).splitlines() or [type(failure).__name__]
    return next((line for line in lines if "error:" in line), lines[0]).strip()[:200]
