"""A reply's figures, summed from its own rounds. The footer, the panel and `ask` all show these."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from app.engine.events import Reason, ReplyStats, Round

_MOSTLY = 0.8  # of the rounds with KFlash on


def is_on(round_: Round) -> bool:
    """Whether KFlash was at work in this round, even if it then checked nothing."""
    return round_.rule not in ("off", "unsupported")


def kept_sources(round_: Round) -> list[str]:
    """The source of each accepted guess. Empty if the round's tree was dropped."""
    return [round_.nodes[row].source for row in round_.path[1:]]


class Totals:
    def __init__(self) -> None:
        self.rounds = self.rounds_on = self.written = 0
        self.round_ms = self.draft_ms = self.verify_ms = self.wait_ms = 0.0
        self.plain_ms = 0.0  # what the same rounds would have taken with KFlash off
        self.kept_lengths: Counter[int] = Counter()  # rounds, by the guesses that they accepted
        self.kept_by_source: Counter[str] = Counter()  # accepted guesses whose source is known
        self._plain_reasons: Counter[Reason] = Counter()

    @property
    def kept(self) -> int:
        """The accepted guesses. Each round's last token is the target's own."""
        return self.written - self.rounds

    def add(self, round_: Round, sources: Iterable[str] = ()) -> None:
        """`sources` are the round's `kept_sources`, which a recording keeps apart from its tree."""
        self.rounds += 1
        self.written += round_.written
        self.round_ms += round_.total_ms
        self.draft_ms += round_.draft_ms
        self.verify_ms += round_.verify_ms
        self.wait_ms += round_.wait_ms
        self.rounds_on += is_on(round_)
        self.plain_ms += min(round_.plain_ms, round_.total_ms) if is_on(round_) else round_.total_ms
        self.kept_lengths[round_.written - 1] += 1
        self.kept_by_source.update(sources)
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
            kflash=self.rounds_on > 0,
            speed_up=tokens_per_round * self.plain_ms / self.round_ms,
            plain_reason=self._plain_reason(),
        )

    def _plain_reason(self) -> Reason | None:
        plain = self._plain_reasons
        if not plain or plain.total() < _MOSTLY * self.rounds_on:
            return None
        return plain.most_common(1)[0][0]
