"""How each family of models divides a picture, frames it with tokens and encodes it."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from PIL import Image as Pillow

from app.engine.backend import Kernels
from app.engine.model.vision.tower import (
    Block,
    Floats,
    Tower,
    Weights,
    Work,
    in_squares,
    patches_of,
)


class Grid(NamedTuple):
    down: int
    across: int


class Source(NamedTuple):
    folder: Path
    config: dict[str, Any]
    tokenizer: Any
    kernels: Kernels
    may_quantize: bool = True


class Family:
    """Making one reads only the config. The tower's weights wait for the first picture."""

    roots: tuple[str, ...]  # the tower's weights have one of these in their names
    # For rotary positions on three axes: the axis (time, down, across) of each feature of a head.
    axes: list[int] | None = None

    def __init__(self, source: Source) -> None:
        self._folder, config, self._tokenizer, self._kernels, self._may_quantize = source
        self._config, self._vision = config, config["vision_config"]
        self._patch = int(self._vision["patch_size"])
        self.image_token = int(config["image_token_id"])

    def grid(self, width: int, height: int) -> Grid:
        raise NotImplementedError

    def tokens(self, grid: Grid) -> list[int]:
        """What replaces the template's `image_token`. It has that token for each of the rows."""
        raise NotImplementedError

    def encode(self, picture: Pillow.Image, grid: Grid) -> Work:
        """Ends in the rows, (rows, the language model's width)."""
        raise NotImplementedError

    def _weights(self) -> Weights:
        return Weights(self._folder, self.roots, self._config)


