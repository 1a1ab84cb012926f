"""Whole replies of the real SmolLM2-135M."""

from statistics import fmean

import mlx.core as mx
import pytest
from mlx_lm.generate import generate_step
from mlx_lm.utils import load_model

from app.engine.drafters.draft_model import DraftModel
from app.engine.events import HIDDEN_TOKEN
from app.engine.jobs import Generate, Prompt
from app.engine.options import Sampling, Speculation
from app.engine.scheduler import Scheduler
from app.messages import Message
from tests.engine.scripted import (
    OFF,
    always_right,
    always_wrong,
    ask,
    load,
    with_clock,
    write,
    write_together,
)

QUESTION = "Repeat this twice: the red fox ran over the red hill."
SEEDED = Sampling(0.8, top_p=0.95, top_k=50, min_p=0.01, repetition_penalty=1.1, seed=11)
PENALISED = Sampling(presence_penalty=0.6, frequency_penalty=0.3)
EIGHT_ROWS = Speculation(rows=8)


@pytest.fixture(scope="module")
def model(small_model):
    return load(small_model)


@pytest.fixture(scope="module")
def plain(model):
    return write(Scheduler(model), ask(QUESTION, speculation=OFF, max_tokens=33, ignore_eos=True))


def again(scheduler, speculation, **options):
    job = ask(QUESTION, speculation=speculation, **{"max_tokens": 33, "ignore_eos": True} | options)
    return write(scheduler, job)


@pytest.mark.parametrize(
    ("sampling", "rows"),
    [
        pytest.param(Sampling(), 8, id="greedy"),
        pytest.param(SEEDED, 8, id="seeded"),
        pytest.param(PENALISED, 32, id="penalised"),
        pytest.param(Sampling(), 32, id="greedy, wide", marks=pytest.mark.full),
        pytest.param(SEEDED, 32, id="seeded, wide", marks=pytest.mark.full),
    ],
)
def test_the_same_tokens_on_and_off(model, small_model, sampling, rows):
    off = again(Scheduler(model), OFF, sampling=sampling)
    drafter = DraftModel(load(small_model, "draft"), model.vocab_size)
    for speculation in Speculation(rows=rows), Speculation(rows=4, shape="chain"):
        on = again(Scheduler(model, drafter), speculation, sampling=sampling)
        assert on.tokens == off.tokens
        assert on.finished.text == off.finished.text == "".join(r.text for r in on.rounds)
        assert on.rounds[0].rows == speculation.rows
        assert len(on.rounds) < len(off.rounds)
    assert again(Scheduler(model, drafter), Speculation(), sampling=sampling).tokens == off.tokens


EDIT = "Repeat this exactly:\n" + "\n".join(f"total_{n} = price_{n} * {n + 3}" for n in range(9))


def automatic(model, text, tokens, speculation=None):
    """Default settings, on a machine where each further row adds an eighth of a pass."""
    timed, clock = with_clock(model, lambda rows: 35 + 5 * rows)
    job = ask(text, speculation=speculation, max_tokens=tokens, ignore_eos=True)
    return write(Scheduler(timed, clock=clock), job)


@pytest.mark.parametrize(
    ("text", "least", "rows"),
    [(EDIT, 2.0, range(6, 25)), ("Write a poem about rain.", 0.97, range(1, 5))],
    ids=["easy text", "hard text"],
)
def test_by_default_the_tree_fits_the_text_and_the_estimate_is_true(model, text, least, rows):
    on, off = automatic(model, text, 60), automatic(model, text, 60, OFF)
    assert on.tokens == off.tokens
    stats = on.finished.stats
    speed_up = stats.decode_tok_s / off.finished.stats.decode_tok_s
    assert speed_up > least
    assert round(fmean(each.rows for each in on.rounds)) in rows
    assert stats.speed_up == pytest.approx(speed_up, rel=0.15)
    assert stats.speed_up <= stats.tokens_per_round


def test_with_kflash_off_every_round_writes_one_token_and_the_end_token_is_one(model):
    timed, clock = with_clock(model, lambda rows: 40)
    job = ask("What is 2 + 2? Answer with one number.", speculation=OFF)
    finished = write(Scheduler(timed, clock=clock), job).finished
    stats = finished.stats
    assert (finished.reason, stats.rounds) == ("stop", len(finished.token_ids) + 1)
    assert (stats.tokens_per_round, stats.speed_up, stats.decode_tok_s) == (1, 1, 25)
    assert (stats.kflash, stats.plain_reason) == (False, None)


def test_no_round_shows_the_words_of_an_earlier_reply_unless_it_writes_them(model):
    scheduler, secret = Scheduler(model), "The password is purple walrus umbrella."
    first = write(scheduler, ask(f"Repeat this: {secret}", speculation=EIGHT_ROWS, max_tokens=20))
    assert secret in first.finished.text
    job = ask(
        "Repeat this: The password is short.", speculation=Speculation(rows=32), max_tokens=20
    )
    nodes = [node for each in write(scheduler, job).rounds for node in each.nodes]
    assert any(node.token == HIDDEN_TOKEN for node in nodes)
    assert not [node for node in nodes if node.label.strip() in ("purple", "wal", "umbrella")]


