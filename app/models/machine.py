"""Whether a model fits in this machine's memory, and sizes as people read them."""

import platform
import sys
from dataclasses import dataclass
from typing import Literal

import psutil

Fit = Literal["fits", "tight", "too_large"]

WORKING_BYTES = 1_200_000_000  # the app itself and the cache of a chat of ordinary length
ROOMY_SHARE = 2 / 3  # what macOS lets the GPU keep wired on its smaller machines
TIGHT_SHARE = 0.85


@dataclass(frozen=True)
class Machine:
    mac: bool  # Apple silicon
    memory: int


def this_machine() -> Machine:
    mac = sys.platform == "darwin" and platform.machine() == "arm64"
    return Machine(mac, psutil.virtual_memory().total)


def fit(weight_bytes: int, machine: Machine | None = None) -> Fit:
    share = (weight_bytes * 1.05 + WORKING_BYTES) / (machine or this_machine()).memory
    if share <= ROOMY_SHARE:
        return "fits"
    return "tight" if share <= TIGHT_SHARE else "too_large"


def format_size(size: int) -> str:
    """In decimal units, as Finder and Hugging Face give them."""
    if size >= 999_500_000:
        return f"{size / 1e9:.1f} GB"
    if size >= 999_500:
        return f"{size / 1e6:.0f} MB"
    return f"{size / 1e3:.0f} kB"