class Idefics3(Family):
    """SmolVLM. The grid counts square tiles, and one more tile shows the whole picture."""

    roots = ("vision_model.", "connector.")

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._tile, self._square = (
            int(self._vision["image_size"]),
            source.config.get("scale_factor", 2),
        )
        self._rows = (self._tile // self._patch // self._square) ** 2
        self._most_tiles = 4 if source.kernels.on_gpu else 2  # along the longer side

    def grid(self, width: int, height: int) -> Grid:
        longer = max(width, height)
        tiles = min(max(round(longer / self._tile), 1), self._most_tiles)
        return Grid(math.ceil(tiles * height / longer), math.ceil(tiles * width / longer))

    def tokens(self, grid: Grid) -> list[int]:
        edge, rows = "<fake_token_around_image>", "<image>" * self._rows
        lines = [
            "".join(f"{edge}<row_{y + 1}_col_{x + 1}>{rows}" for x in range(grid.across))
            for y in range(grid.down)
        ]
        tiles = "" if grid == (1, 1) else "\n".join(lines) + "\n\n"
        text = f"{tiles}{edge}<global-img>{rows}{edge}"
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def encode(self, picture: Pillow.Image, grid: Grid) -> Work:
        side, filter_ = self._tile, Pillow.Resampling.LANCZOS
        whole = picture.resize((grid.across * side, grid.down * side), filter_)
        corners = [(x * side, y * side) for y in range(grid.down) for x in range(grid.across)]
        tiles = [whole.crop((x, y, x + side, y + side)) for x, y in corners]
        tiles += [whole.resize((side, side), filter_)] if tiles[1:] else []
        tower, positions = self._tower
        rows = []
        for done, tile in enumerate(tiles):
            work = tower.features(
                in_squares(patches_of(tile, self._patch), self._square), positions
            )
            features = yield from share_of(work, done, len(tiles))
            rows.append(tower.head[0](features.reshape(self._rows, -1)))
        return mx.concatenate(rows)

    @cached_property
    def _tower(self) -> tuple[Tower, Floats]:
        weights, eps = self._weights(), self._vision.get("layer_norm_eps", 1e-6)
        blocks = [
            Block(
                self._vision.get("num_attention_heads", 16),
                [weights.norm(f"{at}.layer_norm{number}", eps) for number in (1, 2)],
                [
                    weights.linear(*(f"{at}.self_attn.{each}_proj" for each in "qkv")),
                    weights.linear(f"{at}.self_attn.out_proj"),
                    *(weights.linear(f"{at}.mlp.fc{number}") for number in (1, 2)),
                ],
            )
            for at in (
                f"encoder.layers.{n}" for n in range(self._vision.get("num_hidden_layers", 12))
            )
        ]
        if self._may_quantize and self._kernels.name.startswith("cpu"):
            for block in blocks:  # a third faster, and the rows move by 2%
                nn.quantize(block, 32, 8, class_predicate=_has_whole_groups)
        embedding = weights.patch_embedding("embeddings.patch_embedding")
        norm, head = weights.norm("post_layernorm", eps), weights.linear("modality_projection.proj")
        side = self._tile // self._patch
        table = weights.table("embeddings.position_embedding").reshape(side, side, -1)
        return Tower(self._kernels, embedding, blocks, norm, [head]), in_squares(
            table, self._square
        )


class Qwen35(Family):
    """The grid counts rows of the prompt, each a square of patches."""

    roots = ("visual.", "vision_tower.")
    _FEWEST_ROWS = 64

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        if self._vision.get("deepstack_visual_indexes"):
            raise ValueError("its tower also feeds the language model's inner layers")
        self._square = self._vision.get("spatial_merge_size", 2)
        self._most_rows = 1536 if source.kernels.on_gpu else 256
        text = source.config["text_config"]
        rope = text.get("rope_parameters") or {}
        turned = int(text["head_dim"] * rope.get("partial_rotary_factor", 0.25))
        counts = rope.get("mrope_section", (11, 11, 10))
        half = [at % 3 if at // 3 < counts[at % 3] else 0 for at in range(turned // 2)]
        self.axes = half + half + [0] * (text["head_dim"] - turned)

    def grid(self, width: int, height: int) -> Grid:
        down, across = (each / (self._patch * self._square) for each in (height, width))
        grid = Grid(round(down), round(across))
        if math.prod(grid) > self._most_rows:
            scale = math.sqrt(self._most_rows / (down * across))
            grid = Grid(int(down * scale), int(across * scale))
        elif math.prod(grid) < self._FEWEST_ROWS:
            scale = math.sqrt(self._FEWEST_ROWS / (down * across))
            grid = Grid(math.ceil(down * scale), math.ceil(across * scale))
        return Grid(*(min(max(each, 1), self._most_rows) for each in grid))

    def tokens(self, grid: Grid) -> list[int]:
        return [self.image_token] * math.prod(grid)

    def encode(self, picture: Pillow.Image, grid: Grid) -> Work:
        down, across = (each * self._square for each in grid)  # in patches
        size = across * self._patch, down * self._patch
        patches = patches_of(picture.resize(size, Pillow.Resampling.BICUBIC), self._patch)
        tower, table = self._tower
        positions = _stretched(_stretched(table, across).swapaxes(0, 1), down)
        quarter = table.shape[-1] // self._vision["num_heads"] // 4
        frequencies = 10_000.0 ** -(np.arange(quarter) / quarter)
        places = np.moveaxis(np.indices((down, across)), 0, -1)
        angles = (places[..., None] * frequencies).reshape(down, across, -1).astype(np.float32)
        inputs = (in_squares(each, self._square) for each in (patches, positions, angles))
        features = yield from tower.features(*inputs)
        up, out = tower.head
        rows: mx.array = out(nn.gelu(up(features.reshape(math.prod(grid), -1))))
        return rows

    @cached_property
    def _tower(self) -> tuple[Tower, Floats]:
        """Its table of positions is (across, down, width)."""
        weights, eps = self._weights(), 1e-6
        layers = ("attn.qkv", "attn.proj", "mlp.linear_fc1", "mlp.linear_fc2")
        blocks = [
            Block(
                self._vision["num_heads"],
                [weights.norm(f"blocks.{at}.norm{number}", eps) for number in (1, 2)],
                [weights.linear(f"blocks.{at}.{name}") for name in layers],
            )
            for at in range(self._vision["depth"])
        ]
        embedding = weights.patch_embedding("patch_embed.proj")
        head = [weights.linear(f"merger.linear_fc{number}") for number in (1, 2)]
        tower = Tower(self._kernels, embedding, blocks, weights.norm("merger.norm", eps), head)
        table = weights.table("pos_embed")
        side = math.isqrt(len(table))
        return tower, table.reshape(side, side, -1).swapaxes(0, 1)


FAMILIES: dict[str, type[Family]] = {"idefics3": Idefics3, "qwen3_5": Qwen35, "qwen3_5_moe": Qwen35}


def share_of(work: Work, done: int, total: int) -> Work:
    """`work` as one of `total` equal pieces, after `done` others."""
    try:
        while True:
            yield (done + next(work)) / total
    except StopIteration as end:
        result: mx.array = end.value
        return result


def _has_whole_groups(path: str, layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear) and layer.weight.shape[-1] % 32 == 0


def _stretched(table: Floats, count: int) -> Floats:
    """Its first axis at `count` even steps from end to end, by linear interpolation."""
    at = np.linspace(0, len(table) - 1, count, dtype=np.float32)
    low = at.astype(int)
    share = (at - low.astype(np.float32))[:, None, None]
    result: Floats = table[low] * (1 - share) + table[np.minimum(low + 1, len(table) - 1)] * share
    return result
