"""How many threads the kernels should run."""

import os
from collections.abc import Iterator
from pathlib import Path

MOST_THREADS = 16  # memory limits a pass long before this, and every thread adds to each hand-off


def thread_count(root: Path = Path("/")) -> int:
    """One for each physical core that this process may use, within its CPU quota."""
    cores = {
        _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in os.sched_getaffinity(0)
    }
    # Rounded down: threads that overrun a quota are all frozen for the rest of its period.
    return max(1, int(min(len(cores), MOST_THREADS, *_quotas(root))))


def _quotas(root: Path) -> Iterator[float]:
    """In CPUs, from this process's control groups and their ancestors, in either version."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        inner = Path(group.lstrip("/"))
        for ancestor in (inner, *inner.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            numbers = [word for name in names for word in _read(folder / name).split()]
            if len(numbers) == 2 and all(number.isdigit() for number in numbers):
                yield int(numbers[0]) / int(numbers[1])


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""
