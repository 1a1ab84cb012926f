"""Reads back what the panel has drawn."""

from itertools import combinations

import pytest
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QAbstractButton, QApplication

from app.engine.events import HIDDEN_TOKEN, Failed
from app.ui.panel.drawing import Drawn
from app.ui.panel.tree_layout import GAP
from app.ui.panel.words import as_word
from benchmarks.synthetic_rounds import recorded
from tests.ui.finding import labels

ENDED = Failed(1, "", "internal")


def show(panel, events, place=None):
    """Pauses on a round, if given its place."""
    recording = recorded(events)
    panel.show_reply(recording)
    if place is not None:
        panel.player.seek(place)
    settle(panel)
    return recording


def settle(panel):
    for _ in range(2):  # a page is laid out after it is shown
        panel.refresh()
        QApplication.processEvents()


def drawn_parts(widget):
    return [part for part in (widget, *widget.findChildren(Drawn)) if is_drawn(part)]


def is_drawn(part):
    return isinstance(part, Drawn) and part.isVisible()


def visible_text(widget):
    drawn = [each.text for part in drawn_parts(widget) for each in part.sketch.texts]
    return "\n".join([*labels(widget), *drawn])


def control(widget, name):
    buttons = (button for button in widget.findChildren(QAbstractButton) if button.isVisible())
    return next(button for button in buttons if name in (button.accessibleName() or button.text()))


def point_at(widget, position, buttons=Qt.MouseButton.NoButton):
    kind, none = QMouseEvent.Type.MouseMove, Qt.MouseButton.NoButton
    place = widget.mapToGlobal(QPointF(position))
    event = QMouseEvent(kind, position, place, none, buttons, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(widget, event)


def boxes(tree):
    """By row, the two lines of each box on show, as they read before being cut short."""
    found = {
        row: tuple(each.whole for each in tree.sketch.texts if box.contains(each.box.center()))
        for row, box in tree.boxes.items()
    }
    return {row: lines for row, lines in found.items() if lines}


def bars(item):
    return list(item.getData()[1])


def assert_legible(widget):
    """No text is smaller than the window's small size, out of its widget, or over another."""
    for part in drawn_parts(widget):
        texts = part.sketch.texts
        for each in texts:
            assert each.style.size >= 12
            assert QRectF(part.rect()).adjusted(-1, -1, 1, 1).contains(each.box), each.text
        for first, second in combinations(texts, 2):
            assert not first.box.adjusted(0, 2, 0, -2).intersects(second.box), (first, second)


def assert_tree_shows(tree, round_):
    """The last step of the round, as far as it is not folded."""
    shown = boxes(tree)
    for first, second in combinations(tree.boxes.values(), 2):
        assert not first.intersects(second)
    assert all(QRectF(tree.rect()).contains(box) for box in tree.boxes.values())
    (own,) = [row for row, lines in shown.items() if lines[1] == "+ its own"]
    assert shown[own][0] in (as_word(round_.own_label), "the end")
    for row, (name, note) in shown.items():
        if row not in (own, GAP):
            node = round_.nodes[row]
            assert name == ("hidden" if node.token == HIDDEN_TOKEN else as_word(node.label))
            checked = "✓ right" if row in round_.path else "× wrong"
            assert note == (checked if row < round_.rows else "unchecked")
            assert node.parent == 0 or node.parent in shown or GAP in shown
    folded = int(shown[GAP][0].split()[0]) if GAP in shown else 0
    written = [row for row in round_.path[1:] if row in shown]
    assert len(written) + folded == len(round_.path) - 1
    places = [(tree.boxes[row].top(), tree.boxes[row].left()) for row in (*written, own)]
    assert places == sorted(places)
    assert tree.folded == len(set(range(1, len(round_.nodes))) - set(shown))


def assert_budget_shows(plot, round_):
    rows, expected = plot.expected.getData()
    assert 2**rows == pytest.approx([option.rows for option in round_.options])
    assert expected == pytest.approx([option.expected for option in round_.options])
    lead, first = expected - plot.needed.getData()[1], round_.options[0]
    assert lead == pytest.approx([each.score - first.score for each in round_.options], abs=0.03)
    assert 2 ** plot.chosen.getData()[0] == pytest.approx([round_.rows])
