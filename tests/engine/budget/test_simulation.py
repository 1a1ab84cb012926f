"""The real round, with default settings, against a chooser that knows the truth."""

from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

import mlx.core as mx
import pytest

from app import wording
from app.engine.budget.budget import BudgetFile
from app.engine.options import Speculation
from tests.engine.budget import simulation
from tests.engine.budget.simulation import (
    EVERY_COUNT,
    Machine,
    Scenario,
    Time,
    best_ms,
    every_scenario,
    rounds_of,
    simulate,
)
from tests.engine.drafters.block.oracle import AsOnGpu
from tests.engine.scripted import load
from tests.engine.tiny_models import write_tiny_model

# Between them: every machine, text and drafter, a batch and a growing context. --full runs all.
QUICK = [
    Scenario("fast cpu", "hard-easy"),
    Scenario("slow cpu", "easy-hard"),
    Scenario("gpu tiles", "easy", "late"),
    Scenario("fast cpu", "hard", "useless"),
    Scenario("experts", "easy", replies=3, tokens=600),
    Scenario("gpu tiles", "easy", growth=1.0, tokens=1500),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load(write_tiny_model("qwen3", tmp_path_factory.mktemp("tiny")), "none")


def after_a_busy_launch(model, scenario, seed):
    """The budget, from its file, of a launch that ended while other programs were busy."""
    scheduler, _ = simulate(model, replace(scenario, tokens=400), Time(seed, range(20, 10**6)))
    BudgetFile.for_key({}).store(scheduler.rounds.budget)
    return BudgetFile.for_key({}).load(pytest.fail)


@pytest.mark.parametrize("start", ["cold", "after bursts"])
def test_it_comes_close_to_a_chooser_that_knows_the_truth(model, full, start):
    shares, estimates = {}, []
    for seed, scenario in enumerate(every_scenario() if full else QUICK):
        budget = None if start == "cold" else after_a_busy_launch(model, scenario, seed + 100)
        time = Time(seed)
        _, (events, *_) = simulate(model, scenario, time, budget)
        shares[str(scenario)] = round(best_ms(scenario) / time.true_ms, 3)
        stats = events[-1].stats
        assert stats.speed_up <= stats.tokens_per_round
        plain_ms = sum(scenario.pass_ms(scenario.replies, at) for at in range(scenario.tokens))
        estimates.append(abs(stats.speed_up * time.true_ms / plain_ms - 1))
    print(f"mean {fmean(shares.values()):.3f}, worst {min(shares.values())}", shares)
    print(f"the speed-up's error: mean {fmean(estimates):.3f}, worst {max(estimates):.3f}")
    assert fmean(shares.values()) >= 0.97
    assert min(shares.values()) >= 0.9
    assert fmean(estimates) < 0.05


def test_the_choice_comes_back_within_the_reply_in_which_bursts_end(model):
    scenario = Scenario("fast cpu", "easy", tokens=2400)
    calm, late = (
        fmean(r.rows for r in rounds_of(simulate(model, scenario, Time(1, bursts))[1][0])[300:])
        for bursts in (range(0), range(20, 250))
    )
    assert late == pytest.approx(calm, rel=0.15)


@pytest.mark.parametrize("growth", [2.0, 1e4], ids=["within the bounds", "far past them"])
def test_a_version_1_file_whose_costs_ran_away_recovers_within_a_reply(model, growth):
    costs = {"1": [28.0] * 7} | {str(n): [14 * growth * n] * 7 for n in (2, 3, 4, 6, 8, 16)}
    file = BudgetFile.for_key({})
    file.path.parent.mkdir()
    file.path.write_text(
        f'{{"version": 1, "calibration": [], "drafting": {[{"yield": 0, "ms": 900}] * 3}, '
        f'"costs": [{{"replies": 1, "context_band": 0, "ms_by_rows": {costs}}}]}}'.replace("'", '"')
    )
    scenario, time = Scenario("fast cpu", "hard", tokens=200), Time()
    _, (events,) = simulate(model, scenario, time, file.load(pytest.fail))
    assert events[-1].stats.tokens_per_round > 1.7
    assert best_ms(scenario) / time.true_ms > 0.9


def test_a_round_that_is_plain_only_to_be_timed_does_not_blame_the_guesses(model):
    _, (events,) = simulate(model, Scenario("fast cpu", "easy", tokens=100), Time())
    assert {each.reason for each in rounds_of(events)[:-1] if each.rows == 1} == {"trial"}


def test_the_speed_up_of_a_fixed_size_is_not_left_to_the_starting_guess(model):
    scenario, time = Scenario("slow cpu", "hard", tokens=200), Time()
    _, (events,) = simulate(model, scenario, time, speculation=Speculation(rows=16))
    assert sum(each.reason == "trial" for each in rounds_of(events)) in (1, 2)
    true = scenario.tokens * scenario.pass_ms(1, 0) / time.true_ms
    assert events[-1].stats.speed_up == pytest.approx(true, rel=0.25)


def test_a_pass_that_ran_ahead_is_timed_from_its_start_on_the_gpu(model, monkeypatch):
    time, ends, waited_for_by_drafter = Time(), [0.0], []
    run = simulation.Target.run

    def launch(target, tokens, layout):
        """The GPU takes each pass in turn, while the host goes on."""
        host, time.now = time.now, max(time.now, ends[-1])
        logits = run(target, tokens, layout)
        ends.append(time.now)
        time.now = host
        return logits

    def wait_for_this_round(_):
        time.now = max(time.now, ends[-2 if ahead else -1])
        ahead.clear()

    def wait_for_the_newest(_):
        waited_for_by_drafter.append(ends[-1] > time.now)
        time.now = max(time.now, ends[-1])

    ahead = []
    monkeypatch.setattr(simulation.Target, "run", launch)
    monkeypatch.setattr(
        "app.engine.round.mx", SimpleNamespace(array=mx.array, eval=wait_for_this_round)
    )
    monkeypatch.setattr(
        "app.engine.run_ahead.mx",
        SimpleNamespace(async_eval=ahead.append, eval=wait_for_the_newest),
    )
    scenario = Scenario("experts", "hard", "useless", tokens=300)
    _, (events,) = simulate(replace(model, kernels=AsOnGpu()), scenario, time)
    assert sum(waited_for_by_drafter) > 2
    assert min(each.plain_ms for each in rounds_of(events)) > 0.5 * scenario.pass_ms(1, 0)


def test_a_reply_that_does_not_speculate_says_why(model, monkeypatch):
    slow_rows = Machine(EVERY_COUNT, lambda rows: 100.0 * rows, 8.0, 1.0)
    monkeypatch.setitem(simulation.MACHINES, "stock", slow_rows)
    reasons = {}
    for scenario in (
        Scenario("stock", "hard", tokens=150),
        Scenario("experts", "hard", "useless", tokens=150),
        Scenario("fast cpu", "hard", tokens=50),
    ):
        _, (events,) = simulate(model, scenario, Time())
        reasons[scenario.machine] = wording.not_speculating(events[-1].stats)
    assert reasons == {
        "stock": "KFlash is not speculating: checking guesses is too slow here",
        "experts": "KFlash is not speculating: the guesses are too unlikely",
        "fast cpu": "",
    }
