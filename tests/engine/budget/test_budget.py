"""The budget on simulated machines, where the right answer is known."""

import json
import random
from statistics import mode

import pytest

from app.engine.budget import choice
from app.engine.budget.budget import Budget
from app.engine.budget.memory import BudgetFile

EXPECTED = choice.expected_tokens([0.75 * 0.68**n for n in range(31)])
EVERY_COUNT = range(1, 33)
MACHINES = {
    "a CPU": (EVERY_COUNT, lambda n: 20 + 2.5 * max(0, n - 3)),
    "stock kernels": (EVERY_COUNT, lambda n: 100 * n),
    "a GPU with tiles": ((1, 4, 8, 16, 32), {1: 14.4, 4: 22, 8: 17, 16: 30, 32: 60}.get),
}


def simulate(budget, counts, cost, rounds, context=100, noise=0.05):
    """The rows chosen in each round."""
    dice, chosen = random.Random(0), []
    for index in range(rounds):
        prices = budget.prices(1, context)
        by_ratio = index < choice.RATIO_ROUNDS or not prices.rate
        rows, _ = budget.choose(prices.options(counts, EXPECTED, 0.0, by_ratio), prices)
        ms = cost(rows) * dice.uniform(1 - noise, 1 + noise)
        prices.curve.record(rows, ms)
        budget.record_round(prices.curve, 1, rows, EXPECTED[rows - 1], 0.0, ms)
        chosen.append(rows)
    return chosen


def share_of_best_speed(chosen, counts, cost):
    speed = sum(EXPECTED[n - 1] for n in chosen) / sum(map(cost, chosen))
    return speed / max(EXPECTED[n - 1] / cost(n) for n in counts)


@pytest.mark.parametrize("machine", MACHINES)
def test_it_comes_close_to_the_best_fixed_count_without_a_survey(machine):
    counts, cost = MACHINES[machine]
    chosen = simulate(Budget(), counts, cost, 400)
    assert set(chosen) <= set(counts)
    assert max(chosen[:30]) <= 16
    assert share_of_best_speed(chosen, counts, cost) > 0.97


def test_noise_larger_than_a_rows_cost_does_not_mislead_it():
    budget, (counts, cost) = Budget(), MACHINES["a CPU"]
    chosen = simulate(budget, counts, cost, 600, noise=0.25)
    assert share_of_best_speed(chosen, counts, cost) > 0.96
    assert budget.paces[1].rate * budget.paces[1].plain_ms < EXPECTED[max(chosen) - 1]


def test_a_first_pass_that_compiled_something_does_not_stick():
    (counts, cost), seen = MACHINES["a GPU with tiles"], set()

    def compiling(rows):
        first = rows not in seen
        seen.add(rows)
        return cost(rows) + 500 * first

    chosen = simulate(Budget(), counts, compiling, 200)
    assert mode(chosen[100:]) == 8


def test_slow_first_plain_rounds_do_not_inflate_the_speed_up():
    budget, (counts, cost), calls = Budget(), MACHINES["a CPU"], iter(range(999))
    simulate(budget, counts, lambda rows: cost(rows) * (5 if next(calls) < 2 else 1), 40)
    assert budget.prices(1, 100).curve.cost(1) == pytest.approx(cost(1), rel=0.3)


@pytest.mark.parametrize("busy", [lambda n: 3 * (20 + 2.5 * n), lambda n: 25 + 30 * n])
def test_the_choice_recovers_after_a_busy_spell(busy):
    budget, (counts, cost) = Budget(), MACHINES["a CPU"]
    simulate(budget, counts, cost, 100)
    simulate(budget, counts, busy, 150)
    after = simulate(budget, counts, cost, 200)
    assert share_of_best_speed(after[100:], counts, cost) > 0.95


def test_a_long_context_has_its_own_costs():
    budget, (counts, cost) = Budget(), MACHINES["a CPU"]
    simulate(budget, counts, cost, 100)
    far = simulate(budget, counts, lambda n: 30 + 20 * n, 150, context=4000)
    near = simulate(budget, counts, cost, 20)
    assert mode(far[50:]) < mode(near)


def test_a_useless_drafter_is_only_probed_and_comes_back_when_it_helps():
    budget, (counts, cost) = Budget(), MACHINES["stock kernels"]
    simulate(budget, counts, cost, 20)

    def passes_run(gain, rarely_right=False):
        ran = 0
        for _ in range(300):
            if budget.should_draft(budget.levels[0], 0.8, budget.prices(1, 100), 1, rarely_right):
                budget.levels[0].record(0.8, gain, 25.0)
                ran += 1
            budget.record_round(budget.prices(1, 100).curve, 1, 1, 1, 0.0, 100.0)
        return ran

    assert 2 < passes_run(gain=0.0) < 24
    assert 1 <= passes_run(gain=0.0, rarely_right=True) <= 2
    assert passes_run(gain=0.7) > 240


def test_costs_are_remembered_for_the_same_key_only():
    budget, (counts, cost) = Budget(), MACHINES["a GPU with tiles"]
    simulate(budget, counts, cost, 100)
    BudgetFile.for_key({"chip": "a"}).store(budget)
    again = BudgetFile.for_key({"chip": "a"}).load(pytest.fail)
    assert simulate(again, counts, cost, 1) == [8]
    assert BudgetFile.for_key({"chip": "b"}).load(pytest.fail) is None


@pytest.mark.parametrize(
    "content", ["", "[]", '{"version": 1}', json.dumps({"version": 1, "calibration": 3})]
)
def test_a_damaged_file_gives_defaults_and_a_notice(content):
    file, notices = BudgetFile.for_key({}), []
    file.store(Budget())
    file.path.write_text(content)
    assert file.load(notices.append) is None
    assert "damaged" in notices[0]
    assert file.path.with_suffix(".json.damaged").read_text() == content
