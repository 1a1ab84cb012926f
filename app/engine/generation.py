"""One reply in progress: its tokens, its picker, its own sources of guesses and its events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from app.engine.budget.calibration import Calibration, Setting
from app.engine.budget.choice import Choice
from app.engine.drafters.lookup import Lookup
from app.engine.drafters.memory import Memory, Remembered
from app.engine.drafters.protocol import Candidates, Source
from app.engine.drafters.recycling import Recycling
from app.engine.events import (
    HIDDEN_TOKEN,
    Event,
    Finished,
    FinishReason,
    Node,
    ReplyStats,
    Round,
    Rule,
    Share,
)
from app.engine.figures import Totals
from app.engine.jobs import Generate
from app.engine.model.language_model import LanguageModel
from app.engine.options import MAX_ROWS, Speculation
from app.engine.picking.grammar import GrammarPicker, Grammars, grammar_of
from app.engine.picking.host import Logits
from app.engine.picking.picker import DevicePicker, HostPicker
from app.engine.picking.ratio import RatioPicker
from app.engine.prefix_cache import CachedSequence
from app.engine.text.prompt import RenderedPrompt
from app.engine.text.stream import ReplyText
from app.engine.tree.builder import MAX_CHILDREN, DraftTree, Limits, Sources

_LOOP_TOKENS, _LOOP_TURNS, _LONGEST_LOOP = 400, 5, 600  # how much repetition counts as endless


@dataclass(frozen=True)
class Request:
    job: int
    generate: Generate
    post: Callable[[Event], None]
    watch_logits: Callable[[Logits], None] | None = None  # gets the row behind each pick


class Timing(NamedTuple):
    """The clock's readings in one round, and what the budget made of its time."""

    began: float
    drafted: float
    verified: float
    ended: float
    plain_ms: float
    rate: float


