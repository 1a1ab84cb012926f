import numpy as np
import pytest

from app.bench import agreement
from app.bench.agreement import Trace, compare, describe, worst

CLEAR, TIED = [20.0, 5.0, -np.inf], [20.0, 19.98, -np.inf]


def trace(*rows, tokens=None):
    found = Trace(tokens or tuple(int(np.argmax(row)) for row in rows))
    for row in rows:
        found.watch(np.array(row, np.float32))
    return found


def greedy(reference, other):
    return compare(reference, other, by_argmax=True, resampled=False)


def test_rounding_that_changes_no_token_is_identical():
    found = greedy(trace(CLEAR, CLEAR, CLEAR), trace(CLEAR, [20.0, 5.25, -np.inf]))
    assert found == agreement.Agreement("identical", None, None, 0.25)


def test_a_flip_between_two_close_logits_is_a_near_tie_and_what_follows_is_not_compared():
    found = greedy(trace(CLEAR, TIED, CLEAR), trace(CLEAR, [19.97, 20.0, -np.inf], [0, 0, 9]))
    assert (found.verdict, found.first_difference) == ("near-tie", 1)
    assert (found.gap, found.max_logit_difference) == pytest.approx((0.02, 0.03), abs=1e-4)
    assert "token 2 on a near-tie" in describe(found)


@pytest.mark.parametrize(
    ("reference", "other"),
    [
        (trace(CLEAR), trace([5.0, 20.0, 0.0])),
        (trace(CLEAR), trace([20.0, 12.0, 0.0])),
        (trace(TIED), trace(TIED, tokens=(1,))),
        (trace(CLEAR), trace([20.0, 5.1, 0.0], tokens=(1,))),
    ],
    ids=["other logits", "other logits, same text", "same logits", "a clear winner passed over"],
)
def test_what_rounding_cannot_explain_is_a_fault(reference, other):
    found = greedy(reference, other)
    assert found.verdict == "fault" and describe(found).startswith("A fault")
    assert worst([greedy(reference, reference), found]) == found


def test_the_ratio_test_may_write_other_text_but_not_other_logits():
    for row, verdict in (CLEAR, "resampled"), ([9.0, 5.0, 0.0], "fault"):
        found = compare(trace(CLEAR), trace(row, tokens=(1,)), by_argmax=False, resampled=True)
        assert found.verdict == verdict


def test_a_long_reply_keeps_enough_to_tell_a_near_tie(monkeypatch):
    monkeypatch.setattr(agreement, "_KEPT_BYTES", 1)
    reference = trace(CLEAR, TIED)
    assert len(reference.logits[1]) == 2
    assert greedy(reference, trace(CLEAR, [19.97, 20.0, 0.0])).verdict == "near-tie"
