"""The real round on a simulated machine, and a chooser that knows the truth to measure it against.

The target's text is a script. For each position the drafter offers three tokens, and the script's
token is one of them with exactly the chance that the drafter gives it. Time is a number that the
scripted target and drafter advance by known costs.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from heapq import heappop, heappush
from itertools import accumulate, pairwise, product
from types import SimpleNamespace

import mlx.core as mx
import numpy as np

from app.engine.drafters.draft_model import DraftModelState
from app.engine.events import Round
from app.engine.generation import Request
from app.engine.scheduler import Scheduler
from tests.engine.scripted import ask
from tests.engine.tiny_models import VOCAB

PROMPT = 21  # tokens: "hi" in the tiny template
EVERY_COUNT = tuple(range(1, 33))
TILES = {1: 14.4, 4: 19.0, 8: 17.0, 16: 30.0, 32: 58.0}


@dataclass(frozen=True)
class Machine:
    row_counts: tuple[int, ...]
    pass_ms: Callable[[int], float]
    draft_ms: float  # one pass of the drafter
    read_ms: float  # for each token that the drafter reads
    block_depth: int = 0  # how deep one pass drafts; 0 for a draft model


MACHINES = {
    "fast cpu": Machine(EVERY_COUNT, lambda n: 26 + max(1.7 * n, 4.2 * n - 14), 5.0, 0.35),
    "slow cpu": Machine(EVERY_COUNT, lambda n: max(58, 18 + 15.5 * n), 14.0, 1.1),
    "gpu tiles": Machine(
        tuple(TILES), lambda n: TILES[min(t for t in TILES if t >= n)], 3, 0.03, 8
    ),
    "experts": Machine(EVERY_COUNT, lambda n: 10 * n**0.55, 2.0, 0.03, 8),
}
# The Beta distribution of the drafter's confidence in its first token.
TEXTS = {"hard": (2.0, 2.0), "easy": (6.0, 0.7)}


@dataclass(frozen=True)
class Scenario:
    machine: str
    text: str = "hard"  # or "easy", "hard-easy", "easy-hard"
    drafter: str = "good"  # or "useless", or "late": useless for the first third
    replies: int = 1
    tokens: int = 1200
    growth: float = 0.0  # by how much a pass of one row has slowed at the end; more rows, more

    def __str__(self):
        extras = [f"x{self.replies}"] * (self.replies > 1) + ["growing"] * bool(self.growth)
        return "-".join([self.machine.replace(" ", "_"), self.text, self.drafter, *extras])

    def kind_at(self, index):
        """The text's kind, and whether the drafter is right, at the reply's index-th token."""
        kinds = self.text.split("-")
        late = self.drafter == "late" and index < self.tokens // 3
        return kinds[-1 if index >= self.tokens // 2 else 0], self.drafter != "useless" and not late

    def pass_ms(self, rows, index):
        slowing = self.growth * index / self.tokens * (0.8 + 0.2 * rows)
        machine = MACHINES[self.machine]
        return machine.pass_ms(rows) + slowing * machine.pass_ms(1)

    @cached_property
    def script(self):
        """By index: (the target's token, the drafter's offers, the rank of the right one)."""
        dice, steps = random.Random(self.text), []
        for index in range(self.tokens + 200):
            text, is_right = self.kind_at(index)
            first = min(max(dice.betavariate(*TEXTS[text]), 0.02), 0.98)
            second = min(first, 0.5 * (1 - first))
            chances = [first, second, 0.4 * second]
            rank = dice.choices(range(4), [*chances, 1 - sum(chances)])[0]
            tokens = dice.sample(range(256), 4)
            rank = rank if is_right else 3
            steps.append((tokens[rank], list(zip(tokens, chances, strict=False)), rank))
        return steps


@dataclass
class Time:
    """6% noise, a slow drift of 25% each way, a stall in 1% of passes, and bursts if asked for."""

    seed: int = 0
    bursts: range = range(0)  # of passes; 40% of them take 1.5 to 6 times as long
    now: float = 0.0
    true_ms: float = 0.0  # what the same work takes undisturbed
    passes: int = 0

    def __post_init__(self):
        self._dice = random.Random(self.seed)

    def __call__(self):
        return self.now

    def spend(self, ms):
        dice = self._dice
        factor = dice.lognormvariate(0, 0.06) * (1 + 0.25 * math.sin(self.passes / 60 + self.seed))
        if dice.random() < 0.01:
            factor *= dice.uniform(2, 10)
        if self.passes in self.bursts and dice.random() < 0.4:
            factor *= dice.uniform(1.5, 6)
        self.now += ms * factor
        self.true_ms += ms


@dataclass
class Target:
    """Takes the place of a LanguageModel's runner."""

    scenario: Scenario
    time: Time
    kinds = ()

    def run(self, tokens, layout):
        indices = [at + 1 - PROMPT for at in layout.positions.tolist()]
        if indices[0] >= 0:  # not the prompt
            self.time.passes += 1
            self.time.spend(self.scenario.pass_ms(layout.rows, indices[0]))
        logits = np.zeros((1, layout.rows, VOCAB), np.float32)
        logits[0, range(layout.rows), [self.scenario.script[index][0] for index in indices]] = 9
        return mx.array(logits)


