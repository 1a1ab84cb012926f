from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication

from app import wording
from app.engine.events import Acceptance, Calibrated, Share
from app.ui.panel.node_item import look, mark
from app.ui.panel.strip import MOST_BARS, Strip
from app.ui.panel.tree_layout import State
from app.ui.panel.words import readable
from benchmarks.synthetic_rounds import synthetic_round, synthetic_rounds
from tests.ui.panel import reading
from tests.ui.panel.reading import bars, control, settle, show, view_of


def point_at(canvas, position, buttons=Qt.MouseButton.NoButton):
    place = canvas.mapToGlobal(position)
    kind, none = QMouseEvent.Type.MouseMove, Qt.MouseButton.NoButton
    event = QMouseEvent(kind, position, place, none, buttons, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(canvas.viewport(), event)


@given(seed=st.integers(), size=st.integers(1, 32), width=st.integers(340, 900))
def test_any_round_is_drawn_as_it_is_and_no_two_boxes_overlap(panel, seed, size, width):
    round_ = synthetic_round(Random(seed), 0, size)
    panel.resize(width, 750)
    show(panel, [round_])
    view = view_of(panel)
    reading.assert_tree_shows(view.tree, round_)
    reading.assert_tree_is_clean(view.tree)
    reading.assert_budget_shows(view.budget, round_)
    assert view.reason.text() == wording.reason(round_)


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


def test_states_differ_in_more_than_colour(themes):
    looks = {state: look(themes.current, state) for state in State}
    shapes = {(k.radius, k.outline.style(), mark(s).length()) for s, k in looks.items()}
    assert len(shapes) == 5


def test_pointing_at_a_node_describes_it_and_lights_what_it_attends_to(panel):
    (round_,) = synthetic_rounds(1, size=12)
    show(panel, [round_])
    view, node = view_of(panel), round_.nodes[9]
    story = view.story.text()
    point_at(view.tree, view.tree.nodes[9].sceneBoundingRect().center())
    for part in (
        *("Row 9", f"position {round_.position + node.depth}", node.source),
        *(f"q {node.q:.0%}", f"p {node.p:.0%}", f"path {node.path_p:.0%}"),
    ):
        assert part in view.story.text()
    ancestors = [9]
    while ancestors[0]:
        ancestors.insert(0, round_.nodes[ancestors[0]].parent)
    assert [row for row, item in enumerate(view.tree.nodes) if item.opacity() == 1] == ancestors
    point_at(view.tree, QPointF(1, 1))
    assert view.story.text() == story
    assert {item.opacity() for item in view.tree.nodes} == {1}


def test_the_tree_zooms_pans_and_fits_again(panel, qtbot):
    show(panel, synthetic_rounds(1))
    tree = view_of(panel).tree
    box = tree.nodes[0].sceneBoundingRect
    fitted, middle = box(), QPointF(tree.rect().center())
    none = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    wheel = QWheelEvent(middle, tree.mapToGlobal(middle), QPoint(), QPoint(0, 240), *none, False)
    QApplication.sendEvent(tree.viewport(), wheel)
    settle(panel)
    zoomed = box()
    assert zoomed.width() / fitted.width() == pytest.approx(zoomed.height() / fitted.height())
    assert zoomed.width() > 1.2 * fitted.width()
    qtbot.keyClick(tree, Qt.Key.Key_Right, Qt.KeyboardModifier.ShiftModifier)
    settle(panel)
    assert box().x() < zoomed.x()
    qtbot.keyClick(tree, Qt.Key.Key_0)
    assert box() == fitted


def test_the_keyboard_walks_through_the_nodes(panel, qtbot):
    show(panel, synthetic_rounds(1, size=3))
    view = view_of(panel)
    for expected in "Row 0", "Row 1", "Row 2", "The model’s own token":
        qtbot.keyClick(view.tree, Qt.Key.Key_Down)
        assert view.story.text().startswith(expected)


def test_each_allowed_row_count_is_labelled(panel):
    (round_,) = synthetic_rounds(1)
    tiles = tuple(option for option in round_.options if option.rows in (1, 4, 8, 16, 32))
    show(panel, [replace(round_, options=tiles, rows=8, path=(0,))])
    view = view_of(panel)
    labels = {item.text() for item in view.budget.captions.shown + view.budget.values.shown}
    assert {"1 · plain", "4", "8 rows", "16", "32"} <= labels
    point_at(view.budget, view.budget.chosen.pos())
    assert view.reason.text().startswith(f"8 rows: {tiles[2].expected:.2f} tokens")


def test_the_view_by_rows_shows_every_option(panel):
    (round_,) = synthetic_rounds(1)
    show(panel, [round_])
    view_of(panel).tabs.setCurrentIndex(1)
    for field, lane in view_of(panel).by_rows.lanes.items():
        wanted = {option.rows - 1: getattr(option, field) for option in round_.options}
        assert bars(lane.others, lane.estimated, lane.chosen) == wanted
        assert list(bars(lane.chosen)) == [round_.rows - 1]


def test_calibration_sets_promises_against_results(panel, qtbot):
    records = Acceptance("draft", 1, False, 50, 0.6, 0.5), Acceptance("lookup", 2, True, 9, 0.8, 1)
    panel.handle(Calibrated(1, records))
    rounds = synthetic_rounds(2)
    show(panel, rounds)
    view = view_of(panel)
    view.tabs.setCurrentIndex(2)
    assert list(bars(view.calibration.observed).values()) == [0.5, 1]
    assert view.calibration.promised.opts["y0"] == pytest.approx([0.6, 0.8], abs=0.02)
    assert f"expected {sum(r.expected for r in rounds) / 2:.2f}" in view.reason.text()
    assert f"got {sum(len(r.tokens) for r in rounds) / 2:.2f}" in view.reason.text()
    with qtbot.waitSignal(panel.reset_requested):
        control(view, "Reset").click()


def test_the_strip_has_a_bar_a_round_and_averages_a_long_reply(panel):
    rounds = synthetic_rounds(2 * MOST_BARS, size=4)
    show(panel, rounds[:9])
    strip = panel.findChild(Strip)
    assert list(bars(strip.tokens).values()) == [len(r.tokens) for r in rounds[:9]]
    assert list(bars(strip.draft).values()) == pytest.approx([r.draft_ms for r in rounds[:9]])
    assert list(bars(strip.verify).values()) == pytest.approx([r.verify_ms for r in rounds[:9]])
    show(panel, rounds)
    assert len(bars(strip.tokens)) == MOST_BARS
    assert 2 * sum(bars(strip.tokens).values()) == sum(len(r.tokens) for r in rounds)


def test_dragging_along_the_strip_scrubs(panel, qtbot):
    rounds = synthetic_rounds(50, size=4)
    show(panel, rounds)
    strip = panel.findChild(Strip)
    view = strip.tokens.getViewBox()
    first, second = (view.mapViewToScene(QPointF(x, 1)) for x in (7.5, 30.5))
    qtbot.mousePress(strip.viewport(), Qt.MouseButton.LeftButton, pos=first.toPoint())
    settle(panel)
    reading.assert_tree_shows(view_of(panel).tree, rounds[7])
    point_at(strip, second, Qt.MouseButton.LeftButton)
    qtbot.mouseRelease(strip.viewport(), Qt.MouseButton.LeftButton, pos=second.toPoint())
    settle(panel)
    assert "Round 31 of 50" in reading.visible_text(panel)


def test_shared_rows_show_only_in_a_batch(panel):
    (alone,) = synthetic_rounds(1)
    show(panel, [alone])
    shares = view_of(panel).shares
    assert not shares.isVisible()
    show(panel, [replace(alone, shares=(Share(7, 2), Share(alone.job, 5), Share(9, 1)))])
    assert shares.isVisible()
    assert "5 rows for this one, 2 + 1 for the rest" in shares.accessibleDescription()


def test_the_last_source_of_the_calibration_is_named_within_the_plot(panel):
    depths = [("lookup", depth) for depth in range(1, 8)] + [("recycling", 1), ("recycling", 2)]
    panel.handle(Calibrated(1, tuple(Acceptance(*each, True, 9, 0.8, 1) for each in depths)))
    show(panel, synthetic_rounds(2))
    view = view_of(panel)
    view.tabs.setCurrentIndex(2)
    settle(panel)
    label = view.calibration.values.shown[-1]
    assert label.text().startswith("recyc")
    assert label.sceneBoundingRect().right() <= view.calibration.width()
