"""The tree and the plots, against the rounds that they draw."""

from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QToolTip

from app.engine.events import HIDDEN_TOKEN, Acceptance, Calibrated, Node, Share
from app.ui.panel.tree_layout import lay_out
from app.ui.panel.words import readable
from benchmarks.synthetic_rounds import synthetic_round, synthetic_rounds
from tests.ui.panel import reading
from tests.ui.panel.reading import bars, boxes, control, point_at, settle, show, visible_text


def with_tree(guesses, rows, path, own):
    """A round from (label, parent) pairs."""
    nodes = [Node(0, "A", -1, 0, "anchor", 1.0, 1.0, 1.0)]
    for label, parent in guesses:
        token = ord(label) if label else HIDDEN_TOKEN
        nodes.append(Node(token, label, parent, nodes[parent].depth + 1, "memory", 0.5, 0.4, 0.3))
    tokens = (*(nodes[row].token for row in path[1:]), ord(own))
    fields = {"rows": rows, "path": path, "own_token": ord(own), "own_label": own, "tokens": tokens}
    return replace(synthetic_rounds(1, size=len(nodes))[0], nodes=tuple(nodes), **fields)


@given(seed=st.integers(), size=st.integers(1, 32), width=st.integers(360, 900))
def test_any_round_is_drawn_as_it_is_and_legibly(panel, seed, size, width):
    round_ = synthetic_round(Random(seed), 0, size)
    panel.resize(width, 750)
    show(panel, [round_], 0)
    reading.assert_tree_shows(panel.view.round.tree, round_)
    reading.assert_budget_shows(panel.view.budget, round_)
    reading.assert_legible(panel)


@given(seed=st.integers(), columns=st.integers(2, 8), lanes=st.integers(2, 8))
def test_checked_guesses_come_first_and_the_rest_are_folded(seed, columns, lanes):
    round_ = synthetic_round(Random(seed), 0)
    cells = lay_out(round_, columns, lanes)
    assert len({cell[:2] for cell in cells.values()}) == len(cells)
    assert all(cell.column < columns and cell.lane < lanes for cell in cells.values())
    unchecked = [row for row in cells if round_.rows <= row < len(round_.nodes)]
    assert len(unchecked) <= 3  # two, and a right one
    without = lay_out(replace(round_, nodes=round_.nodes[: round_.rows]), columns, lanes)
    assert {r for r in without if r < round_.rows} == {r for r in cells if r < round_.rows}


def test_a_right_guess_that_was_cut_is_drawn_once(panel):
    show(panel, [with_tree([("x", 0), ("y", 0), ("z", 2)], rows=2, path=(0,), own="y")], 0)
    tree = panel.view.round.tree
    assert boxes(tree) == {2: ("y", "+ its own"), 1: ("x", "× wrong")}
    assert "right, but\nnot checked" in visible_text(tree)
    assert "among the unchecked guesses" in panel.accessibleDescription()


def test_a_guess_from_another_chat_has_no_words(panel):
    show(panel, [with_tree([("", 0)], rows=2, path=(0,), own="y")], 0)
    tree = panel.view.round.tree
    assert boxes(tree)[1] == ("hidden", "× wrong")
    point_at(tree, tree.boxes[1].center())
    assert "from another chat’s text" in QToolTip.text()


def test_unfolding_pauses_and_shows_every_guess(panel):
    (round_,) = synthetic_rounds(1)
    show(panel, [round_])
    tree, button = panel.view.round.tree, control(panel, "Show every guess")
    assert button.text() == f"Show {tree.folded} more guesses"
    button.click()
    control(panel, "Keep").click()
    settle(panel)
    assert not panel.player.moving and set(boxes(tree)) >= set(range(1, 32))
    reading.assert_tree_shows(tree, round_)
    control(panel, "Go live").click()
    settle(panel)
    assert tree.folded > 0


@pytest.mark.parametrize(
    ("label", "shown"),
    [
        (" the", "·the"),
        ("\n\t", "↵⇥"),
        ("\n        ", "↵·×8"),
        ("喜欢🙂", "喜欢🙂"),
        ("<0xE4>", "<0xE4>"),
        ("\u202e\0", "<U+202E><U+0000>"),
        ("\u0301", "◌\u0301"),
        ("", "∅"),
    ],
)
def test_tokens_are_readable(label, shown):
    assert readable(label) == shown


def test_pointing_at_a_guess_describes_it_and_lights_what_it_attends_to(panel):
    round_ = with_tree([("a", 0), ("b", 0), ("c", 2), ("d", 2)], rows=5, path=(0, 1), own="e")
    show(panel, [round_], 0)
    tree = panel.view.round.tree
    point_at(tree, tree.boxes[4].center())
    for part in (
        *("“d”: checked, and wrong", "Earlier replies", "kept: 30%", "p: 40%", "q: 50%"),
        f"Row 4, position {round_.position + 2} (P+2)",
    ):
        assert part in QToolTip.text()
    lit = {each.text for each in tree.sketch.texts if each.opacity == 1}
    assert lit == {"b", "d", "× wrong"}
    point_at(tree, QPointF(1, 1))
    assert {each.opacity for each in tree.sketch.texts} == {1}


