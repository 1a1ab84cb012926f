"""Tiny targets that the oracle drafters fit. Token n is written "[n]", so tests can spell ids."""

import json

import mlx.core as mx
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from app.engine.options import Checkpoint
from tests.engine.drafters.block import oracle
from tests.engine.tiny_models import write_tiny_model

VOCAB = 192
HYBRIDS = {"qwen3_5": {}, "nemotron_h": {"hybrid_override_pattern": "M-*EM*"}}


def spell(tokens):
    return "".join(f"[{token}]" for token in tokens)


def widen(weights):
    weights.update({name: array.astype(mx.float32) for name, array in weights.items()})


def write_target(family, folder):
    """The dense one is the oracle's own target."""
    if family in HYBRIDS:
        write_tiny_model(family, folder, vocab_size=VOCAB, num_hidden_layers=6, **HYBRIDS[family])
    else:
        oracle.altered("target-qwen3", folder, tensors=widen)
    # Added tokens survive the tokenizer class that transformers imposes on some families.
    words = [spell([token]) for token in range(VOCAB)]
    pieces = [*words, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.scheduler = decoders.ByteLevel()
    tokenizer.add_tokens(words)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "chat_template": "{% for m in messages %}{{ m.content }}{% endfor %}",
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return Checkpoint(f"tiny-{family}", folder)
