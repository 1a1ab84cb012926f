"""llama.cpp on the same checkpoints, for `benchmarks.speed`. Needs the `compare` extra."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any

import gguf
import llama_cpp
import mlx.core as mx
import numpy as np
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

from app import paths
from app.engine.cpu.threads import thread_count
from app.engine.options import Checkpoint

Propose = Callable[[list[int]], list[int]]

_BATCH = 512
_SILENCE = llama_cpp.llama_log_callback(lambda level, text, data: None)


def to_gguf(checkpoint: Checkpoint, kind: str) -> Path:
    """A Llama checkpoint with every matrix in one format, the tied head too, as in ours."""
    path = paths.cache_dir() / "gguf" / f"{checkpoint.name.replace('/', '--')}-{kind}.gguf"
    if path.exists():
        return path
    config = json.loads((checkpoint.path / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path.with_suffix(".part"), "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")  # it is given our token ids
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors: Any = mx.load(str(checkpoint.path / "model.safetensors"))
    for name in list(tensors):
        weight = np.array(tensors.pop(name).astype(mx.float32))
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring pairs
            weight = weight.reshape(count, 2, -1, weight.shape[1]).swapaxes(1, 2)
            weight = weight.reshape(-1, weight.shape[-1])
        stored = gguf.GGMLQuantizationType[kind if weight.ndim == 2 else "F32"]
        data = gguf.quants.quantize(weight, stored)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.with_suffix(".part").rename(path)


@cache
def _weights(file: Path) -> Any:
    """Shared by the contenders, as ours are: each copy would take 2 GB."""
    llama_cpp.llama_log_set(_SILENCE, None)
    llama_cpp.llama_backend_init()
    return llama_cpp.llama_model_load_from_file(bytes(file), llama_cpp.llama_model_default_params())


class Llama:
    """Through the C API with default settings, so that Python adds next to nothing."""

    def __init__(self, checkpoint: Checkpoint, kind: str, context: int = 1024) -> None:
        model = _weights(to_gguf(checkpoint, kind))
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_threads = context, thread_count()
        options.n_threads_batch = thread_count()
        self._context = llama_cpp.llama_init_from_model(model, options)
        self._size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self._batch = llama_cpp.llama_batch_init(_BATCH, 0, 1)
        self._cached: list[int] = []

    def logits(self, tokens: list[int], rows: int = 1) -> Any:
        """After each of the last `rows` tokens. What the cache holds already is not read again."""
        pairs = enumerate(zip(self._cached, tokens[:-rows], strict=False))
        kept = next(
            (n for n, (a, b) in pairs if a != b), min(len(self._cached), len(tokens) - rows)
        )
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self._context), 0, kept, -1)
        batch = self._batch
        for start in range(kept, len(tokens), _BATCH):
            batch.n_tokens = min(_BATCH, len(tokens) - start)
            for row, at in enumerate(range(start, start + batch.n_tokens)):
                batch.token[row], batch.pos[row] = tokens[at], at
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, 0
                batch.logits[row] = at >= len(tokens) - rows
            if llama_cpp.llama_decode(self._context, batch):
                raise RuntimeError("llama_decode failed")
        self._cached = list(tokens)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), (rows, self._size))

    def prefill_tok_s(self, tokens: list[int]) -> float:
        self._cached = []
        began = perf_counter()
        self.logits(tokens)
        return len(tokens) / (perf_counter() - began)

    def decode(
        self, prompt: Sequence[int], count: int, propose: Propose | None = None
    ) -> Iterator[int]:
        """Greedily. Yields how many tokens it has written: 0 after the prompt, then each round."""
        tokens, end = list(prompt), len(prompt) + count
        self.logits(tokens[:-1])
        if propose:
            propose(tokens[:-1])
        yield 0
        while len(tokens) < end:
            guesses = propose(tokens)[: end - len(tokens) - 1] if propose else []
            picks = self.logits(tokens + guesses, len(guesses) + 1).argmax(axis=-1).tolist()
            for pick, guess in zip(picks, [*guesses, None], strict=True):
                tokens.append(pick)
                if pick != guess:
                    break
            yield len(tokens) - len(prompt)


def by_draft_model(draft: Llama, most: int, min_p: float) -> Propose:
    """llama.cpp's rule: a greedy chain that ends after a token less likely than `min_p`."""

    def propose(tokens: list[int]) -> list[int]:
        guesses: list[int] = []
        while len(guesses) < most:
            (row,) = draft.logits(tokens + guesses)
            guesses.append(int(row.argmax()))
            if min_p and 1 / np.exp(row - row.max()).sum() < min_p:
                break
        return guesses

    return propose


def by_lookup(most: int) -> Propose:
    lookup = LlamaPromptLookupDecoding(max_ngram_size=3, num_pred_tokens=most)
    return lambda tokens: list(lookup(np.array(tokens, np.intc)).tolist())


def system_info() -> str:
    return (
        f"llama-cpp-python {llama_cpp.__version__}: {llama_cpp.llama_print_system_info().decode()}"
    )
