"""The ratio test keeps the target's distribution."""

from collections import Counter

import numpy as np
import pytest

from app.engine.drafters.draft_model import DraftModel
from app.engine.generation import Request
from app.engine.options import Sampling, Speculation
from app.engine.picking import host, ratio
from app.engine.scheduler import Scheduler
from tests.engine.scripted import OFF, ask, load, write
from tests.engine.tiny_models import write_tiny_model

REPLIES = 400


def resample_from_p(p, q, drawn, random):
    """The usual mistake: after a rejection, draw from p and not from what q left of it."""
    accepted = drawn is not None and random.random() * q[drawn] < p[drawn]
    return drawn if accepted else ratio.ratio_pick(p, q, None, random)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load(write_tiny_model("qwen3", tmp_path_factory.mktemp("target")), "none")


def job(seed, speculation):
    sampling = Sampling(3.0, top_k=2, seed=seed)
    return ask("ab", sampling=sampling, speculation=speculation, max_tokens=3, ignore_eos=True)


@pytest.fixture(scope="module")
def exact(model):
    """The probability of each three-token reply, from the logits of plain decoding."""
    chances = {}
    for seed in range(100):
        rows, events = [], []
        Scheduler(model).run([Request(0, job(seed, OFF), events.append, rows.append)])
        tokens, sampling = events[-1].token_ids, job(seed, OFF).sampling
        steps = zip(rows, tokens, strict=True)
        chances[tokens] = np.prod([host.distribution(row, sampling)[t] for row, t in steps])
    assert sum(chances.values()) == pytest.approx(1)
    return chances


def chi_square(scheduler, speculation, exact):
    replies = [write(scheduler, job(seed, speculation)) for seed in range(REPLIES)]
    assert any(len(reply.rounds) < 3 for reply in replies)
    assert any(len(r.path) < r.rows for reply in replies for r in reply.rounds)
    counts = Counter(reply.tokens for reply in replies)
    assert set(counts) <= set(exact)
    return sum((counts[reply] - REPLIES * p) ** 2 / (REPLIES * p) for reply, p in exact.items())


def test_whole_replies_follow_the_targets_distribution(model, exact):
    scheduler = Scheduler(model, DraftModel(model, model.vocab_size))
    assert chi_square(scheduler, Speculation(rows=3, accept="ratio"), exact) < 29.9  # p = 0.0001


@pytest.mark.parametrize(("rule", "keeps"), [(ratio.ratio_pick, True), (resample_from_p, False)])
def test_one_step_keeps_the_distribution_and_a_broken_rule_does_not(rule, keeps):
    p, q, random = (
        np.array([0.5, 0.1, 0.25, 0.15]),
        {1: 0.6, 0: 0.3, 2: 0.1},
        np.random.default_rng(0),
    )
    draws = random.choice(list(q), 5000, p=list(q.values()))
    counts = np.bincount([rule(p, q, drawn, random) for drawn in draws])
    assert (((counts - 5000 * p) ** 2 / (5000 * p)).sum() < 16.3) == keeps  # p = 0.001
