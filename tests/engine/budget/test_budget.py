"""The budget's parts, each against a known truth. test_simulation.py runs them together."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.budget.budget import Budget, BudgetFile
from app.engine.budget.calibration import Calibration, Fit, Setting
from app.engine.budget.choice import Prices, choose
from app.engine.budget.costs import CostCurve

ROWS = np.arange(1, 33)


def prices(cost, rate, counts=range(1, 33), replies=1):
    costs = [cost(rows) for rows in ROWS]
    return Prices(replies, counts, costs, costs, [True] * 32, rate, times_plain=False)


def test_the_choice_has_the_best_score_among_the_allowed_sizes():
    table = {1: 3, 2: 4, 4: 6, 8: 10}
    tree = [0.5, 0.5, 0.5, 0.075, 0.075, 0.075, 0.075]
    (choice,) = choose([tree], ["rate"], prices(lambda n: table.get(n, 0), 0.3, table), 0)
    assert (choice.rows, choice.reason) == (4, "pays")
    assert [o.expected for o in choice.options] == pytest.approx([1, 1.5, 2.5, 2.8])
    assert [o.score for o in choice.options] == pytest.approx([0.1, 0.3, 0.7, -0.2])


def test_a_batchs_rows_go_to_the_likeliest_guesses_and_other_rules_keep_theirs():
    trees = [[0.9, 0.8, 0.1], [0.5, 0.4], [0.05], [0.01, 0.01], []]
    rules = ["rate", "rate", "rate", "fixed", "off"]
    choices = choose(trees, rules, prices(lambda n: 10 + n, 0.3, replies=5), 0)
    assert [choice.rows for choice in choices] == [3, 3, 1, 3, 1]
    assert [choice.rule for choice in choices] == ["batch", "batch", "batch", "fixed", "off"]


@pytest.mark.parametrize(
    ("tree", "cost", "reason"),
    [
        ([], lambda n: 10 + n, "no_guesses"),
        ([0.01], lambda n: 10 + n, "unlikely"),
        ([0.6], lambda n: 10 * n, "costly"),
    ],
)
def test_a_plain_round_says_why(tree, cost, reason):
    (choice,) = choose([tree], ["rate"], prices(cost, 1 / cost(1)), 0)
    assert (choice.rows, choice.reason) == (1, reason)


@given(st.lists(st.tuples(st.integers(1, 32), st.floats(0, 1e7)), max_size=40))
def test_whatever_is_timed_n_rows_cost_between_one_and_n_times_one_row(timings):
    curve = CostCurve()
    for rows, ms in timings:
        curve.observe(rows, ms)
        ratios = curve.costs() / curve.costs()[0]
        assert (ratios >= 1 - 1e-9).all() and (ratios <= ROWS + 1e-9).all()


def test_costs_do_not_run_away_while_only_plain_passes_are_timed():
    curve = CostCurve()
    for rows, ms in [(1, 10), (2, 11), (3, 12), (4, 40)] * 2 + [(1, 10)] * 200:
        curve.observe(rows, ms)
    assert curve.costs()[:2] == pytest.approx([10, 12], rel=0.15)


def test_nothing_that_a_curve_learns_is_for_ever():
    taught, fresh = CostCurve(), CostCurve()
    for rows in [1, 2, 4, 8] * 30:
        taught.observe(rows, 10 * rows)
    assert taught.costs()[7] == pytest.approx(80, rel=0.1)
    for _ in range(5000):
        taught.observe(1, 10)
    fresh.observe(1, 10)
    assert taught.costs() == pytest.approx(fresh.costs(), rel=0.06)


def test_a_first_pass_that_compiled_something_does_not_stick():
    curve, seen = CostCurve(), set()
    for rows in [8, 8, 4, 1, 8, 16] * 5:
        curve.observe(rows, 14 + rows + 500 * (rows not in seen))
        seen.add(rows)
    assert curve.costs()[[0, 7, 15]] == pytest.approx([15, 22, 30], rel=0.15)


def truth(q):
    return 1 / (1 + np.exp(0.8 - 0.6 * np.log(q / (1 - q))))


def test_calibration_finds_the_true_curve_and_keeps_it_across_launches():
    calibration, dice = Calibration(), random.Random(0)
    for _ in range(3000):
        q = dice.uniform(0.02, 0.98)
        calibration.fit("draft", Setting(), 2).learn_lone(q, dice.random() < truth(q))
    again = Calibration.from_json(json.loads(json.dumps(calibration.to_json())))
    for q in (0.1, 0.5, 0.9):
        assert again.fit("draft", Setting(), 2).p(q) == pytest.approx(truth(q), abs=0.04)
    others = [("lookup", Setting(), 2), ("draft", Setting(True), 2), ("draft", Setting(), 1)]
    assert [again.fit(*key).p(0.7) for key in others] == pytest.approx([0.7] * 3)


def test_a_few_outcomes_cannot_run_away_and_many_are_forgotten():
    fit = Fit()
    for _ in range(3):
        fit.learn_lone(0.3, True)
    assert 0.3 < fit.p(0.3) < 0.85
    for _ in range(1000):
        fit.learn_lone(0.9, False)
    assert fit.p(0.9) < 0.02
    for _ in range(500):
        fit.fade()
    assert fit.p(0.9) == pytest.approx(0.9, abs=0.01)


def test_a_budget_is_remembered_for_the_same_key_only():
    budget = Budget()
    for rows in [1, 8] * 20:
        budget.observe_pass(budget.prices(1, 0, ROWS), rows, 100 + 40 * (rows - 1))
    BudgetFile.for_key({"chip": "a"}).store(budget)
    again = BudgetFile.for_key({"chip": "a"}).load(pytest.fail).prices(1, 0, ROWS)
    fresh = Budget().prices(1, 0, ROWS)
    assert 1.3 * fresh.cost(8) / fresh.cost(1) < again.cost(8) / again.cost(1) < 3.8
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
