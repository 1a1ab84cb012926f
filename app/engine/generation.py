"""One reply in progress: its tokens, its picker, its own sources of guesses and its events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from app.engine.budget.calibration import Calibration, Setting
from app.engine.budget.choice import Choice
from app.engine.drafters.lookup import Lookup
from app.engine.drafters.protocol import Candidates, Source
from app.engine.drafters.recycling import Recycling, RecyclingTable, Remembered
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
from app.engine.picking.host import Logits
from app.engine.picking.picker import DevicePicker, HostPicker
from app.engine.picking.ratio import RatioPicker
from app.engine.prefix_cache import CachedSequence
from app.engine.text.prompt import RenderedPrompt
from app.engine.text.stream import TextStream
from app.engine.text.vocabulary import Vocabulary
from app.engine.tree.builder import MAX_CHILDREN, DraftTree, Limits, Sources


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
        vocabulary: Vocabulary,
        memory: RecyclingTable,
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
        self.picker = _picker(generate, speculation, model.kernels.on_gpu, self.tokens)
        self.finish_reason: FinishReason | None = None
        self.totals = Totals()
        self.recycling = Recycling(self.tokens)
        self._lookup: Lookup | None = None
        self._remembered = Remembered(memory, self.recycling)
        self._sourced = len(self.tokens)  # how many of the tokens the sources have been given
        self._vocabulary = vocabulary
        self._takes_trees = not model.tree_refusal
        self._stop_tokens = frozenset(() if generate.ignore_eos else model.tokenizer.eos_token_ids)
        self._end = min(model.context_limit, prompt.size + (generate.max_tokens or 2**62))
        stop = generate.stop + (() if generate.ignore_eos else prompt.stop_strings)
        self._stream = TextStream(stop, trim_first_space=not generate.prompt.continue_last)
        self._text: list[str] = []  # by round
        self._pieces: list[str] = []  # this round's, by token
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
            return DraftTree(self.tokens[-1], self._vocabulary.label)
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
        return self.picker.new_tree(self._vocabulary.label, sources, limits)

    def emit(self, token: int) -> None:
        """Takes the target's next pick."""
        text = ""
        if token in self._stop_tokens:
            self.finish_reason = "stop"
        else:
            self.tokens.append(token)
            text = self._stream.add(self._vocabulary.bytes_of(token))
            if self._stream.stopped:
                self.finish_reason = "stop"
            elif not self.room:
                self.finish_reason = "length"
        self._pieces.append(text + self._stream.finish() if self.finish_reason else text)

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
        text, pieces, self._pieces = "".join(self._pieces), self._pieces, []
        is_first = not self.totals.rounds
        event = Round(
            job=self.job,
            index=self.totals.rounds,
            position=position,
            nodes=tuple(nodes),
            rows=choice.rows,
            path=tuple(path),
            own_token=own_token,
            own_label=self._vocabulary.label(own_token),
            tokens=tuple(self.tokens[position + 1 :]),
            text=text,
            drafted_chars=len(text) - len(pieces[-1]),
            options=choice.options,
            rule=choice.rule,
            rate=timing.rate,
            reason=choice.reason,
            plain_ms=timing.plain_ms,
            draft_ms=timing.drafted - timing.began,
            verify_ms=timing.verified - timing.drafted,
            commit_ms=timing.ended - timing.verified,
            shares=shares,
            wait_ms=0.0 if is_first else timing.began - self._last_round_ended,
        )
        if is_first:
            self._first_token_at = timing.ended
        self._last_round_ended = timing.ended
        self._text.append(text)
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
        text = "".join(self._text) + self._stream.finish()
        emitted = tuple(self.tokens[self.prompt.size :])
        return Finished(self.job, reason, text, emitted, self.totals.stats(around))


def _picker(
    generate: Generate, speculation: Speculation, on_gpu: bool, tokens: list[int]
) -> HostPicker:
    if speculation.accept == "ratio" and not generate.sampling.is_greedy:
        return RatioPicker(generate.sampling, tokens)
    return (DevicePicker if on_gpu else HostPicker)(generate.sampling, tokens)


def _from_other_replies(tree: DraftTree, path: Mapping[int, int]) -> set[int]:
    """The wrong guesses that memory made, with all below them: they can quote another chat."""
    rows: set[int] = set()
    for row, node in enumerate(tree.nodes):
        is_wrong = path.get(node.parent) != node.token
        if node.parent in rows or (is_wrong and node.source == Remembered.name):
            rows.add(row)
    return rows