class Generation:
    def __init__(
        self,
        request: Request,
        prompt: RenderedPrompt,
        sequence: CachedSequence,
        model: LanguageModel,
        text: ReplyText,
        grammars: Grammars,
        memory: Memory,
        speculation: Speculation,
        began: float,
    ) -> None:
        generate = request.generate
        self.request, self.job, self.post = request, request.job, request.post
        self.prompt = prompt
        self.sequence = sequence
        self.speculation = speculation  # the scheduler changes it when the settings change
        self.tokens = list(prompt.tokens)  # the prompt and the reply; the last is the anchor
        self.reused = len(sequence.tokens)
        self._text = text
        self.picker = self._new_picker(grammars, model.kernels.on_gpu)
        self.finish_reason: FinishReason | None = None
        self.totals = Totals()
        self.recycling = Recycling(self.tokens)
        self._lookup: Lookup | None = None
        self._remembered = Remembered(memory, self.recycling)
        self._sourced = len(self.tokens)  # how many of the tokens the sources have been given
        self._label = text.vocabulary.label
        self._takes_trees = not model.tree_refusal
        writes_on = generate.ignore_eos and not isinstance(self.picker, GrammarPicker)
        self._stop_tokens = frozenset(() if writes_on else model.tokenizer.eos_token_ids)
        self._end = min(model.context_limit, prompt.size + (generate.max_tokens or 2**62))
        self._began = began
        self._first_token_at = self._last_round_ended = 0.0

    @property
    def unread(self) -> int:
        """The prompt's tokens that the target has yet to read. Its last is the first anchor."""
        return len(self.tokens) - 1 - len(self.sequence.tokens)

    @property
    def room(self) -> int:
        """How many more tokens it may emit."""
        return self._end - len(self.tokens)

    @property
    def speculates(self) -> bool:
        return self.speculation.enabled and self._takes_trees

    @property
    def rule(self) -> Rule:
        if not self.speculation.enabled:
            return "off"
        return (
            "unsupported" if not self._takes_trees else "fixed" if self.speculation.rows else "rate"
        )

    def new_tree(self, drafter: Source | None, calibration: Calibration) -> DraftTree:
        """Only the anchor, until it is built. The sources cost nothing while KFlash is off."""
        if not self.speculates:
            return DraftTree(self.tokens[-1], self._label)
        new, self._sourced = self.tokens[self._sourced :], len(self.tokens)
        self.recycling.extend(new)
        if self._lookup is None:
            self._lookup = Lookup(self.tokens)
        else:
            self._lookup.extend(new)
        free = self._lookup, self.recycling, self._remembered
        sources = Sources(free, drafter, calibration, Setting(not self.picker.sampling.is_greedy))
        children = 1 if self.speculation.shape == "chain" else MAX_CHILDREN
        limits = Limits(min(MAX_ROWS, self.room) - 1, children, self._stop_tokens)
        return self.picker.new_tree(self._label, sources, limits)

    def emit(self, token: int) -> None:
        """Takes the target's next pick."""
        if token in self._stop_tokens:
            self._text.add(None)
            self.finish_reason = "stop"
            return
        self.tokens.append(token)
        written = len(self.tokens) - self.prompt.size
        if self._text.add(token):
            # Under a grammar, a reply that a stop string has cut must not pass for a whole one.
            self.finish_reason = "length" if isinstance(self.picker, GrammarPicker) else "stop"
        elif self._text.is_complete:
            self.finish_reason = "stop"
        elif not self.room:
            self.finish_reason = "length"
        elif self.request.generate.stop_repeating and written % 32 == 0:
            self.finish_reason = "repeating" if _loops(self.tokens[-min(written, 3000) :]) else None

    def show_logits(self, logits: mx.array, row: int) -> None:
        if watch := self.request.watch_logits:
            watch(np.asarray(logits.astype(mx.float32))[row].copy())

    def recycle(self, tree: DraftTree, path: Mapping[int, int], tops: Sequence[Candidates]) -> None:
        hidden = _from_other_replies(tree, path)
        for row, top in enumerate(tops):
            if row not in hidden:
                self.recycling.learn(tree.paths[row], top, row in path)

    def end_round(
        self,
        tree: DraftTree,
        choice: Choice,
        path: Mapping[int, int],
        timing: Timing,
        shares: tuple[Share, ...],
    ) -> Round:
        """Posts the round's event, and returns it."""
        nodes: list[Node] = list(tree.nodes)
        for row in _from_other_replies(tree, path):
            nodes[row] = nodes[row]._replace(token=HIDDEN_TOKEN, label="")
        position = len(self.sequence.tokens) - len(path)
        *_, own_token = path.values()
        text, drafted_chars, deltas = self._text.end_round(is_last=bool(self.finish_reason))
        is_first = not self.totals.rounds
        event = Round(
            job=self.job,
            index=self.totals.rounds,
            position=position,
            nodes=tuple(nodes),
            rows=choice.rows,
            path=tuple(path),
            own_token=own_token,
            own_label=self._label(own_token),
            tokens=tuple(self.tokens[position + 1 :]),
            text=text,
            drafted_chars=drafted_chars,
            options=choice.options,
            rule=choice.rule,
            rate=timing.rate,
            reason=choice.reason,
            plain_ms=timing.plain_ms,
            draft_ms=timing.drafted - timing.began,
            verify_ms=timing.verified - timing.drafted,
            commit_ms=timing.ended - timing.verified,
            shares=shares,
            deltas=deltas,
            wait_ms=0.0 if is_first else timing.began - self._last_round_ended,
        )
        if is_first:
            self._first_token_at = timing.ended
        self._last_round_ended = timing.ended
        self.totals.add(event)
        self.post(event)
        return event

    def finished(self, reason: FinishReason, now: float) -> Finished:
        around = ReplyStats(
            prompt_tokens=self.prompt.size,
            reused_tokens=self.reused,
            ttft_ms=self._first_token_at - self._began if self.totals.rounds else 0.0,
            total_ms=now - self._began,
        )
        text, parts, last = self._text.finish()
        emitted = tuple(self.tokens[self.prompt.size :])
        stats = self.totals.stats(around)
        stop, reasoned = self._text.stop_string, self._text.reasoning_tokens
        return Finished(self.job, reason, text, emitted, stats, parts, last, stop, reasoned)

    def _new_picker(self, grammars: Grammars, on_gpu: bool) -> HostPicker:
        job = self.request.generate
        if grammar := grammar_of(job, self._text, grammars):
            return GrammarPicker(job.sampling, self.tokens, grammars, grammar, self._text)
        if self.speculation.accept == "ratio" and not job.sampling.is_greedy:
            return RatioPicker(job.sampling, self.tokens)
        return (DevicePicker if on_gpu else HostPicker)(job.sampling, self.tokens)


def _from_other_replies(tree: DraftTree, path: Mapping[int, int]) -> set[int]:
    """The wrong guesses that memory made, with all below them: they can quote another chat."""
    rows: set[int] = set()
    for row, node in enumerate(tree.nodes):
        is_wrong = path.get(node.parent) != node.token
        if node.parent in rows or (is_wrong and node.source == Remembered.name):
            rows.add(row)
    return rows


def _loops(tokens: Sequence[int]) -> bool:
    """Whether they end in the same stretch many times over."""
    text = np.array(tokens)
    for period in (np.flatnonzero(text[-2 : -_LONGEST_LOOP - 2 : -1] == text[-1]) + 1).tolist():
        length = max(_LOOP_TOKENS, _LOOP_TURNS * period)
        if length <= len(text) and (text[period - length :] == text[-length:-period]).all():
            return True
    return False
