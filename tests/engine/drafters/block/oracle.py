"""The tiny published-layout checkpoints, and a target that is nothing but their two tables."""

import json
import shutil
from pathlib import Path

import mlx.core as mx
import numpy as np

from app.engine.drafters.block.loading import load as load_block_drafter
from app.engine.options import Checkpoint
from app.engine.stock.kernels import StockKernels

FOLDER = Path(__file__).parent / "oracles"
NAMES = sorted(path.parent.name for path in FOLDER.glob("[dl]*/config.json"))
ONE_OF_EACH = ["dflash", "dflash2", "dspark", "lilicorr"]
TOLERANCE = 2e-4


def arrays(name):
    stored = mx.load(str(FOLDER / name / "io.safetensors"))
    return {k: v.astype(mx.float32) if v.dtype == mx.bfloat16 else v for k, v in stored.items()}


def config_of(name):
    return json.loads((FOLDER / name / "config.json").read_text())


class AsOnGpu(StockKernels):
    """Takes a Mac's way through the round loop, where plain passes run ahead."""

    on_gpu = True


class Tables:
    def __init__(self, name, on_gpu=False, dtype=mx.float32):
        io = arrays(name)
        self.embedding = io["target.embed"].astype(dtype)
        self.projection = io["target.lm_head"].astype(dtype)
        self.config = config_of("target-qwen3")
        self.vocab_size = self.config["vocab_size"]
        self.kernels = AsOnGpu() if on_gpu else StockKernels()

    def embed(self, tokens):
        return self.embedding[tokens]

    def head(self, hidden):
        return hidden @ self.projection.T


def load(name, target=None, bits="none", folder=None):
    checkpoint = Checkpoint(name, folder or FOLDER / name)
    return load_block_drafter(checkpoint, target or Tables(name), bits, lambda *progress: None)


def altered(name, folder, config=None, tensors=None):
    """A copy in `folder`. `config` overrides keys; `tensors` edits the dict of weights in place."""
    folder.mkdir(parents=True)
    published = config_of(name) | (config or {})
    if "dflash_config" in published:
        nested = published["dflash_config"]
        nested.update({key: value for key, value in (config or {}).items() if key in nested})
    (folder / "config.json").write_text(json.dumps(published))
    if tensors:
        weights = mx.load(str(FOLDER / name / "model.safetensors"))
        tensors(weights)
        mx.save_safetensors(str(folder / "model.safetensors"), weights)
    else:
        shutil.copy(FOLDER / name / "model.safetensors", folder)
    return folder


def assert_close(ours, theirs, tolerance=TOLERANCE):
    np.testing.assert_allclose(np.array(ours), np.array(theirs), rtol=0, atol=tolerance)


def assert_same_lattice(ours, theirs, tolerance=TOLERANCE):
    """Compares two expanded states along the best path, at every node beside it too."""
    path = ()
    while children := theirs.candidates(path):
        for under in [path, *((*path, token) for token, _ in children[:3])]:
            found, wanted = dict(ours.candidates(under)), dict(theirs.candidates(under))
            # The last candidate may lose its place to a near-tie.
            shared = sorted(found.keys() & wanted.keys())
            assert len(shared) >= len(wanted) - 1
            if len(shared) == len(wanted):
                assert_close([found[t] for t in shared], [wanted[t] for t in shared], tolerance)
        path = (*path, children[0][0])
    assert path