def test_stock_kernels_give_the_same_tokens_on_and_off_and_those_of_mlx_lm(small_model, full):
    model = load(small_model, "none", "stock")
    model.tokenizer.chat_template = "{{ messages[0].content }}"  # stock kernels are slow

    def run(speculation, sampling):
        job = ask("yes no yes no yes", speculation=speculation, sampling=sampling, max_tokens=5)
        return write(Scheduler(model), job)

    for sampling in (SEEDED, Sampling()) if full else (Sampling(),):
        on, off = run(Speculation(rows=3), sampling), run(OFF, sampling)
        assert on.tokens == off.tokens
        assert on.rounds[0].rows == 3
    prompt = mx.array(model.tokenizer.encode("yes no yes no yes"))
    stock = generate_step(prompt, load_model(small_model.path)[0], max_tokens=5)
    assert tuple(token for token, _ in stock) == off.tokens
    assert len(on.rounds) < 5


def test_a_drafter_that_is_always_right_fills_every_row(model, plain):
    reply = again(Scheduler(model, always_right(plain)), Speculation(rows=8, shape="chain"))
    assert reply.tokens == plain.tokens
    timing_a_plain_pass = 1
    assert [len(round.tokens) for round in reply.rounds] == [8, 8, 8, timing_a_plain_pass, 8]


def test_a_drafter_that_is_always_wrong_costs_only_speed_and_is_reported(model, plain):
    reply = again(Scheduler(model, always_wrong(plain), drafter_name="liar"), EIGHT_ROWS)
    assert reply.tokens == plain.tokens
    assert all(r.nodes[row].source != "scripted" for r in reply.rounds for row in r.path[:2])
    assert [notice for notice in reply.notices if "liar is almost never accepted" in notice]


def test_a_drafter_that_raises_is_dropped_mid_reply(model, plain):
    drafter, right = always_right(plain), always_right(plain).guess
    drafter.guess = lambda at: right(at) if at < plain.started.prompt_tokens + 45 else 1 // 0
    scheduler = Scheduler(model, drafter, drafter_name="faulty")
    for _ in ("this reply", "the next"):
        reply = again(scheduler, Speculation(rows=4))
        assert reply.tokens == plain.tokens
        assert ["is not used" in notice for notice in reply.notices] == [True]
    assert scheduler.scratch().info.drafter == "lookup"


def test_each_round_accounts_for_itself(model, plain):
    reply = again(Scheduler(model), Speculation())
    position = plain.started.prompt_tokens - 1
    for index, round in enumerate(reply.rounds):
        assert (round.index, round.position) == (index, position)
        assert round.tokens == (
            *(round.nodes[row].token for row in round.path[1:]),
            round.own_token,
        )
        assert max(round.path) < round.rows
        assert round.rule == "rate"
        assert round.options[0].rows == 1
        chosen = next(option for option in round.options if option.rows == round.rows)
        assert chosen.expected == pytest.approx(round.expected)
        position += len(round.tokens)
    assert len(reply.rounds[0].nodes) >= 8  # a first try never shows an empty panel


@pytest.mark.parametrize("limit", [1, 3, 10])
def test_the_path_is_cut_at_the_length_limit(model, plain, limit):
    reply = again(Scheduler(model, always_right(plain)), EIGHT_ROWS, max_tokens=limit)
    assert (reply.tokens, reply.finished.reason) == (plain.tokens[:limit], "length")


def test_the_path_is_cut_at_a_stop_string_and_at_the_end_token(model, plain):
    stop = plain.finished.text[9:14]
    reply = again(Scheduler(model, always_right(plain)), EIGHT_ROWS, stop=(stop,))
    assert reply.finished.text == plain.finished.text.partition(stop)[0]
    assert reply.finished.reason == "stop"

    question = "What is 2 + 2? Answer with one number."
    endless = write(
        Scheduler(model), ask(question, speculation=OFF, max_tokens=60, ignore_eos=True)
    )
    ended = write(Scheduler(model, always_right(endless)), ask(question, speculation=EIGHT_ROWS))
    assert ended.tokens == endless.tokens[: endless.tokens.index(model.tokenizer.eos_token_id)]


def test_a_toggle_takes_effect_at_the_next_round(model, plain):
    scheduler = Scheduler(model)

    def toggle():
        scheduler.speculation = OFF if scheduler.replies[0].totals.rounds % 2 else EIGHT_ROWS

    reply = write(scheduler, ask(QUESTION, max_tokens=33, ignore_eos=True), toggle)
    assert reply.tokens == plain.tokens
    assert [round.rule for round in reply.rounds[:4]] == ["fixed", "off", "fixed", "off"]


def test_a_follow_up_reads_only_what_is_new_and_is_the_same_as_from_cold(model):
    scheduler = Scheduler(model)
    first = again(scheduler, EIGHT_ROWS, max_tokens=8)
    turns = (
        Message.of("user", QUESTION),
        Message.of("assistant", first.finished.text),
        Message.of("user", "Why?"),
    )
    job = Generate(Prompt(turns), speculation=EIGHT_ROWS, max_tokens=8)
    follow_up = write(scheduler, job)
    assert follow_up.started.reused_tokens == first.started.prompt_tokens + 7
    assert follow_up.tokens == write(Scheduler(model), job).tokens


def test_replies_in_one_pass_equal_the_same_replies_alone(model):
    jobs = [
        ask(f"Name {n} fruits.", sampling=Sampling(0.7, seed=n), speculation=how, max_tokens=6 + n)
        for n, how in enumerate([Speculation(), OFF, Speculation(rows=3), None, None])
    ]
    together = write_together(Scheduler(model), jobs)
    assert [r.tokens for r in together] == [write(Scheduler(model), job).tokens for job in jobs]
    shared = [round for reply in together for round in reply.rounds if round.shares]
    assert max(len(round.shares) for round in shared) == 4
    assert all((round.job, round.rows) in round.shares for round in shared)
