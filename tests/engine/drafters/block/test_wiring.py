"""The drafter's context follows the target. Random drafters are never accepted, so a script is."""

import copy
from dataclasses import dataclass, field, replace

import mlx.core as mx
import pytest

from app.engine.drafters.block.drafter import BlockDrafter, BlockState
from app.engine.events import Finished, Notice, Round, Started
from app.engine.generation import Request
from app.engine.jobs import Generate, Prompt
from app.engine.options import Speculation
from app.engine.scheduler import Scheduler
from app.messages import Message
from tests.engine.drafters.block import oracle
from tests.engine.drafters.block.oracle import assert_close
from tests.engine.drafters.block.targets import VOCAB, spell
from tests.engine.scripted import in_place_of_memory

ON, OFF = Speculation(rows=16), Speculation(enabled=False)


class WatchedState(BlockState):
    def expand(self, anchor, paths, depth):
        super().expand(anchor, paths, depth)
        self.passes.append(copy.copy(self))  # it keeps this round's lattice


@dataclass(frozen=True)
class Watched(BlockDrafter):
    passes: list = field(default_factory=list)

    def new_state(self):
        state = WatchedState(self)
        state.passes = self.passes
        return state


class Script:
    """Knows the coming tokens, and puts a likelier wrong one before each, so paths skip rows."""

    name = "script"
    coming = ()

    def candidates(self, path):
        if len(path) >= min(3, len(self.coming)) or path != tuple(self.coming[: len(path)]):
            return ()
        right = self.coming[len(path)]
        return [((right + 1) % VOCAB, 0.5), (right, 0.49)]


def turns_of(*messages):
    return tuple(Message.of(("user", "assistant")[n % 2], spell(m)) for n, m in enumerate(messages))


def drafted_afresh(drafter, text):
    """A new state that has read all but the last token by plain prefill."""
    state, target = drafter.new_state(), drafter.target
    state.extend(text[:-1], target.prefill(target.new_state(), text[:-1]).taps)
    return state


class Chat:
    """Writes replies, and holds each round's lattice against a fresh drafter's."""

    def __init__(self, target, name):
        self.target, self.script = target, Script()
        loaded = oracle.load(name, target)
        # float32 even when acting as a GPU, so that the comparison can be tight
        loaded.model.set_dtype(mx.float32)
        self.fresh = replace(loaded, dtype=mx.float32)
        self.watched = Watched(loaded.model, target, mx.float32)
        self.scheduler = Scheduler(target, self.watched)
        self.scheduler.speculation = ON
        self.plain = Scheduler(target, self.fresh)

    def reply(self, *messages, tokens=10, before_round=lambda index: None, **prompt):
        job = Generate(Prompt(turns_of(*messages), **prompt), max_tokens=tokens, ignore_eos=True)
        expected, self.events, lattices = [], [], {}
        self.plain.run([Request(0, replace(job, speculation=OFF), expected.append)])
        self.script.coming = truth = expected[-1].token_ids

        def hear(event):
            self.events.append(event)
            if isinstance(event, Round):
                self.script.coming = self.script.coming[len(event.tokens) :]
                if self.watched.passes:
                    lattices[event.position] = self.watched.passes.pop()

        with in_place_of_memory(self.script):
            self.scheduler.run([Request(1, job, hear)], lambda: before_round(len(self.of(Round))))
        written = self.of(Finished)[0].token_ids
        assert written == truth[: len(written)]
        assert not [notice for notice in self.of(Notice) if notice.problem.code == "drafter_failed"]
        kept = messages[self.of(Started)[0].dropped :]
        text = [token for message in kept for token in message] + list(written)
        assert lattices
        for position, ours in lattices.items():
            theirs = drafted_afresh(self.fresh, text[: position + 1])
            theirs.expand(text[position], [()], 31)
            oracle.assert_same_lattice(ours, theirs, 2e-3)
        self.checked = sorted(lattices)
        return list(written)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def reused(self):
        return self.of(Started)[0].reused_tokens


