"""Reads back what the panel has plotted."""

from itertools import combinations

import pytest
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtWidgets import QAbstractButton, QApplication

from app.ui.panel.round_view import RoundView
from app.ui.panel.tree_layout import State
from app.ui.panel.words import readable
from benchmarks.synthetic_rounds import recorded
from tests.ui.finding import labels


def show(panel, events):
    recording = recorded(events)
    panel.show_reply(recording)
    settle(panel)
    return recording


def settle(panel):
    panel.refresh()
    for _ in range(3):  # captions and the legend choose their height after a first layout
        QApplication.processEvents()


def view_of(panel):
    return next(view for view in panel.findChildren(RoundView) if view.isVisible())


def visible_text(widget):
    return "\n".join(labels(widget))


def control(widget, name):
    buttons = (button for button in widget.findChildren(QAbstractButton) if button.isVisible())
    return next(button for button in buttons if name in (button.accessibleName() or button.text()))


def assert_apart(items):
    for first, second in combinations([item.sceneBoundingRect() for item in items], 2):
        assert not first.intersects(second)


def assert_tree_is_clean(tree):
    assert_apart(tree.nodes)
    assert_apart(tree.headings.shown)
    for node in tree.nodes:
        assert node.isVisible()
        assert QRectF(tree.rect()).contains(node.sceneBoundingRect())
        texts = [text for text in (node.token, node.probability) if text.text()]
        # A line's box has blank rows above and below its glyphs, more of them in CJK fonts.
        inks = [text.mapRectToParent(text.boundingRect()).adjusted(0, 2, 0, -2) for text in texts]
        assert all(node.boundingRect().contains(ink) for ink in inks)
        assert len(inks) == 1 or not inks[0].intersects(inks[1])


def assert_tree_shows(tree, round_):
    *drawn, own = tree.nodes
    assert (own.state, own.token.text()) == (State.OWN, readable(round_.own_label))
    for row, (item, node) in enumerate(zip(drawn, round_.nodes, strict=True)):
        assert item.token.text() == readable(node.label)
        assert (item.state is State.ANCHOR) == (row == 0)
        assert (item.state is State.ACCEPTED) == (row in round_.path[1:])
        assert (item.state is State.CUT) == (row >= round_.rows)
        if row:
            shown = float(item.probability.text().strip("<%")) / 100
            assert shown == pytest.approx(node.path_p, abs=0.011)
        heading = tree.headings.shown[node.depth]
        assert heading.text() == (f"P+{node.depth}" if node.depth else "P")
        assert heading.x() == pytest.approx(item.x(), abs=3) and heading.y() < item.y()


def assert_budget_shows(plot, round_):
    points = [(p.pos().x(), p.pos().y()) for p in plot.points.points()]
    assert points == [(option.cost_ms, option.expected) for option in round_.options]
    filled = [p.brush().color().name() != plot.theme.sidebar for p in plot.points.points()]
    assert filled == [option.measured for option in round_.options]
    chosen = next(option for option in round_.options if option.rows == round_.rows)
    marked = plot.view.mapViewToScene(QPointF(chosen.cost_ms, chosen.expected))
    assert (plot.chosen.pos() - marked).manhattanLength() < 2
    line = plot.rate_line.line()
    assert line.dy() / line.dx() == pytest.approx(round_.rate)
    assert line.y1() + round_.rate * chosen.cost_ms == pytest.approx(chosen.expected)


def bars(*items):
    """Height by place, over several sets of bars."""
    return {x: height for item in items for x, height in zip(*item.getData(), strict=True)}
