"""Times the host's share of a block drafter's round: a 32-row tree from three sources.

Run as `python -m benchmarks.lattice_tree`. The lattice is random, with a published drafter's shape.
"""

import statistics
import time
from collections.abc import Iterable, Iterator

import mlx.core as mx
import numpy as np

from app.engine.budget.calibration import Calibration
from app.engine.drafters.block.lattice import Lattice
from app.engine.drafters.block.slots import Slots, log_softmax
from app.engine.drafters.lookup import Lookup
from app.engine.drafters.recycling import Recycling
from app.engine.options import MAX_ROWS
from app.engine.picking.top import top_ids
from app.engine.tree.builder import DraftTree, Sources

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


def build_times(text: list[int], lattices: Iterable[NamedLattice]) -> list[float]:
    """Milliseconds for each round's tree. No lattice or path has been asked about before."""
    lookup, recycling = Lookup(text[:HISTORY]), Recycling(text[:HISTORY])
    for end in range(3, HISTORY):
        top = [(text[end + rank], 0.5 ** (rank + 1)) for rank in range(4)]
        recycling.table.learn(tuple(text[end - 3 : end]), top, on_path=True)
    label = [str(token) for token in range(VOCABULARY)].__getitem__
    calibration = Calibration()
    times = []
    for anchor, lattice in zip(text[HISTORY:], lattices, strict=False):
        lookup.extend([anchor])
        recycling.extend([anchor])
        start = time.perf_counter()
        tree = DraftTree(anchor, label, Sources([lookup, recycling], lattice, calibration))
        tree.build(MAX_ROWS, exactly=True)
        times.append(1000 * (time.perf_counter() - start))
    return times


def main() -> None:
    random = np.random.default_rng(0)
    text: list[int] = (random.zipf(1.3, HISTORY + ROUNDS + SLOTS) % VOCABULARY).tolist()

    def lattices() -> Iterator[NamedLattice]:
        for at in range(HISTORY + 1, HISTORY + 1 + ROUNDS):
            yield random_lattice(random, text[at : at + SLOTS])

    # On a CPU, MLX's work between two trees pushes the interpreter out of the caches.
    for what, made in (("one tree after another", list(lattices())), ("after MLX", lattices())):
        times = build_times(text, made)
        slow = statistics.quantiles(times, n=10)[-1]
        print(f"{what}: median {statistics.median(times):.3f} ms, 90th percentile {slow:.3f} ms")


if __name__ == "__main__":
    main()
