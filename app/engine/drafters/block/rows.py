"""Arrays that grow along the sequence and are addressed by absolute position."""

import mlx.core as mx

_SPARE_ROWS = 256


class RowBuffer:
    """Positions `start` to `end` along the last axis but one, written in place."""

    def __init__(self) -> None:
        self.start = 0
        self.end = 0
        self.data = mx.zeros((0, 0))

    def append(self, rows: mx.array, keep_from: int = 0) -> None:
        """Rows before `keep_from` may be dropped to make room."""
        count = rows.shape[-2]
        if self.end + count - self.start > self.data.shape[-2]:
            first = min(max(self.start, keep_from), self.end)
            kept = [self.read(first, self.end)] if first < self.end else []
            spare = mx.zeros((*rows.shape[:-2], _SPARE_ROWS, rows.shape[-1]), rows.dtype)
            self.data = mx.concatenate([*kept, rows, spare], axis=-2)
            self.start = first
        else:
            at = self.end - self.start
            self.data[..., at : at + count, :] = rows
        self.end += count

    def read(self, first: int, end: int) -> mx.array:
        return self.data[..., first - self.start : end - self.start, :]

    def truncate(self, end: int) -> None:
        self.end = min(self.end, end)
        self.start = min(self.start, self.end)

    def cover(self, first: int) -> None:
        """Start again at `first` unless what is held runs on from there without a gap."""
        if not self.start <= first <= self.end:
            self.start = self.end = first
