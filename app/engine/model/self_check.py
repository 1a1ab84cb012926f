"""Proves at load time that a model's tree pass matches its plain decoding, or refuses trees."""

import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import mlx.core as mx

from app.engine.events import Problem, Stage, can_be_overridden
from app.engine.jobs import Report
from app.engine.model.hooks import Subclasses
from app.engine.model.language_model import Feed, LanguageModel, SelfCheck, has_experts
from app.engine.model.layout import StructureError
from app.engine.model.runners import TreeRunner
from app.engine.tree.shape import Tree
from app.i18n import _

log = logging.getLogger(__name__)

STAGE = Stage("checking")
TEXT = "Long ago a small red fox left her quiet forest and walked to the sea, where she met two old"
OTHER_STARTS = (5, 10)  # tokens into TEXT, for a second opinion


class Probe(NamedTuple):
    """The checked path ends in the last row and skips others, so every kind of slip shows."""

    history: int
    tree: Tree
    limit: float
    limit_with_experts: float  # rounding alone can send a row to other experts
    every_kernel: bool = False  # also those that are slower than stock operations at this size

    @property
    def path(self) -> list[int]:
        return self.tree.path_to(len(self.tree) - 1)


# On SmolLM2, a right pass scores up to 0.04 and a broken one 0.37 or more (BRIEF: 0.11 or more).
THOROUGH = Probe(4, Tree((-1, 0, 1, 2, 0, 0, 3, 5)), 0.15, 0.25)
BRIEF = Probe(1, Tree((-1, 0, 0)), 0.08, 0.15)  # for kernels on which a row takes seconds
# Metal's attention kernel serves only longer histories. This comes on top of THOROUGH, since a long
# history hides much of a wrong mask.
LONG = THOROUGH._replace(history=64, every_kernel=True)


class NotFiniteError(Exception):
    """Plain decoding itself gives NaN or infinity."""


def with_trees(
    plain: LanguageModel,
    probes: Sequence[Probe],
    report: Report,
    known: SelfCheck | None = None,
    override: bool = False,
) -> LanguageModel:
    """The model hooked for trees if it passes, or passed as `known`; else plain, with why.

    `override` hooks a model whose numbers are off, for when the limit is what is wrong.
    """
    if known:
        return _hooked(plain, lambda _: known)
    model = _hooked(plain, _judge(plain, probes, (0,), report))
    if model.self_check and not model.self_check.passed and has_experts(plain.module):
        # Rounding can tip a near-tie between two experts, which moves a row as far as a fault
        # would. A near-tie belongs to one text, so two other texts can outvote it.
        model = _hooked(plain, _judge(plain, probes, OTHER_STARTS, report))
    if override and (failed := model.self_check) and can_be_overridden(model.tree_refusal):
        model = _hooked(plain, lambda _: failed, override=True)
        model.problems += (Problem("self_check_ignored", score=failed.score, limit=failed.limit),)
    return model


def _judge(
    plain: LanguageModel, probes: Sequence[Probe], starts: Sequence[int], report: Report
) -> Callable[[LanguageModel], SelfCheck]:
    """Gives the worst result of these probes on these texts."""
    trials = [_Trial(plain, probe, start, report) for probe in probes for start in starts]
    return lambda hooked: max((t.judge(hooked) for t in trials), key=lambda check: check.score)


def _hooked(
    plain: LanguageModel, judge: Callable[[LanguageModel], SelfCheck], override: bool = False
) -> LanguageModel:
    subclasses = Subclasses()
    check = None
    try:
        runner = TreeRunner(plain.module, plain.kernels, subclasses)
        hooked = dataclasses.replace(plain, runner=runner)
        check = judge(hooked)
        log.info("Self-check of %s: %s", plain.family, check)
        if check.passed or override:
            return dataclasses.replace(hooked, self_check=check)
        reason = _("checking several tokens in one pass gives it other results than one at a time")
    except StructureError as error:
        reason = str(error)
    except Exception:  # a model that we have never seen can fail in any way under the hooks
        log.info("The tree pass of %s failed", plain.family, exc_info=True)
        reason = _("its layers cannot check several tokens in one pass")
    subclasses.restore()
    overridable = check is not None and math.isfinite(check.score)
    refusal = Problem("no_trees", cause=reason, overridable=overridable)
    return dataclasses.replace(plain, tree_refusal=refusal, self_check=check, row_counts=(1,))


class _Trial:
    """Made before the model is hooked, since mlx-lm's own decoding is the reference."""

    def __init__(self, plain: LanguageModel, probe: Probe, start: int, report: Report) -> None:
        self._probe = probe
        self._report = report
        count = probe.history + len(probe.tree) + 1
        tokens = [token % plain.vocab_size for token in plain.tokenizer.encode(TEXT)]
        text = (tokens * (start + count))[start:]
        self._line = text[: probe.history + len(probe.path) + 1]  # history, path, one more
        on_path = dict(zip(probe.path, self._line[probe.history :], strict=False))
        self._rows = [on_path.get(row, text[-1 - row]) for row in range(len(probe.tree))]
        self._expected = self._one_at_a_time(plain)
        if not mx.isfinite(self._expected).all():
            raise NotFiniteError

    def judge(self, hooked: LanguageModel) -> SelfCheck:
        probe = self._probe
        limit = probe.limit_with_experts if has_experts(hooked.module) else probe.limit
        with hooked.kernels.even_if_slower() if probe.every_kernel else nullcontext():
            return SelfCheck(self._distance(self._as_tree(hooked)), limit)

    def _one_at_a_time(self, model: LanguageModel) -> mx.array:
        state = model.new_state()
        self._report(STAGE, None)
        model.prefill(state, self._line[: self._probe.history])
        steps = self._line[self._probe.history :]
        return mx.concatenate(
            [self._step(model, Feed(state, mx.array([t]), Tree.chain(1)), [0]) for t in steps]
        )

    def _as_tree(self, model: LanguageModel) -> mx.array:
        state = model.new_state()
        self._report(STAGE, None)
        model.prefill(state, self._line[: self._probe.history])
        tree = Feed(state, mx.array(self._rows), self._probe.tree)
        after = Feed(state, mx.array(self._line[-1:]), Tree.chain(1))
        on_path = self._step(model, tree, self._probe.path)
        return mx.concatenate([on_path, self._step(model, after, [0])])

    def _step(self, model: LanguageModel, feed: Feed, path: list[int]) -> mx.array:
        self._report(STAGE, None)
        (output,) = model.verify([feed])
        logits = output.logits[mx.array(path)].astype(mx.float32)
        mx.eval(logits)
        output.commit(path)
        return logits

    def _distance(self, logits: mx.array) -> float:
        """The worst row's error against its spread. A constant added to a row changes nothing."""
        error = (logits - self._expected).std(axis=1)
        ratios = error / mx.maximum(self._expected.std(axis=1), 1e-12)
        return float(mx.where(mx.isnan(ratios), mx.inf, ratios).max())
