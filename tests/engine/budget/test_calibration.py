import numpy as np
import pytest

from app.engine.budget.calibration import MAX_RECORDS, Calibrator


def truth(q):
    return 1 / (1 + np.exp(0.8 - 0.6 * np.log(q / (1 - q))))


@pytest.fixture(scope="module")
def taught():
    calibrator, random = Calibrator(), np.random.default_rng(0)
    for q in random.uniform(0.02, 0.98, 3200):
        p = calibrator.curves("draft", False).p(2, q)
        calibrator.record("draft", False, 2, q, p, random.random() < truth(q))
        calibrator.end_round()
    return calibrator


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_it_finds_the_true_curve_and_keeps_it_across_launches(taught, q):
    for calibrator in (taught, Calibrator.from_json(taught.to_json())):
        assert calibrator.curves("draft", False).p(2, q) == pytest.approx(truth(q), abs=0.04)


def test_other_sources_depths_and_sampled_replies_still_start_at_q(taught):
    for source, sampled, depth in [("lookup", False, 2), ("draft", True, 2), ("draft", False, 1)]:
        assert taught.curves(source, sampled).p(depth, 0.7) == pytest.approx(0.7)


def test_promised_meets_observed_over_the_recent_records(taught):
    (row,) = taught.acceptance()
    assert row.records == MAX_RECORDS
    assert row.promised == pytest.approx(row.observed, rel=0.05)


def test_a_few_records_cannot_run_away():
    calibrator = Calibrator()
    for _ in range(3):
        calibrator.record("draft", False, 1, 0.3, 0.3, True)
    calibrator.end_round()
    assert 0.3 < calibrator.curves("draft", False).p(1, 0.3) < 0.75
