"""The reference for every pass: unhooked mlx-lm, one token at a time, on its own caches."""

import copy

import mlx.core as mx
import numpy as np
import pytest
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.utils import load_model as load_stock

from app.engine.model.language_model import Feed
from app.engine.tree.shape import Tree
from tests.engine.tiny_models import FAMILIES, VOCAB

# For the slower tests: one family of each kind of layer, and the others with --full.
_KINDS = ("llama", "gpt_oss", "gemma4", "qwen3_5", "nemotron_h", "lfm2")
BY_KIND = [pytest.param(f, marks=() if f in _KINDS else pytest.mark.full) for f in FAMILIES]


def quiet(stage, fraction):
    pass


class Reference:
    def __init__(self, folder):
        self.module = load_stock(folder)[0]
        self.cache = make_prompt_cache(self.module)

    def fork(self):
        twin = copy.copy(self)
        twin.cache = copy.deepcopy(self.cache)
        return twin

    def feed(self, tokens):
        """The logits after the last of them."""
        for token in tokens:
            logits = self.module(mx.array([[token]]), cache=self.cache)[0, 0]
        return as_numpy(logits)

    def rows(self, tokens, tree):
        """Each row's logits, and a reference that has been fed each row's path."""
        after, logits = [], []
        for token, parent in zip(tokens, tree.parents, strict=True):
            after.append((after[parent] if parent >= 0 else self).fork())
            logits.append(after[-1].feed([token]))
        return np.stack(logits), after


def as_numpy(array):
    return np.array(array.astype(mx.float32))


def random_tokens(random, count):
    return random.integers(VOCAB, size=count).tolist()


def random_tree(random, rows):
    """Parents are recent rows, so that trees are deep as well as branched."""
    return Tree((-1, *(int(random.integers(max(0, row - 3), row)) for row in range(1, rows))))


def step(model, state, token):
    """One committed plain step's logits."""
    (output,) = model.verify([Feed(state, mx.array([token]), Tree.chain(1))])
    output.commit([0])
    return as_numpy(output.logits[0])


def assert_close(actual, expected, tolerance=2e-4):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0, equal_nan=False)
