"""Whole chats through the round loop, for every family, as target and as draft model."""

from functools import cache, partial

import mlx.core as mx
import pytest
from mlx_lm.generate import generate_step
from mlx_lm.utils import load_model as load_stock

from app.engine.drafters.draft_model import DraftModel
from app.engine.jobs import Generate, Prompt
from app.engine.options import Sampling, Speculation
from app.engine.scheduler import Scheduler
from app.engine.tree.builder import DraftTree
from app.messages import Message
from tests.engine.model.support import BY_KIND
from tests.engine.scripted import OFF, in_place_of_memory, write, write_together
from tests.engine.tiny_models import VOCAB

ON = Speculation(rows=5)
LENGTH = 6
FIRST = (Message.of("user", "Why is it blue?"),)


def job(turns, speculation, length=LENGTH, **options):
    return Generate(
        Prompt(turns), speculation=speculation, max_tokens=length, ignore_eos=True, **options
    )


class Decoy:
    """Takes row 1 with a wrong guess, so that accepted paths skip a row."""

    name = "decoy"

    def candidates(self, path):
        return () if path else [(0, 0.01)]


def decoy_first(tree, path, children=DraftTree.children):
    """However the decoy is calibrated, it ranks with the best guess, and nothing grows under it."""
    real = [] if path == (0,) else children(tree, path)
    if path or not real:
        return real
    both = [(real[0][0], 0), *(each for each in real if each[1])]
    return [(p / 2, token) for p, token in both]  # halved, so that they still add up to 1 at most


class WatchedDrafter(DraftModel):
    """Notes its best guess after each anchor. A model is always right about itself."""

    def __init__(self, model):
        super().__init__(model, VOCAB)
        self.guesses = []

    def new_state(self):
        state = super().new_state()
        expand = state.expand

        def watched(anchor, paths, depth):
            is_first = not state.candidates(())
            expand(anchor, paths, depth)
            if is_first:
                self.guesses.append(state.candidates(())[0][0])

        state.expand = watched
        return state


def stop_after(scheduler, rounds):
    def between():
        if scheduler.replies and scheduler.replies[0].totals.rounds >= rounds:
            scheduler.cancel_all()

    return between


def chat(scheduler, speculation):
    """Yields the name, the turns and the reply of each step of a chat."""
    first = write(scheduler, job(FIRST, speculation))
    yield "first", FIRST, first
    history = (*FIRST, Message.of("assistant", first.finished.text[:4]))
    turns = (*history, Message.of("user", "And at dusk?"))
    yield "follow-up", turns, write(scheduler, job(turns, speculation))
    yield "regenerate", turns, write(scheduler, job(turns, speculation))
    turns = (*history, Message.of("user", "And on Mars?"))
    stopped = write(scheduler, job(turns, speculation, 100), stop_after(scheduler, 1))
    assert stopped.finished.reason == "cancelled"
    yield "edit, stopped", turns, stopped
    turns = (
        *turns,
        Message.of("assistant", stopped.finished.text[:1] or "?"),
        Message.of("user", "Go on"),
    )
    yield "after the stop", turns, write(scheduler, job(turns, speculation))


def stock_reply(module, tokenizer, turns):
    messages = [{"role": turn.role, "content": turn.text} for turn in turns]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
    return tuple(token for token, _ in generate_step(mx.array(prompt), module, max_tokens=LENGTH))


@pytest.mark.parametrize("family", BY_KIND)
@in_place_of_memory(Decoy())
def test_a_chat_is_mlx_lms_with_kflash_on_and_off(family, tiny, load, monkeypatch):
    monkeypatch.setattr(DraftTree, "children", decoy_first)
    model = load(family)
    expected = cache(partial(stock_reply, load_stock(tiny(family).path)[0], model.tokenizer))
    for speculation in (OFF, ON):
        drafter, rounds = WatchedDrafter(model), []
        scheduler = Scheduler(model, drafter)
        for name, turns, reply in chat(scheduler, speculation):
            assert reply.tokens == expected(turns)[: len(reply.tokens)], name
            assert reply.notices == []
            rounds += reply.rounds
            # One token a byte: nothing before the last reply is read again.
            assert reply.started.reused_tokens >= sum(len(turn.text) for turn in turns[:-2])
            if name == "regenerate":
                assert reply.started.prompt_tokens - reply.started.reused_tokens < 20
    assert any(each.path[-1] >= len(each.path) for each in rounds), "no path skipped a row"
    assert drafter.guesses == [each.tokens[0] for each in rounds if each.rows > 1]


@pytest.mark.parametrize("family", ["gpt_oss", "qwen3_5", "nemotron_h"])
def test_seeded_replies_are_the_same_in_company_as_alone_and_plain(family, load):
    model = load(family)
    chats = [(Message.of("user", "?" * count),) for count in (1, 2, 3, 4)]

    def jobs(speculation):
        return [
            job(turns, speculation, 40 - 10 * seed, sampling=Sampling(temperature=0.3, seed=seed))
            for seed, turns in enumerate(chats)
        ]

    together = write_together(Scheduler(model), jobs(ON))
    alone = [write(Scheduler(model), each) for each in jobs(OFF)]
    assert [reply.tokens for reply in together] == [reply.tokens for reply in alone]
    assert any(len(each.shares) > 1 for each in together[0].rounds)


@pytest.mark.parametrize("family", ["gpt2", "falcon_h1"])
def test_a_refused_model_still_chats(family, tiny, load):
    model, stock = load(family), load_stock(tiny(family).path)[0]
    for _, turns, reply in chat(Scheduler(model), ON):
        assert reply.tokens == stock_reply(stock, model.tokenizer, turns)[: len(reply.tokens)]
        assert {each.rule for each in reply.rounds} == {"unsupported"}
