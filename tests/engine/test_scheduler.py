"""Prompts and replies take turns. Time is a count of rows, so nothing here depends on speed."""

from dataclasses import replace
from types import SimpleNamespace

import mlx.core as mx
import pytest

from app.engine.events import Prefill
from app.engine.generation import Request
from app.engine.scheduler import Scheduler
from tests.engine.scripted import OFF, Written, ask, load, with_clock, write, write_together
from tests.engine.tiny_models import write_tiny_model

LONG, SHORT = ask("word " * 800, max_tokens=1), ask("hi", speculation=OFF, max_tokens=48)


@pytest.fixture(scope="module", params=["qwen3", "gemma2"], ids=["trees", "no trees"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    model = load(write_tiny_model(request.param, folder, max_position_embeddings=8192), "none")
    assert bool(model.tree_refusal) == (request.param == "gemma2")
    return model


def test_a_short_request_during_a_long_prompt_takes_under_a_quarter_of_its_time(model):
    timed, clock = with_clock(model, lambda rows: 25 + 8 * rows)
    scheduler, short = Scheduler(timed, clock=clock), Written()

    def send_short():
        if clock() and not short.events:
            scheduler.start(Request(7, SHORT, short.events.append))

    long = write(scheduler, LONG, send_short)
    assert long.started.prompt_tokens > 4000
    assert short.tokens == write(Scheduler(model), SHORT).tokens
    assert short.finished.stats.total_ms < long.finished.stats.total_ms / 4


def test_short_prompts_are_read_in_one_pass_where_the_model_allows_it(model):
    passes = []
    timed, clock = with_clock(model, lambda rows: passes.append(rows) or 1)
    jobs = [ask("hi" * count, speculation=OFF, max_tokens=2) for count in (1, 2, 3)]
    together = write_together(Scheduler(timed, clock=clock), jobs)
    sizes = [reply.of(Prefill)[-1].total for reply in together]
    assert passes[: 3 if model.tree_refusal else 1] == (
        sizes if model.tree_refusal else [sum(sizes)]
    )
    assert [r.tokens for r in together] == [write(Scheduler(model), job).tokens for job in jobs]


def test_a_reply_that_goes_round_in_circles_is_stopped_only_if_that_is_asked_for(model):
    def run(tokens, layout):
        return mx.eye(model.vocab_size)[layout.positions % 37][None]

    circling = Scheduler(replace(model, runner=SimpleNamespace(kinds=(), run=run)))
    ends = [write(circling, ask("hi", max_tokens=500, stop_repeating=on)).finished for on in (1, 0)]
    assert [(end.reason, len(end.token_ids)) for end in ends] == [
        ("repeating", 416),
        ("length", 500),
    ]
