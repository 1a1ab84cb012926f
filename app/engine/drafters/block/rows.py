"""An array that grows by rows."""

import mlx.core as mx

_SPARE_ROWS = 256


class RowBuffer:
    """The first `end` rows of `data`, written in place."""

    def __init__(self) -> None:
        self.end = 0
        self.data = mx.zeros((0, 0))

    def append(self, rows: mx.array) -> None:
        count = rows.shape[0]
        if self.end + count > self.data.shape[0]:
            kept = [self.data[: self.end]] if self.end else []
            spare = mx.zeros((_SPARE_ROWS, rows.shape[1]), rows.dtype)
            self.data = mx.concatenate([*kept, rows, spare])
        else:
            self.data[self.end : self.end + count] = rows
        self.end += count

    def read(self, first: int, end: int) -> mx.array:
        return self.data[first:end]

    def truncate(self, end: int) -> None:
        self.end = min(self.end, end)
