"""Where a round's tokens go on a grid of fixed size, and which of them are folded away.

What the round wrote reads along the top and wraps like text. The checked guesses that lost come
next, likeliest first, for as long as they fit. Unchecked guesses come last.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from app.engine.events import Round

GAP = -1  # in place of a row: the middle of a path that is too long for the grid
_MOST_UNCHECKED = 2  # enough to show that the budget left some out


class Cell(NamedTuple):
    column: int
    lane: int
    parent: int  # the row of the cell that it follows; 0 for the anchor, which has no cell


def own_row(round_: Round) -> int:
    """Of the target's own token: a guess that was right but went unchecked, or a new last row."""
    wanted = round_.path[-1], round_.own_token
    rows = (row for row, node in enumerate(round_.nodes) if (node.parent, node.token) == wanted)
    return next(rows, len(round_.nodes))


def lay_out(round_: Round, columns: int, lanes: int) -> dict[int, Cell]:
    """By row. A row that has no cell is folded."""
    written = [*round_.path[1:], own_row(round_)]
    others = [row for row in range(1, len(round_.nodes)) if row not in written]
    if len(written) > columns * lanes:
        written[columns * lanes - 3 : -2] = [GAP]
    parents = dict(zip(written, [0, *written], strict=False))
    cells = _arrange(parents, written, columns)
    unchecked = min(_MOST_UNCHECKED, max(1, round_.rows - 1))
    for row in others:
        parent, is_checked = round_.nodes[row].parent, row < round_.rows
        if (parent == 0 or parent in cells) and parent != written[-1] and (is_checked or unchecked):
            more = _arrange({**parents, row: parent}, written, columns)
            if row in more and all(cell.lane < lanes for cell in more.values()):
                cells, parents[row] = more, parent
                unchecked -= not is_checked
    return cells


def lay_out_whole(round_: Round) -> dict[int, Cell]:
    """Every node, with a column for each position."""
    written = [*round_.path[1:], own_row(round_)]
    parents = dict(zip(written, [0, *written], strict=False))
    parents |= {row: node.parent for row, node in enumerate(round_.nodes) if row}
    return _arrange(parents, written, len(parents))


def _arrange(parents: Mapping[int, int], written: Sequence[int], columns: int) -> dict[int, Cell]:
    """A node is level with its first child. Only the written path goes on past the last column."""
    children: dict[int, list[int]] = {}
    for row, parent in parents.items():
        children.setdefault(parent, []).append(row)
    cells: dict[int, Cell] = {}
    free = [0] * columns  # each column's first lane that is not taken

    def place(row: int, column: int, highest: int) -> int:
        lane = max(highest, free[column])
        if column + 1 < columns and row in children:
            lane = min([place(child, column + 1, lane) for child in children[row]])
        cells[row], free[column] = Cell(column, lane, parents[row]), lane + 1
        return lane

    for line_start in written[::columns]:
        top = max(free)
        for row in children[parents[line_start]]:
            place(row, 0, top)
    return cells
