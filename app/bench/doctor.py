"""What a user pastes into a bug report. It is in English, with no chat text or user name."""

import getpass
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from app import __version__, paths, wording
from app.engine.chip import chip_name
from app.engine.jobs import Report
from app.engine.metal.verdicts import Verdict, recorded_verdicts
from app.i18n import english

if TYPE_CHECKING:
    from app.bench.pass_costs import PassCosts
    from app.engine.backend import Kernels
    from app.engine.scheduler import Scheduler

PACKAGES = ("mlx", "mlx-lm", "transformers", "pyside6-essentials")

Facts = dict[str, str | int | float | bool | None]


@dataclass(frozen=True)
class Diagnosis:
    machine: Facts
    versions: Facts
    kernels: Facts | None
    model: Facts | None
    self_check: Facts | None
    metal_checks: list[Verdict]
    costs: "PassCosts | None"
    notices: list[str]

    def as_json(self) -> dict[str, Any]:
        return {key: _anonymous(value) for key, value in asdict(self).items()}

    def as_text(self) -> str:
        sections = {
            "Machine": _table(self.machine),
            "Versions": _table(self.versions),
            "Kernels": _table(self.kernels),
            "Metal kernel checks": [line for each in self.metal_checks for line in _check(each)],
            "Model": _table(self.model),
            "Self-check: a tree pass against plain decoding": _table(self.self_check),
            "cost(n): one verify pass, without drafting": self.costs.table() if self.costs else [],
            "Notices": self.notices,
        }
        blocks = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
        return _without_user("\n\n".join(blocks))


def examine(scheduler: "Scheduler", report: Report) -> Diagnosis:
    """A worker task: the whole report, for the loaded model."""
    from app.bench.pass_costs import measure_pass_costs

    model, info = scheduler.model, scheduler.info
    costs = measure_pass_costs(model, report)
    notices = list(dict.fromkeys([*map(wording.problem, info.problems), *model.kernels.notices]))
    check = model.self_check
    return Diagnosis(
        machine=_machine(),
        versions=_versions(),
        kernels=_kernels(model.kernels),
        model={
            "name": info.name,
            "family": info.family,
            "quantization": info.quantization,
            "context_limit": info.context_limit,
            "drafter": info.drafter,
        },
        self_check={
            "passed": bool(check and check.passed),
            # As text, since a failed check can score infinity and JSON has none.
            "score": f"{check.score:.2g}" if check else None,
            "limit": f"{check.limit:.2g}" if check else None,
            "refusal": english(wording.problem(info.tree_refusal)) if info.tree_refusal else None,
        },
        metal_checks=recorded_verdicts(notices.append),
        costs=costs,
        notices=list(map(english, notices)),
    )


def without_model(reason: str, kernels: "Kernels | None" = None) -> Diagnosis:
    """What can be said with no model. Imports no MLX, so any thread may call it."""
    notices = [reason, *(kernels.notices if kernels else ())]
    checks = recorded_verdicts(notices.append)
    notices = list(map(english, notices))
    described = _kernels(kernels) if kernels else None
    return Diagnosis(_machine(), _versions(), described, None, None, checks, None, notices)


def _machine() -> Facts:
    memory = psutil.virtual_memory()
    mac = platform.mac_ver()[0]
    return {
        "system": f"macOS {mac}" if mac else platform.platform(),
        "architecture": platform.machine(),
        "chip": chip_name(),
        "cores": psutil.cpu_count(),
        "memory_gib": round(memory.total / 2**30, 1),
        "available_gib": round(memory.available / 2**30, 1),
        "data_folder": str(paths.data_dir()),
        "log_file": str(paths.log_file()),
    }


def _versions() -> Facts:
    return {
        "kflash-chat": __version__,
        "bundled": getattr(sys, "frozen", False),
        "python": platform.python_version(),
        **{package: metadata.version(package) for package in PACKAGES},
    }


def _kernels(kernels: "Kernels") -> Facts:
    if kernels.name == "metal":
        why = "MLX found a Metal GPU. Each kernel of ours runs where its check found it faster."
    elif kernels.name != "stock":
        why = "The CPU extension loaded, with the best of its instruction sets for this chip."
    else:
        why = " ".join(map(english, kernels.notices))
        why = why or "They were asked for, or this GPU has none of ours."
    return {"name": kernels.name, "version": kernels.version, "why": why}


def _table(facts: Facts | None) -> list[str]:
    words = {True: "yes", False: "no"}
    return [
        f"{key.replace('_gib', ', GiB').replace('_', ' '):<20}"
        f"{words[value] if isinstance(value, bool) else value}"
        for key, value in (facts or {}).items()
        if value is not None
    ]


def _check(verdict: Verdict) -> Iterator[str]:
    yield f"{verdict.kernel} ({verdict.variant}) {verdict.summary}"
    yield f"  on {verdict.conditions}"
    lines: dict[str, str] = {}
    for each in verdict.timings:
        size = f"{'chain' if each.chain else 'tree':<5} of {each.rows:>2}, ours/stock ms:"
        history = f" after {each.history}" if each.history else ""
        lines[size] = f"{lines.get(size, size)}  {each.kernel_ms:.2f}/{each.stock_ms:.2f}{history}"
    yield from (f"  {line}" for line in lines.values())


def _anonymous(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _anonymous(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_anonymous(each) for each in value]
    return _without_user(value) if isinstance(value, str) else value


def _without_user(text: str) -> str:
    """The home folder becomes ~, and any other part of a path that is the user's name <user>."""
    with suppress(KeyError, OSError, RuntimeError):  # a user with no entry in the password file
        if (home := Path.home()).name:
            text = re.sub(rf"(?<![\w/]){re.escape(str(home))}(?![\w-])", "~", text)
        name = re.compile(rf"(?<![^\W_]){re.escape(getpass.getuser())}(?![^\W_])")
        text = re.sub(r"(?<!\w)/\S+( [^\s/]+/\S+)*", lambda path: name.sub("<user>", path[0]), text)
    return text
