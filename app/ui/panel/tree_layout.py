"""Where a round's nodes go: a column a position, wrapped like text when the tree is deep."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from app.engine.events import Round

NODE_HEIGHT = 22
LANE = 26
HEADING = 17
COLUMN_GAP = 16
BAND_GAP = 6
MARGIN = 10  # also holds the ends of the edges that wrap

_SCALES = (1.0, 0.9, 0.82, 0.75, 0.68, 0.6, 0.5, 0.4)
_SMALLEST_UNWRAPPED = 0.8  # a slightly smaller tree in one piece reads better than a wrapped one


class State(Enum):
    ANCHOR = "anchor"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    CUT = "cut"
    OWN = "model’s own"


class Box(NamedTuple):
    x: float
    y: float
    width: float
    band: int = 0


@dataclass(frozen=True)
class Layout:
    boxes: list[Box]  # by row
    headings: list[Box]  # by depth
    width: float
    height: float
    scale: float  # at which all of it fits the view


def states(round_: Round) -> list[State]:
    """One for each node, then one for the target's own token."""
    found = [
        State.ACCEPTED if row in round_.path else State.REJECTED if row < round_.rows else State.CUT
        for row in range(1, len(round_.nodes))
    ]
    return [State.ANCHOR, *found, State.OWN]


def parents(round_: Round) -> list[int]:
    return [*(node.parent for node in round_.nodes), round_.path[-1]]


def lay_out(round_: Round, widths: Sequence[float], view: tuple[float, float]) -> Layout:
    """The arrangement that shows the whole tree largest in a view of this width and height."""
    links = parents(round_)
    columns = _columns(links, first={*round_.path, len(round_.nodes)})
    best = _arrange(columns, links, widths, view, float("inf"))
    if best.scale >= _SMALLEST_UNWRAPPED:
        return best
    for scale in _SCALES:
        if scale > best.scale * 1.05:
            wrapped = _arrange(columns, links, widths, view, view[0] / scale)
            best = max(best, wrapped, key=lambda layout: layout.scale)
    return best


def _columns(links: Sequence[int], first: set[int]) -> list[list[int]]:
    """Rows by depth. What the round wrote comes first, so it reads along the top."""
    children: list[list[int]] = [[] for _ in links]
    for row in sorted(range(1, len(links)), key=lambda row: row not in first):
        children[links[row]].append(row)
    columns = [[0]]
    while following := [child for row in columns[-1] for child in children[row]]:
        columns.append(following)
    return columns


def _arrange(
    columns: Sequence[Sequence[int]],
    links: Sequence[int],
    widths: Sequence[float],
    view: tuple[float, float],
    wrap_at: float,
) -> Layout:
    boxes = [Box(0, 0, 0)] * len(links)
    headings: list[Box] = []
    x, top, band, right, bottom = float(MARGIN), 0.0, 0, 0.0, 0.0
    for column in columns:
        width = max(widths[row] for row in column)
        if headings and x + width + MARGIN > wrap_at:
            x, top, band = MARGIN, bottom + BAND_GAP, band + 1
        headings.append(Box(x, top, width, band))
        y = top + HEADING
        for row in column:
            y = max(y, boxes[links[row]].y) if row else y
            boxes[row] = Box(x, y, width, band)
            y += LANE
        right, bottom = max(right, x + width + MARGIN), max(bottom, y)
        x += width + COLUMN_GAP
    return Layout(boxes, headings, right, bottom, min(1.0, view[0] / right, view[1] / bottom))
