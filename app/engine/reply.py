"""One reply in progress: its tokens, its text and its totals. The model's state is elsewhere."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from app.engine.drafters.lookup import Lookup
from app.engine.drafters.recycling import Recycling, RecyclingTable
from app.engine.events import Event, Finished, FinishReason, ReplyStats, Round
from app.engine.jobs import Generate
from app.engine.picking.host import is_greedy
from app.engine.slots import Slot
from app.engine.text.prompt import RenderedPrompt
from app.engine.text.stream import TextStream

Post = Callable[[Event], None]
WatchLogits = Callable[[NDArray[np.float32]], None]


@dataclass(frozen=True)
class Request:
    job: int
    generate: Generate
    post: Post
    watch_logits: WatchLogits | None = None  # gets the row behind each pick


class Reply:
    def __init__(
        self,
        request: Request,
        prompt: RenderedPrompt,
        slot: Slot,
        stream: TextStream,
        stop_tokens: frozenset[int],
        context_limit: int,
        began: float,
    ) -> None:
        self.request = request
        self.prompt = prompt
        self.slot = slot
        self.sampling = request.generate.sampling
        self.sampled = not is_greedy(self.sampling)
        self.seed = secrets.randbits(63) if self.sampling.seed is None else self.sampling.seed
        self.tokens = list(prompt.tokens)  # the prompt and the reply; the last is the anchor
        self.reused = len(slot.tokens)
        self.finish_reason: FinishReason | None = None
        self.rounds = 0
        self.recent_rows = 1.0  # the widest recent choice, fading
        self._stream = stream
        self.stop_tokens = stop_tokens
        self._end = min(context_limit, prompt.size + (request.generate.max_tokens or context_limit))
        self._sources: tuple[Lookup, Recycling] | None = None
        self._sources_length = 0
        self._text: list[str] = []
        self._began = began
        self._decoding_began = self._first_token_at = 0.0
        self._round_ms = self._draft_ms = self._verify_ms = 0.0
        self._speculated = False

    @property
    def is_prefilled(self) -> bool:
        return len(self.slot.tokens) == len(self.tokens) - 1

    @property
    def room(self) -> int:
        """How many more tokens it may emit."""
        return self._end - len(self.tokens)

    def free_sources(self, table: RecyclingTable) -> tuple[Lookup, Recycling]:
        """Brought up to date when asked for, so that they cost nothing while KFlash is off."""
        if self._sources is None:
            self._sources = Lookup(self.tokens), Recycling(table, self.tokens)
        elif new := self.tokens[self._sources_length :]:
            for source in self._sources:
                source.extend(new)
        self._sources_length = len(self.tokens)
        return self._sources

    def emit(self, token: int, data: bytes) -> str:
        """Take the target's next pick, and return the text that it lets the user see."""
        text = ""
        if token in self.stop_tokens:
            self.finish_reason = "stop"
        else:
            self.tokens.append(token)
            text = self._stream.add(data)
            if self._stream.stopped:
                self.finish_reason = "stop"
            elif not self.room:
                self.finish_reason = "length"
        return text + self._stream.finish() if self.finish_reason else text

    def post_round(self, event: Round) -> None:
        if not self.rounds:
            self._first_token_at = perf_counter()
            self._decoding_began = self._first_token_at - event.total_ms / 1000
        self.rounds += 1
        self.recent_rows = max(event.rows, 0.85 * self.recent_rows)
        self._text.append(event.text)
        self._round_ms += event.total_ms
        self._draft_ms += event.draft_ms
        self._verify_ms += event.verify_ms
        self._speculated |= event.rule not in ("off", "unsupported")
        self.request.post(event)

    def finished(self, reason: FinishReason) -> Finished:
        now, rounds = perf_counter(), max(self.rounds, 1)
        emitted = tuple(self.tokens[self.prompt.size :])
        stats = ReplyStats(
            prompt_tokens=self.prompt.size,
            reused_tokens=self.reused,
            rounds=self.rounds,
            tokens_per_round=len(emitted) / rounds,
            ms_per_round=self._round_ms / rounds,
            draft_ms_per_round=self._draft_ms / rounds,
            verify_ms_per_round=self._verify_ms / rounds,
            decode_tok_s=len(emitted) / (now - self._decoding_began),
            ttft_ms=1000 * (self._first_token_at - self._began) if self.rounds else 0.0,
            total_ms=1000 * (now - self._began),
            kflash=self._speculated,
        )
        text = "".join(self._text) + self._stream.finish()
        return Finished(self.request.job, reason, text, emitted, stats)
