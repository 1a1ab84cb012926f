import pytest

from app.engine.budget import choice
from app.engine.events import Option


def worked_example(rate):
    table = [(2, 1.5, 4), (4, 2.5, 6), (8, 2.8, 10)]
    return [Option(n, e, ms, True, choice.score(e, ms, rate)) for n, e, ms in table]


@pytest.mark.parametrize(
    ("rate", "scores"), [(None, [0.375, 0.417, 0.28]), (0.3, [0.3, 0.7, -0.2])]
)
def test_both_rules_take_four_rows(rate, scores):
    options = worked_example(rate)
    assert [option.score for option in options] == pytest.approx(scores, abs=5e-4)
    assert choice.best(options).rows == 4


def test_the_reason_comes_from_the_numbers():
    assert choice.explain(worked_example(0.3), 4, 0.3) == (
        "4 rows: going to 8 would add 0.30 tokens for 4.0 ms, and 4.0 ms is worth 1.20 tokens."
    )


def test_expected_tokens_are_one_plus_the_path_probabilities():
    assert choice.expected_tokens([0.5, 0.25, 0.125]) == [1, 1.5, 1.75, 1.875]


def test_a_batchs_rows_go_to_the_likeliest_candidates():
    assert choice.share_rows([[0.9, 0.8, 0.1], [0.5, 0.4], [0.05]], 4) == [2, 2, 0]