def test_the_keyboard_walks_through_the_guesses(panel, qtbot):
    show(panel, [with_tree([("a", 0), ("b", 0)], rows=2, path=(0, 1), own="c")])
    tree = panel.view.round.tree
    for expected in "“a”: checked, and right", "“b”: not checked", "“c”: the model’s own token":
        qtbot.keyClick(tree, Qt.Key.Key_Down)
        settle(panel)
        assert tree.accessibleDescription().startswith(expected)


def test_the_budget_names_its_choice_and_each_size(panel):
    (round_,) = synthetic_rounds(1)
    tiles = tuple(option for option in round_.options if option.rows in (1, 4, 8, 16, 32))
    show(panel, [replace(round_, options=tiles, rows=8, path=(0,))], 0)
    assert f"check 7, for about {tiles[2].expected:.1f} tokens in 127 ms" in visible_text(panel)
    plot = panel.view.budget
    point_at(plot, QPointF(plot.x_of(4), plot.y_of(2)))
    assert f"E(16): {tiles[3].expected:.2f}\ncost(16): 199 ms, estimated" in QToolTip.text()


def test_recent_choices_fade_and_one_extreme_round_is_clipped(panel):
    usual = with_tree([("a", 0), ("b", 0)], rows=3, path=(0,), own="c")
    extreme = next(each for each in synthetic_rounds(99) if each.expected > 6)
    show(panel, [*[usual] * 40, extreme, usual], 41)
    plot = panel.view.budget
    assert plot.axes[2] == (1, 5)
    rows, expected = plot.trace.getData()
    assert 2**rows == pytest.approx([3] * 23 + [extreme.rows])
    assert expected == pytest.approx([1.6] * 23 + [5])
    shades = [spot.brush().color().alpha() for spot in plot.trace.points()]
    assert shades == sorted(shades) and shades[0] < shades[-1] / 3
    show(panel, [extreme] * 9, 8)
    assert plot.axes[2][1] >= extreme.expected


def test_accuracy_sets_predictions_against_results(panel):
    records = Acceptance("draft", 1, False, 50, 0.6, 0.5), Acceptance("lookup", 2, True, 9, 0.8, 1)
    panel.handle(Calibrated(1, records))
    rounds = synthetic_rounds(2)
    show(panel, rounds)
    view = panel.view
    view.tabs.setCurrentIndex(1)
    settle(panel)
    assert bars(view.calibration.observed) == [0.5, 1]
    assert view.calibration.promised.opts["y0"] == pytest.approx([0.6, 0.8], abs=0.03)
    got, expected = sum(len(r.tokens) for r in rounds) / 2, sum(r.expected for r in rounds) / 2
    assert f"{got:.2f} tokens a pass, {expected:.2f} predicted" in visible_text(panel)
    reading.assert_legible(panel)


def test_the_strips_bars_keep_their_width_and_a_long_reply_shares_them(panel):
    rounds, strip = synthetic_rounds(120, size=4), panel.view.strip
    show(panel, rounds[:9])
    axes = strip.axes
    assert [2**height for height in bars(strip.kept)] == pytest.approx(
        [len(each.tokens) for each in rounds[:9]]
    )
    show(panel, rounds)
    assert (strip.axes, len(bars(strip.kept))) == (axes, 60)
    tokens = sum(2 * 2**height for height in bars(strip.kept))
    assert tokens == pytest.approx(sum(len(each.tokens) for each in rounds))


def test_dragging_along_the_strip_scrubs(panel, qtbot):
    rounds, strip = synthetic_rounds(50, size=4), panel.view.strip
    show(panel, rounds)
    first, second = (QPointF(strip.x_of(slot), 40) for slot in (7.4, 30.4))
    qtbot.mousePress(strip, Qt.MouseButton.LeftButton, pos=first.toPoint())
    settle(panel)
    reading.assert_tree_shows(panel.view.round.tree, rounds[7])
    point_at(strip, second, Qt.MouseButton.LeftButton)
    qtbot.mouseRelease(strip, Qt.MouseButton.LeftButton, pos=second.toPoint())
    settle(panel)
    assert "Round 31 of 50" in visible_text(panel)


def test_a_shared_pass_says_how_it_was_shared(panel):
    (alone,) = synthetic_rounds(1)
    shares = Share(7, 2), Share(alone.job, 5), Share(9, 1)
    show(panel, [replace(alone, rows=5, path=(0,), shares=shares)])
    assert "Shared by 3 replies: 4 of 5 checks are for this one." in panel.accessibleDescription()
