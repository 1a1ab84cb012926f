"""A model's sight, and the place of pictures in one prompt.

A picture's *rows* are what its tower makes of it: vectors that the language model reads in place
of token embeddings. Among a prompt's tokens each row is a negative number, made of a hash of the
picture and the row's index. So whatever compares tokens tells two pictures apart, and whatever
guesses tokens passes over a negative one.
"""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from app import pictures
from app.engine.backend import Kernels
from app.engine.model.folder import WEIGHTS
from app.engine.model.vision.families import FAMILIES, Family, Grid, Source, share_of
from app.engine.model.vision.tower import Work
from app.engine.options import Checkpoint
from app.errors import UserError
from app.i18n import _
from app.messages import Image

_ROW_BITS = 14
_KEPT_BYTES = 256 * 2**20  # of rows, for when the prefix cache cannot serve

log = logging.getLogger(__name__)


class Picture(NamedTuple):
    image: Image
    key: int
    grid: Grid
    tokens: list[int]


class Vision:
    def __init__(self, family: Family, name: str) -> None:
        self.family = family
        self._name = name
        self._rows: dict[int, mx.array] = {}  # by key, the most recently used last

    def picture(self, image: Image) -> Picture:
        """Reads only the picture's header, and raises UserError if that is bad."""
        grid = self.family.grid(*pictures.size_of(image))
        key = int.from_bytes(hashlib.sha256(image.data).digest()[:6])
        rows = count(-1 - (key << _ROW_BITS), -1)
        mark = self.family.image_token
        tokens = [next(rows) if token == mark else token for token in self.family.tokens(grid)]
        return Picture(image, key, grid, tokens)

    def rows(self, picture: Picture) -> Work:
        if (rows := self._rows.pop(picture.key, None)) is None:
            pixels = pictures.decoded(picture.image)
            yield 0.0
            try:
                rows = yield from self.family.encode(pixels, picture.grid)
                if not mx.isfinite(rows).all().item():
                    raise ValueError("the rows are not numbers")
            except (LookupError, ValueError, TypeError) as error:
                log.info("The tower of %s failed", self._name, exc_info=True)
                text = _(
                    "The part of {name} that reads pictures is damaged or of an unknown kind. "
                    "Download it again, or choose another model."
                )
                raise UserError(text.format(name=self._name)) from error
        self._rows[picture.key] = rows
        while sum(each.nbytes for each in self._rows.values()) > _KEPT_BYTES:
            del self._rows[next(iter(self._rows))]
        return rows


def find_vision(
    checkpoint: Checkpoint, may_quantize: bool, tokenizer: Any, kernels: Kernels
) -> Vision | None:
    """None if the model has no tower that we can run. A quantized copy never has one."""
    config = json.loads((checkpoint.path / "config.json").read_bytes())
    if (kind := FAMILIES.get(config["model_type"])) is None:
        return None
    names: list[str] = []
    for file in checkpoint.path.glob(WEIGHTS):
        with safe_open(file, "numpy") as tensors:
            names += tensors.keys()
    if not any(root in name for root in kind.roots for name in names):
        return None  # a conversion by mlx-lm drops the tower
    source = Source(checkpoint.path, config, tokenizer, kernels, may_quantize)
    try:
        return Vision(kind(source), checkpoint.name)
    except (LookupError, ValueError, TypeError, ArithmeticError) as error:
        log.info("The tower of %s is not of a known kind: %r", checkpoint.name, error)
        return None


class Splice:
    """The pictures of one prompt: their rows, and the positions that they give its tokens.

    With positions on three axes, a row has its place in the picture, and the text after a picture
    goes on from the end of its longer side. So that text's position is less than its index.
    """

    def __init__(
        self, vision: Vision, shown: Sequence[Picture], tokens: Sequence[int], reused: int
    ) -> None:
        self._positions = np.tile(np.arange(len(tokens), dtype=np.int32), (3, 1))
        self._rows: dict[int, mx.array] = {}
        unread, end = {}, 0
        for picture in shown:
            rows = [token for token in picture.tokens if token < 0]
            start = tokens.index(rows[0], end)
            end = tokens.index(rows[-1], start) + 1
            if vision.family.axes:
                places = np.indices((1, *picture.grid), np.int32).reshape(3, -1)
                self._positions[:, start:end] = self._positions[0, start] + places
                self._positions[:, end:] -= len(rows) - max(picture.grid)
            if end > reused:
                unread[picture.key] = picture
        self._work = self._encode(vision, list(unread.values()))
        self.is_ready = not unread

    def advance(self) -> float:
        """Runs a layer of the tower, until `is_ready`. Returns the share that is done."""
        done = next(self._work, None)
        self.is_ready = done is None
        return 1.0 if done is None else done

    def position(self, index: int) -> int:
        """Of the text token at this index, in the prompt or after it."""
        known = min(index, self._positions.shape[1] - 1)
        return int(self._positions[0, known]) + index - known

    def positions(self, start: int, rows: int) -> NDArray[np.int32]:
        """(3, rows), within the prompt."""
        return self._positions[:, start : start + rows]

    def with_rows(self, embedded: mx.array, tokens: Sequence[int]) -> mx.array:
        """`embedded` is (tokens, width). The pictures' rows replace those of negative tokens."""
        pieces, done = [], 0
        for key, run in groupby(tokens, lambda token: ~token >> _ROW_BITS if token < 0 else None):
            rows = [~token % 2**_ROW_BITS for token in run]
            own = embedded[done : done + len(rows)]
            pieces.append(own if key is None else self._rows[key][mx.array(rows)].astype(own.dtype))
            done += len(rows)
        return mx.concatenate(pieces)

    def _encode(self, vision: Vision, unread: Sequence[Picture]) -> Iterator[float]:
        for done, picture in enumerate(unread):
            self._rows[picture.key] = yield from share_of(vision.rows(picture), done, len(unread))
