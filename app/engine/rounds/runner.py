"""The round: draft, choose, verify, commit, for one reply or for several in one pass."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter

import mlx.core as mx

from app.engine.budget import choice
from app.engine.budget.budget import Prices
from app.engine.events import Calibration, Node, Round, Share
from app.engine.model.language_model import Feed, LanguageModel
from app.engine.options import Speculation
from app.engine.reply import Reply
from app.engine.rounds import ratio
from app.engine.rounds.drafting import Grower, Grown
from app.engine.rounds.sizing import Bid, Size, Sizer
from app.engine.rounds.verification import Accepted, Verification
from app.engine.tree.builder import Draft
from app.engine.tree.shape import Tree

_ONE_ROW = Tree.chain(1)
_PLAIN_STREAK = 4  # plain choices in a row before passes start to run ahead


@dataclass
class _Part:
    """One reply's share of a round."""

    reply: Reply
    speculation: Speculation
    grown: Grown
    speculates: bool
    size: Size

    @property
    def draft(self) -> Draft:
        return self.grown.draft


class RoundRunner:
    def __init__(self, model: LanguageModel, grower: Grower) -> None:
        self._model = model
        self._grower = grower
        self._on_gpu = model.kernels.on_gpu
        self._ahead: tuple[Verification, Speculation] | None = None
        self._plain_streak = 0

    def run(self, replies: Sequence[Reply], speculations: Sequence[Speculation]) -> None:
        budget = self._grower.budget
        ahead = self._take_ahead(replies, speculations)
        began = perf_counter()
        context = sum(len(reply.tokens) for reply in replies) // len(replies)
        prices = budget.prices(len(replies), context)
        parts = self._plan(replies, speculations, prices, held_plain=ahead is not None)
        drafted = perf_counter()

        checks = [ahead] if ahead else self._verify(parts)
        if self._should_run_ahead(parts, checks[0]):
            self._run_ahead(parts[0], checks[0])
        mx.eval([check.arrays for check in checks])
        verified = perf_counter()

        outcomes = [self._settle(part, check) for part, check in zip(parts, checks, strict=True)]
        speculating = any(part.speculates for part in parts)
        refitted = speculating and budget.calibrator.end_round()
        ended = perf_counter()

        times = (1000 * (drafted - began), 1000 * (verified - drafted), 1000 * (ended - verified))
        rows = sum(part.size.rows for part in parts)
        pass_ms = times[1] + times[2]
        prices.curve.record(rows, pass_ms)
        plain_ms = budget.costs.curve(1, context).cost(1)
        if speculating:
            tokens = sum(len(outcome.picks) for outcome in outcomes)
            budget.record_round(prices.curve, len(parts), rows, tokens, times[0], pass_ms)
            plain_ms = budget.paces[1].plain_ms or plain_ms
        shares = tuple(Share(part.reply.request.job, part.size.rows) for part in parts)
        for part, outcome in zip(parts, outcomes, strict=True):
            event = self._event(part, outcome, prices.rate, plain_ms, times, shares)
            part.reply.post_round(event)
            if refitted:
                part.reply.request.post(Calibration(event.job, budget.calibrator.acceptance()))

    def drain(self, reply: Reply | None = None) -> None:
        """Wait for the pass that ran ahead (if it is `reply`'s) and drop it, uncommitted."""
        if self._ahead and reply in (None, self._ahead[0].reply):
            (check, _), self._ahead = self._ahead, None
            mx.eval(check.arrays)

    def _plan(
        self,
        replies: Sequence[Reply],
        speculations: Sequence[Speculation],
        prices: Prices,
        held_plain: bool,
    ) -> list[_Part]:
        began = perf_counter()
        parts = [
            self._draft(reply, speculation, prices, len(replies))
            for reply, speculation in zip(replies, speculations, strict=True)
        ]
        if not any(part.speculates for part in parts):
            return parts
        draft_ms = 1000 * (perf_counter() - began)
        sizer = Sizer(self._grower.budget, prices, self._model.row_counts, draft_ms)
        bids = [
            Bid(
                part.draft,
                part.speculation.rows if part.speculates else 1,
                early=part.reply.rounds < choice.RATIO_ROUNDS,
            )
            for part in parts
        ]
        sizes = sizer.together(bids) if len(bids) > 1 else [sizer.alone(bids[0], held_plain)]
        for part, size in zip(parts, sizes, strict=True):
            if part.speculates:
                part.size = size
        return parts

    def _draft(self, reply: Reply, speculation: Speculation, prices: Prices, replies: int) -> _Part:
        refusal = self._model.tree_refusal
        plain = Size(1, (), "off", "KFlash is off: one token a round.", prefers_plain=True)
        if refusal:
            plain = Size(1, (), "unsupported", refusal, prefers_plain=True)
        elif speculation.enabled:
            grown = self._grower.grow(reply, speculation, prices, replies)
            return _Part(reply, speculation, grown, True, plain)
        token = reply.tokens[-1]
        anchor = Node(token, self._grower.vocabulary.label(token), -1, 0, "anchor", 1.0, 1.0, 1.0)
        return _Part(reply, speculation, Grown(Draft([anchor], [()]), None, None), False, plain)

    def _verify(self, parts: Sequence[_Part]) -> list[Verification]:
        feeds = []
        for part in parts:
            nodes = part.draft.nodes[: part.size.rows]
            tree = Tree(tuple(node.parent for node in nodes)) if len(nodes) > 1 else _ONE_ROW
            feeds.append(Feed(part.reply.slot.state, mx.array([n.token for n in nodes]), tree))
        return [
            Verification(
                part.reply,
                feed,
                output,
                part.reply.slot.tokens,
                on_gpu=self._on_gpu,
                learn=part.speculates,
                chain=part.grown.chain,
            )
            for part, feed, output in zip(parts, feeds, self._model.verify(feeds), strict=True)
        ]

    def _should_run_ahead(self, parts: Sequence[_Part], check: Verification) -> bool:
        part = parts[0]
        plain = len(parts) == 1 and part.size.prefers_plain
        self._plain_streak = self._plain_streak + 1 if plain else 0
        return (
            plain
            and check.device_picks is not None
            and part.reply.room > 1
            and (not part.speculates or self._plain_streak >= _PLAIN_STREAK)
        )

    def _run_ahead(self, part: _Part, check: Verification) -> None:
        """Start the next pass on the still-lazy token, so that Python's time hides behind it."""
        assert check.device_picks is not None
        reply = part.reply
        mx.async_eval(check.arrays)
        check.commit([0])
        feed = Feed(reply.slot.state, check.device_picks, _ONE_ROW)
        (output,) = self._model.verify([feed])
        ahead = Verification(reply, feed, output, reply.tokens, on_gpu=True, learn=part.speculates)
        mx.async_eval(ahead.arrays)
        self._ahead = ahead, part.speculation

    def _take_ahead(
        self, replies: Sequence[Reply], speculations: Sequence[Speculation]
    ) -> Verification | None:
        if self._ahead is None:
            return None
        check, speculation = self._ahead
        if list(replies) != [check.reply] or speculations[0] != speculation:
            self.drain()
            return None
        self._ahead = None
        return check

    def _settle(self, part: _Part, check: Verification) -> Accepted:
        slot, draft = part.reply.slot, part.draft
        _, recycling = part.reply.free_sources(self._grower.table) if check.top else (None, None)
        outcome = check.accept(draft, self._grower.vocabulary)
        check.commit(outcome.path)
        consumed = [draft.nodes[row].token for row in outcome.path]
        slot.tokens += consumed
        self._grower.supervisor.call(
            slot.draft, lambda state: state.extend(consumed, check.taps(outcome.path))
        )
        if check.top and recycling:
            with suppress(FloatingPointError):  # in a rejected row, it harms nothing
                for row, top in enumerate(check.top.read()):
                    recycling.learn(draft.paths[row], top, row in outcome.path)
            self._calibrate(part, outcome)
        return outcome

    def _calibrate(self, part: _Part, outcome: Accepted) -> None:
        """A cut node teaches as much as a verified one: its parent's pick is known either way."""
        record, chain = self._grower.budget.calibrator.record, part.grown.chain
        pick_after = dict(zip(outcome.path, outcome.picks, strict=True))
        for node in part.draft.nodes[: part.size.rows if chain else None]:
            if node.parent in pick_after:
                source = ratio.SOURCE if chain else node.source
                q = chain.confidence(node.depth) if chain else node.q
                accepted = node.token == pick_after[node.parent]
                record(source, part.reply.sampled, node.depth, q, node.p, accepted)
        if part.grown.drafter_offer is not None:
            self._grower.supervisor.observe(outcome.picks[0] in part.grown.drafter_offer)

    def _event(
        self,
        part: _Part,
        outcome: Accepted,
        rate: float,
        plain_ms: float,
        times: tuple[float, float, float],
        shares: tuple[Share, ...],
    ) -> Round:
        reply, size = part.reply, part.size
        position = len(reply.slot.tokens) - len(outcome.path)
        return Round(
            job=reply.request.job,
            index=reply.rounds,
            position=position,
            nodes=tuple(part.draft.nodes),
            rows=size.rows,
            path=tuple(outcome.path),
            own_token=outcome.picks[-1],
            own_label=self._grower.vocabulary.label(outcome.picks[-1]),
            tokens=tuple(reply.tokens[position + 1 :]),
            text=outcome.text,
            drafted_chars=outcome.drafted_chars,
            options=size.options,
            rule=size.rule,
            rate=rate,
            reason=size.reason,
            plain_ms=plain_ms,
            draft_ms=times[0],
            verify_ms=times[1],
            commit_ms=times[2],
            shares=shares if len(shares) > 1 else (),
        )
