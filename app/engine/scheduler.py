"""Admits replies, reads their prompts in turns, and runs their rounds. It owns a loaded model."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter

import mlx.core as mx

from app.engine.budget.budget import Budget
from app.engine.budget.calibration import Setting
from app.engine.drafters.memory import Memory
from app.engine.drafters.protocol import Drafter
from app.engine.drafters.supervisor import Supervisor
from app.engine.events import (
    Calibrated,
    FinishReason,
    ModelInfo,
    Notice,
    Prefill,
    Problem,
    Progress,
    Stage,
    Started,
)
from app.engine.failures import failure, require_free_memory
from app.engine.generation import Generation, Request
from app.engine.model.language_model import LanguageModel
from app.engine.model.vision.splice import Splice
from app.engine.options import MAX_BATCH, Speculation
from app.engine.picking.grammar import Grammars
from app.engine.prefix_cache import CachedSequence, PrefixCache
from app.engine.round import Rounds
from app.engine.run_ahead import RunAheadRounds
from app.engine.text.prompt import Prompter
from app.engine.text.stream import ReplyText
from app.engine.text.vocabulary import Vocabulary
from app.engine.tree.growth import Clock

_CATCH_UP_CHUNKS = 6
_MEMORY_CHECK_STEPS = 8
_CLEAR_CACHE_STEPS = 256  # MLX keeps freed buffers of every size that it has seen


def wall_clock() -> float:
    return 1000 * perf_counter()


class Scheduler:
    def __init__(
        self,
        model: LanguageModel,
        drafter: Drafter | None = None,
        budget: Budget | None = None,
        *,
        name: str = "",
        drafter_name: str = "lookup",
        problems: Sequence[Problem] = (),
        clock: Clock = wall_clock,
    ) -> None:
        self.model = model
        self.speculation = Speculation()  # for the replies that do not bring their own
        self.chunk_limit: int | None = None  # prompt tokens a step, for work that must stop at once
        self.replies: list[Generation] = []
        self.memory = Memory()  # what earlier replies taught recycling
        self.prompter = Prompter(model.tokenizer, model.context_limit, model.vision)
        self.vocabulary = Vocabulary(model.tokenizer)
        self._grammars = Grammars(model)
        template = self.prompter.template
        self.info = ModelInfo(
            name=name,
            family=model.family,
            quantization=model.quantization,
            context_limit=model.context_limit,
            kernels=model.kernels.name,
            drafter=drafter_name,
            tree_refusal=model.tree_refusal,
            can_think=template.has_switch,
            problems=tuple(problems),
            reasons=template.reasons,
            efforts=tuple(effort for effort in template.efforts if effort != "none"),
            default_effort=template.default_effort,
            sees=template.sees,
        )
        self._supervisor = Supervisor(drafter, drafter_name)
        self._clock = clock
        kind = RunAheadRounds if model.kernels.on_gpu else Rounds
        self.rounds = kind(model, budget or Budget(), self._supervisor, clock)
        self._cache = PrefixCache(model.context_limit)
        self._steps = 0
        self._owed_to_rounds = 0.0  # milliseconds by which reading prompts has outrun the rounds
        model.tap(drafter.tap_layers if drafter else ())

    @property
    def has_room(self) -> bool:
        return len(self.replies) < MAX_BATCH

    def scratch(self, budget: Budget | None = None) -> "Scheduler":
        """The same weights with no text seen, and by default a copy of the budget: for trials."""
        return Scheduler(
            self.model,
            self._supervisor.drafter,
            budget or copy.deepcopy(self.rounds.budget),
            name=self.info.name,
            drafter_name="lookup" if self._supervisor.failure else self.info.drafter,
            clock=self._clock,
        )

    def forget_text(self) -> None:
        """Drops the cached prefixes and what recycling remembers. The budget stays."""
        self._cache.clear()
        self.memory = Memory()

    def run(self, requests: Iterable[Request], between: Callable[[], None] = lambda: None) -> None:
        """Writes these replies to their end. `between` runs before each step, and may raise."""
        waiting = list(requests)
        try:
            while waiting or self.replies:
                while waiting and self.has_room:
                    self.start(waiting.pop(0))
                between()
                self.step()
        finally:
            self.cancel_all()

    def start(self, request: Request) -> None:
        try:
            reply = self._admit(request)
        except Exception as error:  # noqa: BLE001 - it ends this reply and no other
            request.post(failure(request.job, error))
            return
        if not self.replies:
            self.rounds.budget.begin_reply()
        self.replies.append(reply)
        job, prompt, limit = request.job, reply.prompt, self.model.context_limit
        started = Started(
            job, prompt.size, reply.reused, limit, prompt.dropped, bool(prompt.opened)
        )
        request.post(replace(started, excerpts=prompt.excerpts))
        request.post(Calibrated(job, self.rounds.budget.calibration.acceptance()))
        lost = self._supervisor.failure
        if lost and lost not in self._supervisor.problems and reply.speculates:
            request.post(Notice(job, lost))  # every later reply is slower for it, too

    def step(self) -> None:
        """Reads a chunk of the waiting prompts, if it is their turn, and then runs one round.

        While both kinds of work wait, each gets half of the time. So a long prompt slows a reply
        that is being written by half at most, and the reply slows the prompt no more than that.
        """
        if self._steps % _MEMORY_CHECK_STEPS == 0 and not self.model.kernels.on_gpu:
            self._attempt(list(self.replies), lambda _: require_free_memory())
        for reply in self.replies:
            reply.speculation = reply.request.generate.speculation or self.speculation
        began = self._clock()
        if self._owed_to_rounds <= 0:
            self.read()
        read = self._clock()
        ready = [reply for reply in self.replies if not reply.unread]
        for batch in self._passes(ready):
            self._attempt(batch, self.rounds.run)
        owed = self._owed_to_rounds + (read - began) - (self._clock() - read)
        self._owed_to_rounds = max(owed, 0.0) if 0 < len(ready) < len(self.replies) else 0.0

        while self._supervisor.problems and self.replies:
            problem = self._supervisor.problems.pop(0)
            for reply in self.replies:
                reply.post(Notice(reply.job, problem))
        for reply in list(self.replies):
            if reply.finish_reason:
                self._finish(reply, reply.finish_reason)
        self._steps += 1
        if self._steps % _CLEAR_CACHE_STEPS == 0:
            mx.clear_cache()

    def read(self) -> None:
        """Reads one chunk, shared evenly among the waiting prompts. A short one needs less."""
        waiting = sorted((reply for reply in self.replies if reply.unread), key=lambda r: r.unread)
        for reply in list(waiting):
            if (splice := reply.sequence.state.splice) and not splice.is_ready:
                waiting.remove(reply)
                self._attempt([reply], partial(self._look, splice))
        left, chunks = self._chunk_size(), {}
        for served, reply in enumerate(waiting):
            chunks[reply] = self._next_chunk(reply, max(1, left // (len(waiting) - served)))
            left -= len(chunks[reply])
        for batch in self._passes(waiting):
            self._attempt(batch, lambda replies: self._prefill({r: chunks[r] for r in replies}))

    def cancel(self, job: int) -> None:
        for reply in list(self.replies):
            if reply.job == job:
                self._finish(reply, "cancelled")

    def cancel_all(self) -> None:
        for reply in list(self.replies):
            self._finish(reply, "cancelled")

    def _admit(self, request: Request) -> Generation:
        began = self._clock()
        prompt = self.prompter.for_reply(request.generate.prompt)
        sequence = self._cache.take(prompt.tokens) or CachedSequence(
            self.model.new_state(), self._supervisor.new_state()
        )
        kept = sequence.state.rewind(sequence.reusable(prompt.tokens))
        del sequence.tokens[kept:]
        sequence.own_prefix = prompt.own_prefix
        if self.model.vision and prompt.pictures:
            sequence.state.splice = Splice(self.model.vision, prompt.pictures, prompt.tokens, kept)
        speculation = request.generate.speculation or self.speculation
        text = ReplyText(request.generate, prompt, self.prompter, self.vocabulary)
        reply = Generation(
            request,
            prompt,
            sequence,
            self.model,
            text,
            self._grammars,
            self.memory,
            speculation,
            began,
        )
        if drafter := self.rounds.drafter_of(reply):
            with self._supervisor.guard():
                drafter.rewind(kept)
        return reply

    def _passes(self, replies: list[Generation]) -> list[list[Generation]]:
        """Replies share a pass, unless the model can take only one sequence at a time."""
        if self.model.tree_refusal:
            return [[reply] for reply in replies]
        return [replies] if replies else []

    def _chunk_size(self) -> int:
        """A fraction of a second, so that Stop is prompt; less while a reply is being written."""
        kernels = self.model.kernels
        alone = 512 if kernels.on_gpu else 16 if kernels.name == "stock" else 128
        alone = min(alone, self.chunk_limit or alone)
        return alone if all(reply.unread for reply in self.replies) else alone // 4

    def _snapshot_points(self, reply: Generation) -> tuple[int, ...]:
        drafter = self.rounds.drafter_of(reply)
        needed = reply.sequence.state.needs_snapshots or (drafter and drafter.needs_snapshots)
        return reply.prompt.snapshot_points if needed else ()

    def _next_chunk(self, reply: Generation, most: int) -> list[int]:
        start = len(reply.sequence.tokens)
        stops = (at for at in self._snapshot_points(reply) if at > start)
        return reply.tokens[start : min([start + min(most, reply.unread), *stops])]

    def _look(self, splice: Splice, replies: list[Generation]) -> None:
        """Runs one layer of the vision tower. A prompt is read once its pictures are encoded."""
        self.rounds.drain()
        replies[0].post(Progress(replies[0].job, Stage("looking"), splice.advance()))

    def _prefill(self, chunks: dict[Generation, list[int]]) -> None:
        self.rounds.drain()
        outputs = self.model.prefill_together([(r.sequence.state, c) for r, c in chunks.items()])
        for (reply, chunk), output in zip(chunks.items(), outputs, strict=True):
            sequence = reply.sequence
            sequence.tokens += chunk
            snapshot = len(sequence.tokens) in self._snapshot_points(reply)
            if snapshot:
                sequence.state.snapshot()
            with self._supervisor.guard():
                self._read_along(reply, chunk, output.taps, snapshot)
            total = reply.prompt.size - 1 - reply.reused
            reply.post(Prefill(reply.job, total - reply.unread, total))
        mx.clear_cache()  # a cache that grew has left buffers of sizes that will not come again

    def _read_along(
        self, reply: Generation, chunk: list[int], taps: mx.array | None, snapshot: bool
    ) -> None:
        """A drafter that is likely to be used reads the prompt now, and not during the reply."""
        if not (drafter := self.rounds.drafter_of(reply)):
            return
        drafter.extend(chunk, taps)
        budget = self.rounds.budget
        setting = Setting(not reply.picker.sampling.is_greedy, beside_drafter=True)
        fit = budget.calibration.fit(drafter.name, setting, 1)
        if reply.speculates and (reply.speculation.rows or budget.drafter_pays(0, 1.0, fit)):
            for _ in range(_CATCH_UP_CHUNKS):  # a bounded amount, so that Stop is prompt
                drafter.catch_up()
            if snapshot and not drafter.is_behind:
                drafter.snapshot()

    def _finish(self, reply: Generation, reason: FinishReason) -> None:
        def keep_cache(_: object) -> None:
            self.rounds.drain()
            reply.sequence.state.flush()
            reply.sequence.state.splice = None

        finished = reply.finished(reason, self._clock())
        finished = replace(finished, stats=replace(finished.stats, excerpts=reply.prompt.excerpts))
        if self._attempt([reply], keep_cache):
            self.replies.remove(reply)
            self._cache.put(reply.sequence)
            self.memory.absorb(reply.recycling.table, saved=reply.request.generate.remember)
            reply.post(Calibrated(reply.job, self.rounds.budget.calibration.acceptance()))
            reply.post(finished)

    def _attempt(
        self, replies: list[Generation], action: Callable[[list[Generation]], None]
    ) -> bool:
        """An error ends the replies that it touched, and frees what may have caused it."""
        try:
            action(replies)
        except Exception as error:  # noqa: BLE001 - the next reply must work
            rounds = self.rounds
            self.rounds = type(rounds)(self.model, rounds.budget, self._supervisor, self._clock)
            self._cache.clear()
            for reply in replies:
                self.replies.remove(reply)
                reply.post(failure(reply.job, error))
            mx.clear_cache()
            return False
        return True
