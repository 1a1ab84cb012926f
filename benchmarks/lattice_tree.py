"""Times the host's share of a block drafter's round: a 32-row tree from three sources.

Run as `python -m benchmarks.lattice_tree`. The lattice is random, with a published drafter's shape.
"""

import statistics
import time

import mlx.core as mx
import numpy as np

from app.engine.budget.calibration import Calibrator
from app.engine.builder import TreeBuilder
from app.engine.drafters.block.lattice import Lattice
from app.engine.drafters.block.slots import Slots, log_softmax, top_ids
from app.engine.drafters.lookup import Lookup
from app.engine.drafters.protocol import Source
from app.engine.drafters.recycling import Recycling, RecyclingTable
from app.engine.options import MAX_ROWS

SLOTS, WIDTH, VOCABULARY, HISTORY, ROUNDS = 15, 16, 2048, 4000, 500


class NamedLattice(Lattice):
    name = "dflash2"


def random_lattice(random: np.random.Generator, likely: list[int]) -> NamedLattice:
    """It favours `likely`, as a trained drafter agrees with lookup on repeated text."""
    logits = 3 * random.standard_normal((SLOTS, VOCABULARY), np.float32)
    logits[range(SLOTS), likely] = 12
    ids, unused = top_ids(mx.array(logits), WIDTH), mx.zeros(1)
    slots = Slots(unused, unused, mx.array(logits), ids, unused, mx.array)
    pairs = mx.array(random.standard_normal((SLOTS, WIDTH, WIDTH), np.float32))
    return NamedLattice(slots, log_softmax(slots.scores[:, None] + pairs))


def main() -> None:
    random = np.random.default_rng(0)
    text: list[int] = (random.zipf(1.3, HISTORY + ROUNDS + SLOTS) % VOCABULARY).tolist()
    table, calibrator = RecyclingTable(), Calibrator()
    for end in range(3, HISTORY):
        top = [(text[end + rank], 0.5 ** (rank + 1)) for rank in range(4)]
        table.learn(tuple(text[end - 3 : end]), top, on_path=True)
    lookup, recycling = Lookup(text[:HISTORY]), Recycling(table, text[:HISTORY])
    labels = [str(token) for token in range(VOCABULARY)]

    def build_ms(anchor: int, sources: list[Source]) -> float:
        start = time.perf_counter()
        builder = TreeBuilder(
            anchor, sources, lambda name: calibrator.curves(name, False), labels.__getitem__
        )
        builder.build(MAX_ROWS, exactly=True)
        return 1000 * (time.perf_counter() - start)

    alone, merged = [], []
    for at in range(HISTORY, HISTORY + ROUNDS):
        lookup.extend(text[at : at + 1])
        recycling.extend(text[at : at + 1])
        likely = text[at + 1 : at + 1 + SLOTS]
        alone.append(build_ms(text[at], [random_lattice(random, likely)]))
        merged.append(build_ms(text[at], [random_lattice(random, likely), lookup, recycling]))
    for what, times in (("the lattice alone", alone), ("with lookup and recycling", merged)):
        slow = statistics.quantiles(times, n=10)[-1]
        print(f"{what}: median {statistics.median(times):.3f} ms, 90th percentile {slow:.3f} ms")


if __name__ == "__main__":
    main()
