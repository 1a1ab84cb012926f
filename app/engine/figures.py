"""A reply's figures, summed from its own rounds. The footer, the panel and `ask` all show these."""

from collections import Counter
from dataclasses import replace

from app.engine.events import Reason, ReplyStats, Round

_MOSTLY = 0.8  # of the rounds with KFlash on


class Totals:
    def __init__(self) -> None:
        self.rounds = self.written = 0
        self.round_ms = self.draft_ms = self.verify_ms = self.wait_ms = 0.0
        self.plain_ms = 0.0  # what the same rounds would have taken with KFlash off
        self._rounds_on = 0
        self._plain_reasons: Counter[Reason] = Counter()

    def add(self, round_: Round) -> None:
        self.rounds += 1
        self.written += round_.written
        self.round_ms += round_.total_ms
        self.draft_ms += round_.draft_ms
        self.verify_ms += round_.verify_ms
        self.wait_ms += round_.wait_ms
        is_on = round_.rule not in ("off", "unsupported")
        self._rounds_on += is_on
        self.plain_ms += min(round_.plain_ms, round_.total_ms) if is_on else round_.total_ms
        if round_.rows == 1 and round_.reason not in ("off", "trial", "under_way"):
            self._plain_reasons[round_.reason] += 1

    def stats(self, base: ReplyStats) -> ReplyStats:
        """`base` holds what the rounds do not tell: the prompt's size and the times around them.

        The speed-up is the tokens a round, times the share of a round that a plain one takes.
        """
        if not (self.rounds and self.round_ms):
            return base
        tokens_per_round = self.written / self.rounds
        return replace(
            base,
            rounds=self.rounds,
            tokens_per_round=tokens_per_round,
            ms_per_round=self.round_ms / self.rounds,
            draft_ms_per_round=self.draft_ms / self.rounds,
            verify_ms_per_round=self.verify_ms / self.rounds,
            decode_tok_s=1000 * self.written / (self.round_ms + self.wait_ms),
            kflash=self._rounds_on > 0,
            speed_up=tokens_per_round * self.plain_ms / self.round_ms,
            plain_reason=self._plain_reason(),
        )

    def _plain_reason(self) -> Reason | None:
        plain = self._plain_reasons
        if not plain or plain.total() < _MOSTLY * self._rounds_on:
            return None
        return plain.most_common(1)[0][0]
