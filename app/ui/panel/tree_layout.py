"""Where a round's nodes go: a column a position, wrapped like text when the tree is deep."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from app.engine.events import Round

LANE_GAP = 4
HEADING = 17
COLUMN_GAP = 14
BAND_GAP = 3
MARGIN = 9  # also holds the ends of the edges that wrap

_SCALES = (0, 1.0, 0.85, 0.72, 0.6, 0.45)  # to wrap for; 0 does not wrap
_READABLE = 0.82  # the first arrangement at least this large is taken


class State(Enum):
    ANCHOR = "anchor"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    CUT = "cut"
    OWN = "model’s own"


class Form(Enum):
    """A node's probability goes under its token or beside it. The value is the node's height."""

    STACKED = 32  # narrow, for deep trees
    INLINE = 21  # low, for bushy ones


class Box(NamedTuple):
    x: float
    y: float
    width: float
    band: int = 0


@dataclass(frozen=True)
class Layout:
    form: Form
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


def lay_out(
    round_: Round, width_of: Callable[[int, Form], float], view: tuple[float, float]
) -> Layout:
    """The arrangement that shows the whole tree largest in a view of this width and height."""
    links, written = parents(round_), {*round_.path, len(round_.nodes)}
    children: list[list[int]] = [[] for _ in links]
    # What the round wrote comes first, so that it reads along the top.
    for row in sorted(range(1, len(links)), key=lambda row: row not in written):
        children[links[row]].append(row)
    columns = [[0]]
    while following := [child for row in columns[-1] for child in children[row]]:
        columns.append(following)
    tried: list[Layout] = []
    for form in Form:
        widths = [max(width_of(row, form) for row in column) for column in columns]
        for scale in _SCALES:
            if not scale or scale > 1.05 * max(layout.scale for layout in tried):
                wrap_at = view[0] / scale if scale else float("inf")
                tried.append(_arrange(children, columns, widths, form, view, wrap_at))
                if tried[-1].scale >= _READABLE:
                    return tried[-1]
    return max(tried, key=lambda layout: layout.scale)


def _arrange(
    children: Sequence[Sequence[int]],
    columns: Sequence[Sequence[int]],
    widths: Sequence[float],
    form: Form,
    view: tuple[float, float],
    wrap_at: float,
) -> Layout:
    boxes = [Box(0, 0, 0)] * len(children)
    headings: list[Box] = []
    bottom = right = 0.0
    lane = form.value + LANE_GAP
    for band, depths in enumerate(_bands(widths, wrap_at)):
        top, x = bottom + BAND_GAP if band else 0.0, float(MARGIN)
        lanes = _lanes(children, columns[depths[0]], len(depths))
        for depth in depths:
            headings.append(Box(x, top, widths[depth], band))
            for row in columns[depth]:
                boxes[row] = Box(x, top + HEADING + lane * lanes[row], widths[depth], band)
            x += widths[depth] + COLUMN_GAP
        right = max(right, x - COLUMN_GAP + MARGIN)
        bottom = top + HEADING + lane * (max(lanes.values()) + 1)
    return Layout(form, boxes, headings, right, bottom, min(1.0, view[0] / right, view[1] / bottom))


def _bands(widths: Sequence[float], wrap_at: float) -> list[list[int]]:
    """The depths on each line."""
    bands: list[list[int]] = [[]]
    x = float(MARGIN)
    for depth, width in enumerate(widths):
        if bands[-1] and x + width + MARGIN > wrap_at:
            bands.append([])
            x = MARGIN
        bands[-1].append(depth)
        x += width + COLUMN_GAP
    return bands


def _lanes(children: Sequence[Sequence[int]], roots: Sequence[int], columns: int) -> dict[int, int]:
    """A node is level with its first child, so the edges of two families never meet."""
    lanes: dict[int, int] = {}
    free = [0] * columns

    def place(row: int, column: int, highest: int) -> int:
        lane = max(highest, free[column])
        if column + 1 < columns and children[row]:
            lane = min([place(child, column + 1, lane) for child in children[row]])
        lanes[row], free[column] = lane, lane + 1
        return lane

    for root in roots:
        place(root, 0, 0)
    return lanes
