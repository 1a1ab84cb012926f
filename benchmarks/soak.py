"""Takes 500 turns in the real app, and reports that process's memory and its log's warnings.

Run as `python -m benchmarks.soak [--turns N] [--models FIRST SECOND]`.
"""

import argparse
import os
import statistics
import sys
from collections.abc import Iterable
from itertools import islice

from benchmarks.real_window import scratch_home
from tests.endurance.soak import logged_warnings, soak, soak_tiny_models


def report(samples: Iterable[tuple[float, int, int]], step: int) -> None:
    remaining, done = iter(samples), 0
    while part := list(islice(remaining, step)):
        memory, files, threads = zip(*part, strict=True)
        print(
            f"turns {done + 1:3} to {(done := done + len(part)):3}: "
            f"median {statistics.median(memory):.0f} MB resident, most {max(memory):.0f} MB; "
            f"{files[-1]} open files, {threads[-1]} threads",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=500)
    parser.add_argument("--models", nargs=2, help="two downloaded models, instead of tiny ones")
    options = parser.parse_args()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    with scratch_home() as home:
        if options.models:
            samples = soak(options.turns, options.models)
        else:
            samples = soak_tiny_models(options.turns, home / "tiny")
        report(samples, max(1, options.turns // 10))
        warnings = logged_warnings()
    print(f"{len(warnings)} lines of warnings in the log", *warnings, sep="\n")
    sys.exit(bool(warnings))


if __name__ == "__main__":
    main()
