"""How much freed memory MLX's pool holds while a prompt is read and a reply is written.

Run as `python -m benchmarks.dead_buffers`. It sets a CPU up as a Mac's GPU is: the stock K/V store,
chunks of 512 tokens, and no limit on the pool (on Linux it stops at 32 MB). Attention is left out,
because a CPU keeps its scores in a large buffer that Metal's fused kernel never makes.
"""

import argparse
from unittest.mock import patch

import mlx.core as mx

from app.engine.options import Speculation
from app.engine.scheduler import Scheduler
from app.engine.stock.kernels import StockKernels
from app.engine.stock.store import StockStore
from benchmarks.real_window import scratch_home
from tests.engine.scripted import ScriptedDrafter, ask, load, write
from tests.engine.tiny_models import write_tiny_model

SHAPE = {"num_hidden_layers": 8, "hidden_size": 16, "intermediate_size": 16, "head_dim": 128}
SHAPE |= {"num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 2**20}
REPLY_TOKENS = 2048
ROWS = 8


def measure(scheduler: Scheduler, prompt_tokens: int) -> dict[str, float]:
    """The pool's largest size in each phase, as a multiple of the K/V at the phase's end."""
    pool, held = {"prompt": 0, "reply": 0}, {"prompt": 0, "reply": 0}
    clear_cache = mx.clear_cache

    def sample() -> None:
        for reply in scheduler.replies:
            phase = "reply" if len(reply.sequence.tokens) >= reply.prompt.size else "prompt"
            pool[phase] = max(pool[phase], mx.get_cache_memory())
            held[phase] = reply.sequence.state.nbytes

    def sample_and_clear() -> None:
        sample()
        clear_cache()

    speculation = Speculation(rows=ROWS)
    job = ask("z" * prompt_tokens, max_tokens=REPLY_TOKENS, speculation=speculation)
    clear_cache()
    with patch.object(mx, "clear_cache", sample_and_clear):
        written = write(scheduler, job, sample)
    assert len(written.rounds) <= REPLY_TOKENS / ROWS + 1
    return {phase: pool[phase] / held[phase] for phase in pool}


def _no_attention(
    _store: StockStore, queries: mx.array, keys: mx.array, values: mx.array, *_: object
) -> mx.array:
    """Zeros that depend on the K/V, so that the buffers are written when attention would."""
    return 0 * (queries + keys[:, :, -1:] + values[:, :, -1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[4096, 8192, 16384])
    options = parser.parse_args()
    mx.set_cache_limit(2**40)
    with scratch_home() as home, patch.object(StockKernels, "on_gpu", True):
        model = load(write_tiny_model("qwen3", home / "tiny", **SHAPE), "none", "stock")
        model.module.lm_head.weight *= 0  # it always writes token 0, so every guess is right
        for tokens in options.tokens:
            with patch.object(StockStore, "attention", _no_attention):
                ratios = measure(Scheduler(model, ScriptedDrafter(lambda position: 0)), tokens)
            print(
                f"{tokens:>6} tokens: {ratios['prompt']:.2f} times the K/V during the prompt, "
                f"{ratios['reply']:.2f} during a reply of {REPLY_TOKENS} tokens, {ROWS} a round",
                flush=True,
            )


if __name__ == "__main__":
    main()
