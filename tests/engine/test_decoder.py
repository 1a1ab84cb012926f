"""Whole replies of the real SmolLM2-135M."""

import mlx.core as mx
import pytest
from mlx_lm.generate import generate_step
from mlx_lm.utils import load_model

from app.engine.decoder import Decoder
from app.engine.drafters.draft_model import DraftModel
from app.engine.jobs import Generate, Prompt, Turn
from app.engine.options import Sampling, Speculation
from tests.engine.scripted import OFF, always_right, always_wrong, ask, load, write, write_together

QUESTION = "Repeat this twice: the red fox ran over the red hill."
SEEDED = Sampling(0.8, top_p=0.95, top_k=50, min_p=0.01, repetition_penalty=1.1, seed=11)
EIGHT_ROWS = Speculation(rows=8)


@pytest.fixture(scope="module")
def model(small_model):
    return load(small_model)


@pytest.fixture(scope="module")
def plain(model):
    return write(Decoder(model), ask(QUESTION, speculation=OFF, max_tokens=33, ignore_eos=True))


def again(decoder, speculation, **options):
    job = ask(QUESTION, speculation=speculation, **{"max_tokens": 33, "ignore_eos": True} | options)
    return write(decoder, job)


@pytest.mark.parametrize("sampling", [Sampling(), SEEDED], ids=["greedy", "seeded"])
def test_the_same_tokens_on_and_off(model, small_model, sampling):
    off = again(Decoder(model), OFF, sampling=sampling)
    drafter = DraftModel(load(small_model, "4"), model.vocab_size)
    for speculation in (EIGHT_ROWS, Speculation(rows=32), Speculation(rows=4, shape="chain")):
        on = again(Decoder(model, drafter), speculation, sampling=sampling)
        assert on.tokens == off.tokens
        assert on.finished.text == off.finished.text == "".join(r.text for r in on.rounds)
        assert on.rounds[0].rows == speculation.rows
        assert len(on.rounds) < len(off.rounds)
    assert again(Decoder(model, drafter), Speculation(), sampling=sampling).tokens == off.tokens


def test_stock_kernels_give_the_same_tokens_on_and_off_and_those_of_mlx_lm(small_model):
    model = load(small_model, "none", "stock")
    model.tokenizer.chat_template = "{{ messages[0].content }}"  # stock kernels are slow

    def run(speculation, sampling):
        job = ask("yes no yes no yes", speculation=speculation, sampling=sampling, max_tokens=5)
        return write(Decoder(model), job)

    for sampling in (SEEDED, Sampling()):
        on, off = run(Speculation(rows=3), sampling), run(OFF, sampling)
        assert on.tokens == off.tokens
        assert on.rounds[0].rows == 3
    prompt = mx.array(model.tokenizer.encode("yes no yes no yes"))
    stock = generate_step(prompt, load_model(small_model.path)[0], max_tokens=5)
    assert tuple(token for token, _ in stock) == off.tokens
    assert len(on.rounds) < 5


def test_a_drafter_that_is_always_right_fills_every_row(model, plain):
    reply = again(Decoder(model, always_right(plain)), Speculation(rows=8, shape="chain"))
    assert reply.tokens == plain.tokens
    assert [len(round.tokens) for round in reply.rounds] == [8, 8, 8, 8, 1]


def test_a_drafter_that_is_always_wrong_costs_only_speed_and_is_reported(model, plain):
    reply = again(Decoder(model, always_wrong(plain), drafter_name="liar"), EIGHT_ROWS)
    assert reply.tokens == plain.tokens
    assert all(r.nodes[row].source != "scripted" for r in reply.rounds for row in r.path[:2])
    assert [notice for notice in reply.notices if "liar is almost never accepted" in notice]


def test_a_drafter_that_raises_is_dropped_mid_reply(model, plain):
    drafter, right = always_right(plain), always_right(plain).guess
    drafter.guess = lambda at: right(at) if at < plain.started.prompt_tokens + 45 else 1 // 0
    reply = again(Decoder(model, drafter), Speculation(rows=4))
    assert reply.tokens == plain.tokens
    assert ["is not used" in notice for notice in reply.notices] == [True]


def test_each_round_accounts_for_itself(model, plain):
    reply = again(Decoder(model), Speculation())
    position = plain.started.prompt_tokens - 1
    for index, round in enumerate(reply.rounds):
        assert (round.index, round.position) == (index, position)
        assert round.tokens == (
            *(round.nodes[row].token for row in round.path[1:]),
            round.own_token,
        )
        assert max(round.path) < round.rows
        assert round.rule == ("ratio" if index < 16 else "rate")
        assert round.options[0].rows == 1
        chosen = next(option for option in round.options if option.rows == round.rows)
        assert chosen.expected == pytest.approx(round.expected)
        position += len(round.tokens)
    assert len(reply.rounds[0].nodes) >= 8  # a first try never shows an empty panel


@pytest.mark.parametrize("limit", [1, 3, 10])
def test_the_path_is_cut_at_the_length_limit(model, plain, limit):
    reply = again(Decoder(model, always_right(plain)), EIGHT_ROWS, max_tokens=limit)
    assert (reply.tokens, reply.finished.reason) == (plain.tokens[:limit], "length")


def test_the_path_is_cut_at_a_stop_string_and_at_the_end_token(model, plain):
    stop = plain.finished.text[9:14]
    reply = again(Decoder(model, always_right(plain)), EIGHT_ROWS, stop=(stop,))
    assert reply.finished.text == plain.finished.text.partition(stop)[0]
    assert reply.finished.reason == "stop"

    question = "What is 2 + 2? Answer with one number."
    endless = write(Decoder(model), ask(question, speculation=OFF, max_tokens=60, ignore_eos=True))
    ended = write(Decoder(model, always_right(endless)), ask(question, speculation=EIGHT_ROWS))
    assert ended.tokens == endless.tokens[: endless.tokens.index(model.tokenizer.eos_token_id)]


def test_a_toggle_takes_effect_at_the_next_round(model, plain):
    decoder = Decoder(model)

    def toggle():
        decoder.speculation = OFF if decoder.replies[0].rounds % 2 else EIGHT_ROWS

    reply = write(decoder, ask(QUESTION, max_tokens=33, ignore_eos=True), toggle)
    assert reply.tokens == plain.tokens
    assert [round.rule for round in reply.rounds[:4]] == ["fixed", "off", "fixed", "off"]


def test_a_follow_up_reads_only_what_is_new_and_is_the_same_as_from_cold(model):
    decoder = Decoder(model)
    first = again(decoder, EIGHT_ROWS, max_tokens=8)
    turns = (Turn("user", QUESTION), Turn("assistant", first.finished.text), Turn("user", "Why?"))
    job = Generate(Prompt(turns), speculation=EIGHT_ROWS, max_tokens=8)
    follow_up = write(decoder, job)
    assert follow_up.started.reused_tokens == first.started.prompt_tokens + 7
    assert follow_up.tokens == write(Decoder(model), job).tokens


def test_replies_in_one_pass_equal_the_same_replies_alone(model):
    jobs = [
        ask(f"Name {n} fruits.", sampling=Sampling(0.7, seed=n), speculation=how, max_tokens=6 + n)
        for n, how in enumerate([Speculation(), OFF, Speculation(rows=3), None, None])
    ]
    together = write_together(Decoder(model), jobs)
    assert [r.tokens for r in together] == [write(Decoder(model), job).tokens for job in jobs]
    shared = [round for reply in together for round in reply.rounds if round.shares]
    assert max(len(round.shares) for round in shared) == 4
    assert all((round.job, round.rows) in round.shares for round in shared)
