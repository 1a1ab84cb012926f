"""A loaded model and the replies that it is writing. Replies join and leave between steps."""

from collections.abc import Callable, Iterable, Sequence
from time import perf_counter

import mlx.core as mx

from app.engine.budget.budget import Budget
from app.engine.drafters.protocol import Drafter, DraftState, Source
from app.engine.drafters.recycling import RecyclingTable
from app.engine.drafters.supervisor import Supervisor
from app.engine.events import Calibration, FinishReason, ModelInfo, Notice, Prefill, Started
from app.engine.failures import failure, require_free_memory
from app.engine.model.language_model import LanguageModel
from app.engine.options import MAX_BATCH, Speculation
from app.engine.reply import Reply, Request
from app.engine.rounds.drafting import Grower
from app.engine.rounds.runner import RoundRunner
from app.engine.slots import IdleSlots, Slot
from app.engine.text.prompt import Prompter
from app.engine.text.stream import TextStream
from app.engine.text.vocabulary import Vocabulary

_CATCH_UP_CALLS = 6
_MEMORY_CHECK_STEPS = 8
_CLEAR_CACHE_ROUNDS = 256  # MLX keeps freed buffers of every size that it has seen


class Decoder:
    def __init__(
        self,
        model: LanguageModel,
        drafter: Drafter | None = None,
        budget: Budget | None = None,
        *,
        name: str = "",
        drafter_name: str = "lookup",
        notices: Sequence[str] = (),
        extra_sources: Sequence[Source] = (),
    ) -> None:
        self.model = model
        self.speculation = Speculation()  # for the replies that do not bring their own
        self.replies: list[Reply] = []
        self.prompter = Prompter(model.tokenizer, model.context_limit)
        self.vocabulary = Vocabulary(model.tokenizer)
        self.info = ModelInfo(
            name=name,
            family=model.family,
            quantization=model.quantization,
            context_limit=model.context_limit,
            kernels=model.kernels.name,
            drafter=drafter_name,
            tree_refusal=model.tree_refusal,
            can_think=self.prompter.can_think,
            notices=tuple(notices),
        )
        self._supervisor = Supervisor(drafter, drafter_name)
        self._grower = Grower(
            budget or Budget(),
            self._supervisor,
            self.vocabulary,
            model.row_counts,
            RecyclingTable(),
            extra_sources,
        )
        self._runner = RoundRunner(model, self._grower)
        self._idle = IdleSlots(model.context_limit)
        self._steps = 0
        model.tap(drafter.tap_layers if drafter else ())

    @property
    def budget(self) -> Budget:
        return self._grower.budget

    @budget.setter
    def budget(self, budget: Budget) -> None:
        self._grower.budget = budget

    @property
    def has_room(self) -> bool:
        return len(self.replies) < (1 if self.model.tree_refusal else MAX_BATCH)

    def scratch(self, budget: Budget | None = None) -> "Decoder":
        """The same weights with no text seen, and by default a copy of the budget: for trials."""
        return Decoder(
            self.model,
            self._supervisor.drafter,
            budget or Budget.from_json(self.budget.to_json()),
            name=self.info.name,
            drafter_name=self.info.drafter,
            extra_sources=self._grower.extra_sources,
        )

    def forget_text(self) -> None:
        """Drop the cached prefixes and the recycling table; the budget stays."""
        self._idle.clear()
        self._grower.table = RecyclingTable()

    def run(self, requests: Iterable[Request], between: Callable[[], None] = lambda: None) -> None:
        """Write these replies to their end. `between` runs before each step, and may raise."""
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
            reply = self._new_reply(request)
        except Exception as error:  # noqa: BLE001 - it ends this reply and no other
            request.post(failure(request.job, error))
            return
        self.replies.append(reply)
        job, prompt, limit = request.job, reply.prompt, self.model.context_limit
        request.post(
            Started(
                job, prompt.size, reply.reused, limit, prompt.dropped_turns, prompt.in_reasoning
            )
        )
        request.post(Calibration(job, self.budget.calibrator.acceptance()))

    def read(self) -> None:
        """One chunk of the oldest unread prompt, if there is one."""
        if reading := next((reply for reply in self.replies if not reply.is_prefilled), None):
            self._attempt([reading], lambda: self._prefill(reading))

    def step(self) -> None:
        """One chunk of a prompt, then one round of every reply that is ready."""
        if self._steps % _MEMORY_CHECK_STEPS == 0 and not self.model.kernels.on_gpu:
            self._attempt(list(self.replies), require_free_memory)
        self.read()
        if ready := [reply for reply in self.replies if reply.is_prefilled]:
            speculations = [self._speculation_of(reply) for reply in ready]
            self._attempt(ready, lambda: self._runner.run(ready, speculations))
        while self._supervisor.notices and self.replies:
            text = self._supervisor.notices.pop(0)
            for reply in self.replies:
                reply.request.post(Notice(reply.request.job, text))
        for reply in list(self.replies):
            if reply.finish_reason:
                self._finish(reply, reply.finish_reason)
        self._steps += 1
        if self._steps % _CLEAR_CACHE_ROUNDS == 0:
            mx.clear_cache()

    def cancel(self, job: int) -> None:
        for reply in list(self.replies):
            if reply.request.job == job:
                self._finish(reply, "cancelled")

    def cancel_all(self) -> None:
        for reply in list(self.replies):
            self._finish(reply, "cancelled")

    def _speculation_of(self, reply: Reply) -> Speculation:
        return reply.request.generate.speculation or self.speculation

    def _new_reply(self, request: Request) -> Reply:
        began, generate = perf_counter(), request.generate
        prompt = self.prompter.for_reply(generate.prompt)
        slot = self._idle.take(prompt.tokens) or self._new_slot()
        kept = slot.state.rewind(slot.reusable(prompt.tokens))
        del slot.tokens[kept:]
        slot.own_prefix = prompt.own_prefix
        self._supervisor.call(slot.draft, lambda state: state.rewind(kept))
        stop = generate.stop + (() if generate.ignore_eos else self.prompter.stop_strings)
        stream = TextStream(stop, trim_first_space=not generate.prompt.continue_last)
        eos = frozenset(() if generate.ignore_eos else self.model.tokenizer.eos_token_ids)
        return Reply(request, prompt, slot, stream, eos, self.model.context_limit, began)

    def _new_slot(self) -> Slot:
        return Slot(self.model.new_state(), self._supervisor.new_state())

    def _prefill(self, reply: Reply) -> None:
        self._runner.drain()
        slot, last = reply.slot, len(reply.tokens) - 1
        start, points = len(slot.tokens), reply.prompt.snapshot_points
        if not (slot.state.needs_snapshots or (slot.draft and slot.draft.needs_snapshots)):
            points = ()
        end = min(start + self._chunk_size(), last, *(at for at in points if at > start))
        chunk = reply.tokens[start:end]
        output = self.model.prefill(slot.state, chunk)
        slot.tokens += chunk
        if end in points:
            slot.state.snapshot()
        self._supervisor.call(slot.draft, lambda state: state.extend(chunk, output.taps))
        if self._speculation_of(reply).enabled:
            self._supervisor.call(slot.draft, lambda state: _keep_up(state, end in points))
        if end == last:
            mx.clear_cache()
        reply.request.post(Prefill(reply.request.job, end - reply.reused, last - reply.reused))

    def _chunk_size(self) -> int:
        """A fraction of a second, so that Stop is prompt; less while others are streaming."""
        kernels = self.model.kernels
        alone = 512 if kernels.on_gpu else 16 if kernels.name == "stock" else 128
        return alone // 4 if any(reply.is_prefilled for reply in self.replies) else alone

    def _finish(self, reply: Reply, reason: FinishReason) -> None:
        def keep_cache() -> None:
            self._runner.drain(reply)
            reply.slot.state.flush()

        finished = reply.finished(reason)
        if self._attempt([reply], keep_cache):
            self.replies.remove(reply)
            self._idle.put(reply.slot)
            reply.request.post(Calibration(finished.job, self.budget.calibrator.acceptance()))
            reply.request.post(finished)

    def _attempt(self, replies: Sequence[Reply], action: Callable[[], None]) -> bool:
        """An error ends the replies that it touched, and frees what may have caused it."""
        try:
            action()
        except Exception as error:  # noqa: BLE001 - the next reply must work
            self._runner = RoundRunner(self.model, self._grower)
            self._idle.clear()
            for reply in replies:
                self.replies.remove(reply)
                reply.request.post(failure(reply.request.job, error))
            mx.clear_cache()
            return False
        return True


def _keep_up(state: DraftState, snapshot: bool) -> None:
    """The drafter reads the prompt beside the target, a bounded amount so that Stop is prompt."""
    caught_up = not all(state.catch_up() for _ in range(_CATCH_UP_CALLS))
    if caught_up and snapshot:
        state.snapshot()
