"""How long a vision tower takes for a picture, and how long Stop may have to wait for it.

    python -m benchmarks.pictures [--kernels stock] [--bits none] [--runs 3]

SmolVLM-256M must have been downloaded. Qwen3.5's tower has random weights, with 24 layers of width
1,024, which take as long as trained ones.
"""

import argparse
import statistics
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import mlx.core as mx
from huggingface_hub import snapshot_download
from mlx_lm.utils import load_tokenizer

from app.engine.kernels import choose_kernels
from app.engine.model.vision.families import Qwen35, Source
from app.engine.model.vision.splice import Vision, find_vision
from app.engine.options import Checkpoint
from tests.drawing import circle
from tests.engine.vision.tiny import qwen_tower, random_layers

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def measure(name, vision, size, runs):
    """The first run also reads the tower's weights, and is left out of the median."""
    totals, longest = [], 0.0
    for run in range(runs + 1):
        picture = vision.picture(circle((run, 0, 0), size))
        times = [time.perf_counter(), *(time.perf_counter() for _ in vision.rows(picture))]
        times.append(time.perf_counter())
        totals.append(times[-1] - times[0])
        longest = max(longest, *(after - before for before, after in pairwise(times)))
    print(
        f"{name}, {size[0]} × {size[1]}: {len(picture.tokens)} tokens, "
        f"{statistics.median(totals[1:]):.2f} s (first {totals[0]:.2f} s), "
        f"longest step {longest:.2f} s",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", default="auto", choices=["auto", "stock"])
    parser.add_argument("--bits", default="auto", choices=["auto", "none"])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    kernels = choose_kernels(arguments.kernels)
    folder = Path(snapshot_download(SMOLVLM, allow_patterns=["config.json"], local_files_only=True))
    may_quantize = arguments.bits != "none"
    vision = find_vision(Checkpoint(SMOLVLM, folder), may_quantize, load_tokenizer(folder), kernels)
    for size in ((640, 480), (1600, 1200)):
        measure("SmolVLM-256M", vision, size, arguments.runs)

    tower, shapes = qwen_tower(24, 1024, 4096, 16, 16, 48, 2560)
    config = {"vision_config": tower, "text_config": {"head_dim": 256}, "image_token_id": 0}
    with TemporaryDirectory() as scratch:
        weights = {name: each.astype(mx.bfloat16) for name, each in random_layers(shapes).items()}
        mx.save_safetensors(f"{scratch}/model.safetensors", weights)
        vision = Vision(Qwen35(Source(Path(scratch), config, None, kernels)), "Qwen3.5")
        measure("Qwen3.5", vision, (1600, 1200), arguments.runs)


if __name__ == "__main__":
    main()