class Drafts(DraftModelState):
    """Chooses where to expand as a draft model does, or as a block drafter does."""

    needs_snapshots = False

    def __init__(self, scenario, time):
        self._scenario, self._time, self._machine = scenario, time, MACHINES[scenario.machine]
        self._model = SimpleNamespace(context_limit=10**6)
        self._tokens, self._top, self._read = [], {}, 0

    def candidates(self, path):
        if path in self._top or (self._top and len(path) < self._machine.block_depth):
            return self._scenario.script[len(self._tokens) + 1 - PROMPT + len(path)][1]
        return ()

    def frontier(self, ends):
        if not self._machine.block_depth:
            return super().frontier(ends)
        return [] if self._top else [()], sum(end for path, end in ends.items() if len(path) < 3)

    def expand(self, anchor, paths, depth):
        self._time.spend(self._machine.draft_ms + self._machine.read_ms * self.unread)
        self._read = len(self._tokens)
        self._top.update(dict.fromkeys(paths))

    def extend(self, tokens, taps):
        self._tokens += tokens
        self._top = {}

    @property
    def unread(self):
        return len(self._tokens) - self._read

    def catch_up(self):
        count = min(128, self.unread) if self.is_behind else 0
        self._time.spend(self._machine.read_ms * count)
        self._read += count
        return count

    def rewind(self, length):
        self._tokens, self._read = self._tokens[:length], min(self._read, length)


def simulate(model, scenario, time, budget=None, speculation=None):
    """Returns the scheduler, and each reply's events. `model` lends only its tokenizer."""
    counts = MACHINES[scenario.machine].row_counts
    model = replace(model, runner=Target(scenario, time), row_counts=counts, context_limit=10**5)
    drafter = SimpleNamespace(tap_layers=(), new_state=lambda: Drafts(scenario, time))
    scheduler = Scheduler(model, drafter, budget, clock=time)
    job = ask("hi", max_tokens=scenario.tokens, ignore_eos=True, speculation=speculation)
    events = [[] for _ in range(scenario.replies)]
    scheduler.run(Request(number, job, own.append) for number, own in enumerate(events))
    assert events[0][-1].token_ids == tuple(step[0] for step in scenario.script[: scenario.tokens])
    return scheduler, events


def rounds_of(events):
    return [event for event in events if isinstance(event, Round)]


@cache
def best_ms(scenario):
    """The time that a chooser needs who knows every true cost and chance, but not the text.

    For each stretch of one kind, it has the best of a grid of rules, found in hindsight.
    """
    machine, count = MACHINES[scenario.machine], scenario.tokens
    changes = [at for at in range(1, count) if scenario.kind_at(at) != scenario.kind_at(at - 1)]
    total = 0.0
    for start, end in pairwise([0, *changes, count]):
        times = [sum(scenario.pass_ms(scenario.replies, index) for index in range(start, end))]
        plain = times[0]
        if scenario.kind_at(start)[1]:
            catch_up = machine.read_ms * start * scenario.replies * (scenario.drafter == "late")
            for least in (0.0,) if machine.block_depth else (0.2, 0.35, 0.5, 0.7):
                pace = 1.5
                for _ in range(2):
                    ms = _knowing_ms(scenario, start, end, least, pace)
                    pace = max(1.0, plain / ms)
                    times.append(ms + catch_up)
        total += min(times)
    return total


def _knowing_ms(scenario, start, end, least, pace):
    """A draft model drafts another level while the paths are at least that likely to need one."""
    machine, replies, total = MACHINES[scenario.machine], scenario.replies, 0.0
    indices = [start] * replies
    while (now := sum(indices) // replies) < end:
        rate = pace * replies / scenario.pass_ms(replies, now)
        prices = {n: rate * scenario.pass_ms(n, now) for n in {replies, *machine.row_counts}}
        expanded, wanted = [set() for _ in indices], [[(1.0, ())] for _ in indices]
        while any(wanted):
            nodes = []
            for reply, index in enumerate(indices):
                total += machine.draft_ms * bool(wanted[reply])
                expanded[reply] |= {path for _, path in wanted[reply]}
                own = _best_first(scenario.script, index, expanded[reply], machine.block_depth)
                nodes += [(p, path, reply) for p, path in own]
            nodes.sort(key=lambda node: -node[0])
            gains = [0, *accumulate(p for p, *_ in nodes)]
            sizes = [n for n in prices if 0 <= n - replies < len(gains)]
            rows = max(sizes, key=lambda n: gains[n - replies] - prices[n])
            del nodes[rows - replies :]
            for reply, done in enumerate(expanded):
                ends = [(p, path) for p, path, own in nodes if own == reply and path not in done]
                goes_on = sum(p for p, _ in ends[:4]) >= least and len(done) < 32
                wanted[reply] = ends[:4] if goes_on and not machine.block_depth else []
        total += scenario.pass_ms(rows, now)
        for reply, index in enumerate(indices):
            verified, path = {path for _, path, own in nodes if own == reply}, ()
            while (step := (*path, scenario.script[index + len(path)][2])) in verified:
                path = step
            total += machine.read_ms * (1 + len(path))
            indices[reply] += 1 + len(path)
    return total


def _best_first(script, index, expanded, block_depth):
    """(path probability, path) of the best 31 guesses. A path is a tuple of ranks."""
    nodes, frontier = [], [(-1.0, ())]
    while frontier and len(nodes) < 32:
        negated, path = heappop(frontier)
        nodes.append((-negated, path))
        if path in expanded or len(path) < block_depth:
            for rank, (_, chance) in enumerate(script[index + len(path)][1]):
                heappush(frontier, (negated * chance, (*path, rank)))
    return nodes[1:]


def every_scenario():
    texts, drafters = ("hard", "easy", "hard-easy", "easy-hard"), ("good", "useless", "late")
    for machine, text, drafter in product(MACHINES, texts, drafters):
        if drafter == "good" or "-" not in text:
            yield Scenario(machine, text, drafter)
    for machine, text in product(MACHINES, TEXTS):
        yield Scenario(machine, text, replies=3, tokens=600)
        yield Scenario(machine, text, growth=1.0, tokens=1500)