QUESTION, FOLLOW_UP = list(range(10, 40)), list(range(50, 62))
PAIRS = [("qwen3", "dflash2"), ("qwen3_5", "lilicorr"), ("qwen3_5", "dflash")]


@pytest.fixture(params=PAIRS[:2], ids=["dense", "hybrid"])
def chat(request, load_target):
    family, name = request.param
    return Chat(load_target(family), name)


@pytest.mark.parametrize(("family", "name"), [*PAIRS, ("nemotron_h", "dspark-nemotron")])
def test_the_context_takes_exactly_the_accepted_path(load_target, family, name):
    chat = Chat(load_target(family), name)
    chat.reply(QUESTION, tokens=17)
    rounds = chat.of(Round)
    assert set(chat.checked) >= {each.position for each in rounds[:-1] if each.rows > 1}
    skipping = [each for each in rounds if each.path != tuple(range(len(each.path)))]
    assert len(skipping) >= 3
    assert max(len(each.path) for each in skipping) >= 3
    assert {"script", name.partition("-")[0]} <= {n.source for r in rounds for n in r.nodes}


def test_through_a_follow_up_a_retry_and_an_edit(chat):
    answer = chat.reply(QUESTION)
    chat.reply(QUESTION, answer, FOLLOW_UP)
    assert chat.reused > len(QUESTION)
    chat.reply(QUESTION, answer, FOLLOW_UP)
    assert chat.reused > len(QUESTION)
    chat.reply(QUESTION, answer, [*FOLLOW_UP[:5], 99, 98])
    assert chat.reused >= len(QUESTION) - 1
    chat.reply([*QUESTION[:20], 7])


def test_through_dropped(load_target):
    chat = Chat(replace(load_target("qwen3_5"), context_limit=80), "dflash")
    answer = chat.reply(QUESTION)
    chat.reply(QUESTION, answer, QUESTION[:9] + list(range(100, 130)), drop_oldest=True)
    assert chat.of(Started)[0].dropped == 2


def test_through_stop(chat):
    answer = chat.reply(QUESTION, before_round=lambda done: done == 2 and chat.scheduler.cancel(1))
    assert chat.of(Finished)[0].reason == "cancelled"
    chat.reply(QUESTION, answer, FOLLOW_UP)
    assert chat.reused > len(QUESTION)


@pytest.mark.parametrize(("family", "kernels"), [("qwen3", "gpu"), ("qwen3_5", "auto")])
def test_through_a_toggle_and_a_long_spell_of_plain_rounds(load_target, family, kernels):
    chat = Chat(load_target(family, kernels), "dflash")

    def toggle(done):
        chat.scheduler.speculation = OFF if 1 <= done < 4 or 5 <= done < 75 else ON

    chat.reply(QUESTION, tokens=90, before_round=toggle)
    assert chat.checked[-1] > chat.of(Round)[74].position


def test_the_whole_loop_matches_the_oracle(load_target):
    io, target = oracle.arrays("target-qwen3"), load_target("qwen3", "stock")
    prompt, greedy = io["prompt"].tolist(), io["greedy"].tolist()
    drafter, events, logits = oracle.load("dflash-b16", target), [], []

    class Recorded(BlockState):
        def predict(self, anchor, depth):
            slots = super().predict(anchor, depth)
            logits.append(slots.logits)
            return slots

    class Recording(BlockDrafter):
        def new_state(self):
            return Recorded(self)

    scheduler = Scheduler(target, Recording(drafter.model, target, drafter.dtype))
    output = target.prefill(target.new_state(), prompt)
    assert_close(output.taps, io["features"])
    assert_close(output.logits, io["logits"])

    job = Generate(Prompt(turns_of(prompt)), speculation=ON, max_tokens=len(greedy))
    scheduler.run([Request(1, job, events.append)])
    assert list(events[-1].token_ids) == greedy
    positions = [event.position for event in events if isinstance(event, Round)]
    anchors = [number for number in range(3) if len(prompt) + number in positions]
    assert len(anchors) >= 2  # a round that accepts a guess steps over one
    for number in anchors:
        ours = logits[positions.index(len(prompt) + number)]
        assert_close(ours, io[f"r{number}.draft_logits"])
