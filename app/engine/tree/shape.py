"""The shape of a tree of rows. Row 0 is the anchor, and parents come before their children."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Tree:
    parents: tuple[int, ...]  # -1 for row 0

    def __post_init__(self) -> None:
        ordered = all(0 <= parent < row for row, parent in enumerate(self.parents) if row)
        if self.parents[:1] != (-1,) or not ordered:
            raise ValueError(f"not a tree in row order: {self.parents}")

    @classmethod
    def chain(cls, rows: int) -> "Tree":
        return cls(tuple(range(-1, rows - 1)))

    def __len__(self) -> int:
        return len(self.parents)

    @cached_property
    def is_chain(self) -> bool:
        return all(parent == row - 1 for row, parent in enumerate(self.parents))

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """A row's position is the anchor's plus its depth, never its row number."""
        depths = [0]
        for parent in self.parents[1:]:
            depths.append(depths[parent] + 1)
        return tuple(depths)

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """(rows, rows): [i, j] is true when j is i or an ancestor of i."""
        mask = np.eye(len(self), dtype=np.bool_)
        for row in range(1, len(self)):
            mask[row] |= mask[self.parents[row]]
        return mask

    def path_to(self, row: int) -> list[int]:
        """The rows from the anchor down to `row`."""
        path = []
        while row >= 0:
            path.append(row)
            row = self.parents[row]
        return path[::-1]
