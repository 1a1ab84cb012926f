"""Whatever a draft model's cache has been through, it guesses as one that reads the text afresh."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.drafters.draft_model import DraftModel
from tests.engine.scripted import load
from tests.engine.tiny_models import write_tiny_model

paths = st.lists(st.integers(1, 2), max_size=3).map(tuple)
rounds = st.tuples(st.lists(st.lists(paths, min_size=1, max_size=3), max_size=3), paths)


@pytest.fixture(scope="module", params=["qwen3", "qwen3_5"])
def model(request, tmp_path_factory):
    return load(write_tiny_model(request.param, tmp_path_factory.mktemp("tiny")), "none")


@settings(max_examples=25)
@given(st.lists(rounds, min_size=1, max_size=4))
def test_guesses_are_those_of_the_text_read_afresh(model, script):
    state, text = DraftModel(model, model.vocab_size).new_state(), [5, 6, 7]
    state.extend(text, None)
    for anchor, (passes, accepted) in enumerate(script, 10):
        for wanted in passes:
            state.expand(anchor, wanted, 31)
            for path in wanted:
                logits = model.prefill(model.new_state(), [*text, anchor, *path]).logits[-1]
                best = np.argsort(-np.array(logits))[:2].tolist()
                assert [token for token, _ in state.candidates(path)[:2]] == best
        state.extend([anchor, *accepted], None)
        text += [anchor, *accepted]


def test_a_deeper_level_runs_only_its_new_row(model, monkeypatch):
    state, rows, verify = DraftModel(model, model.vocab_size).new_state(), [], model.verify
    monkeypatch.setattr(model, "verify", lambda f: rows.append(len(f[0].tree)) or verify(f))
    for depth in range(4):
        state.expand(9, [(1,) * depth], 31)
    assert rows == ([1, 2, 3, 4] if state.needs_snapshots else [1, 1, 1, 1])
