"""What a pass costs on the CPU kernels, by rows and context, beside the limits that matter.

python -m benchmarks.passes [--model M] [--bits 4] [--contexts 128,4096] [--stock] [--busy]
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import mlx.core as mx
import numpy as np

from app.engine.cpu.kernels import load_cpu_kernels
from app.engine.cpu.threads import thread_count
from app.engine.model.language_model import Feed, LanguageModel
from app.engine.model.loading import load_model
from app.engine.model.state import SequenceState
from app.engine.model.weights import open_weights
from app.engine.options import MAX_BATCH, Bits, Checkpoint
from app.engine.tree.shape import Tree
from app.models.resolve import find_model

CHUNK = 128
MB = 1e6


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def some_tokens(model: LanguageModel, count: int) -> list[int]:
    return [7919 * (index + 1) % model.vocab_size for index in range(count)]


def fill(model: LanguageModel, state: SequenceState, length: int) -> None:
    while state.length < length:
        model.prefill(state, some_tokens(model, min(CHUNK, length - state.length)))


def run_pass(model: LanguageModel, states: list[SequenceState], rows: int) -> None:
    """A binary tree for each sequence, from Python's first call to evaluated logits."""
    tree = Tree(tuple((row - 1) // 2 for row in range(rows)))
    feeds = [Feed(state, mx.array(some_tokens(model, rows)), tree) for state in states]
    mx.eval([output.logits for output in model.verify(feeds)])


def medians(works: list[Callable[[], object]], repeats: int) -> list[float]:
    """Interleaved, so that a change in the machine's speed reaches all of them alike."""
    times = [[seconds(work) for work in works] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def beside_memory_reads(work: Callable[[], object], repeats: int) -> tuple[float, float]:
    """Its seconds, and the bytes a second that as many threads read from memory in between."""
    buffer = np.ones(1 << 27, np.uint64)  # larger than any cache
    parts = np.array_split(buffer, thread_count())
    with ThreadPoolExecutor(len(parts)) as pool:
        cost, reading = medians([work, lambda: list(pool.map(np.max, parts))], repeats)
    return cost, buffer.nbytes / reading


def stock_token_seconds(checkpoint: Checkpoint, bits: Bits) -> float:
    """mlx-lm's own loop on the same weights. Its first token, which warms it up, is left out."""
    from mlx_lm.generate import generate_step

    mx.enable_compile()
    steps = generate_step(mx.array([1]), open_weights(checkpoint, bits, lambda *_: None).module)
    next(steps)
    return statistics.median(seconds(lambda: next(steps)) for _ in range(3))


def beside_busy_process(work: Callable[[], object], repeats: int) -> float:
    """The share of its idle speed that `work` keeps, stalls included."""
    idle = sum(seconds(work) for _ in range(repeats))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            time.sleep(0.2)
            return idle / sum(seconds(work) for _ in range(repeats))
        finally:
            busy.kill()


def numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--bits", default="4", choices=["auto", "4", "8", "none"])
    parser.add_argument("--rows", type=numbers, default=[1, 2, 4, 6, 8, 12, 16, 32])
    parser.add_argument("--contexts", type=numbers, default=[128, 1024, 4096])
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--stock", action="store_true", help="time stock mlx-lm too (slow)")
    parser.add_argument("--busy", action="store_true", help="time a pass beside a busy process")
    return parser.parse_args()


def print_costs(model: LanguageModel, state: SequenceState, options: argparse.Namespace) -> None:
    print("context  prefill tok/s " + "".join(f"{rows:>7}" for rows in options.rows) + "  rows, ms")
    for context in sorted(set(options.contexts)):
        speed = (context - state.length) / seconds(partial(fill, model, state, context))
        works = [partial(run_pass, model, [state], rows) for rows in options.rows]
        costs = medians(list(works), options.repeats)
        print(f"{context:>7}  {speed:>13.0f} " + "".join(f"{1e3 * cost:7.1f}" for cost in costs))


def main() -> None:
    options = parse_arguments()
    checkpoint = find_model(options.model)
    model = load_model(checkpoint, options.bits, load_cpu_kernels(), lambda *_: None)
    print(
        f"{checkpoint.name}, {model.quantization}, {model.kernels.name}, {thread_count()} threads"
    )
    layers = {id(each): each for each in model.module.modules() if "packed" in each}
    weights = sum(layer.native.nbytes for layer in layers.values())

    state = model.new_state()
    print_costs(model, state, options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"peak memory {peak / MB:.0f} MB = weights {weights / MB:.0f} + K/V "
        f"{state.nbytes / MB:.0f} + {(peak - weights - state.nbytes) / MB:.0f}"
    )

    state.rewind(min(options.contexts))
    others = [model.new_state() for _ in range(MAX_BATCH - 1)]
    for other in others:
        fill(model, other, state.length)
    one_row = partial(run_pass, model, [state], 1)
    batched = partial(run_pass, model, [state, *others], 1)
    trees = [partial(run_pass, model, [state], rows) for rows in (4, 8)]
    one, four, eight, batch = medians([one_row, *trees, batched], 3 * options.repeats)
    cost, bandwidth = beside_memory_reads(one_row, 3 * options.repeats)
    print(f"at {state.length} tokens: 1 row {1e3 * one:.1f} ms")
    print(f"4 rows cost {four / one:.2f}x that, and 8 rows {eight / one:.2f}x")
    print(f"{MAX_BATCH} replies in one pass: {MAX_BATCH * one / batch:.2f}x the tokens a second")
    print(
        f"memory reads {bandwidth / 1e9:.1f} GB/s; "
        f"1 row reaches {(weights + state.nbytes) / cost / bandwidth:.0%} of that"
    )
    if options.busy:
        print(f"beside a busy process: {beside_busy_process(one_row, 100):.0%} of the idle speed")
    if options.stock:
        stock = stock_token_seconds(checkpoint, options.bits)
        print(f"stock mlx-lm: {1e3 * stock:.0f} ms a token, {stock / one:.0f}x our 1-row pass")


if __name__ == "__main__":
    main()
