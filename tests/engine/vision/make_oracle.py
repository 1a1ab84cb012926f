"""Writes oracle.npz: what mlx-vlm 0.8.6 makes of the tiny checkpoints. It uses none of our engine.

    uv run --with mlx-vlm==0.8.6 python -m tests.engine.vision.make_oracle

For each family it keeps the prompt's token ids, and the logits after its last token and after each
token of REPLY. The pixels come from Transformers' own processors.
"""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

import mlx.core as mx
import numpy as np
from PIL import Image as Pillow
from tokenizers import Tokenizer

from tests.engine.vision.tiny import PATCH, TILE, WRITERS, two_pictures

ORACLE = Path(__file__).with_name("oracle.npz")
REPLY = list(b"No, not")
CHAT = "<|im_start|>user\nIs{}like{}at all?<|im_end|>\n<|im_start|>assistant\n"


def smolvlm_inputs(pictures):
    from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

    process = Idefics3ImageProcessorPil(max_image_size={"longest_edge": TILE})
    tiles = [
        process(each, size={"longest_edge": each.width}, return_tensors="np")["pixel_values"]
        for each in pictures
    ]
    edge, rows = "<fake_token_around_image>", "<image>" * 4
    whole = f"{edge}<global-img>{rows}{edge}"
    split = f"{edge}<row_1_col_1>{rows}{edge}<row_1_col_2>{rows}\n\n{whole}"
    return CHAT.format(split, whole), {"pixel_values": np.concatenate(tiles, axis=1)}


def qwen_inputs(pictures):
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

    row, half = (2 * PATCH) ** 2, [0.5] * 3
    size = {"shortest_edge": 64 * row, "longest_edge": 256 * row}
    process = Qwen2VLImageProcessorPil(patch_size=PATCH, size=size, image_mean=half, image_std=half)
    inputs = dict(process(pictures, return_tensors="np"))
    rows = ("<|image_pad|>" * (grid.prod() // 4) for grid in inputs["image_grid_thw"])
    return CHAT.format(*(f"<|vision_start|>{each}<|vision_end|>" for each in rows)), inputs


def main():
    from mlx_vlm.utils import load_model

    mx.disable_compile()
    oracle = {}
    for family, prepare in (("idefics3", smolvlm_inputs), ("qwen3_5", qwen_inputs)):
        with TemporaryDirectory() as scratch:
            folder = WRITERS[family](Path(scratch)).path
            attached = two_pictures(family).attachments
            text, inputs = prepare([Pillow.open(io.BytesIO(each.data)) for each in attached])
            ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
            arrays = {name: mx.array(value) for name, value in inputs.items()}
            logits = load_model(folder)(mx.array([ids + REPLY]), **arrays).logits
            oracle[f"{family}_ids"] = np.array(ids, np.int16)
            oracle[f"{family}_logits"] = np.array(logits[0, len(ids) - 1 :])
    np.savez(ORACLE, **oracle)


if __name__ == "__main__":
    main()
