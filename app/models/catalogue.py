"""The models that the app offers, read from assets/catalogue.toml."""

import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from pydantic import TypeAdapter

from app import paths
from app.engine.options import Effort, Sampling
from app.models.machine import Machine, this_machine


@dataclass(frozen=True)
class PairedDrafter:
    id: str
    download_bytes: int
    weight_bytes: int


@dataclass(frozen=True)
class Entry:
    name: str
    id: str
    summary: str
    download_bytes: int
    weight_bytes: int
    shape: tuple[str, int, int]
    sampling: Sampling
    thinking_sampling: Sampling | None = None
    thinking: bool | None = None
    effort: Effort | None = None
    drafter: PairedDrafter | None = None
    mac_only: bool = False
    quick_start: bool = False
    sees: bool = False
    recommended_from: dict[Literal["cpu", "mac"], float] = field(default_factory=dict, hash=False)

    @property
    def short_name(self) -> str:
        """The name as it is typed in a terminal."""
        return _typed(self.name)


@cache
def all_entries() -> tuple[Entry, ...]:
    models = tomllib.loads(paths.asset("catalogue.toml").read_text(encoding="utf-8"))["models"]
    filled = [{"weight_bytes": model["download_bytes"], **model} for model in models]
    return TypeAdapter(tuple[Entry, ...]).validate_python(filled)


def entries(machine: Machine | None = None) -> list[Entry]:
    """Those worth running on this platform, smallest first."""
    mac = (machine or this_machine()).mac
    return [entry for entry in all_entries() if mac or not entry.mac_only]


def recommended(machine: Machine | None = None) -> Entry:
    machine = machine or this_machine()
    platform: Literal["cpu", "mac"] = "mac" if machine.mac else "cpu"
    return [
        entry
        for entry in all_entries()
        if entry.recommended_from.get(platform, float("inf")) * 2**30 <= machine.memory
    ][-1]


def quick_start() -> Entry:
    return next(entry for entry in all_entries() if entry.quick_start)


def find_entry(name: str) -> Entry | None:
    """By name or id, with or without the publisher, in any case."""
    for entry in all_entries():
        if _typed(name) in map(_typed, (entry.name, entry.id, entry.id.partition("/")[2])):
            return entry
    return None


def _typed(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", name.strip().lower())
