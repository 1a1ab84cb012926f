"""Loads a model with its drafter and what was learned about it, and saves that again."""

import gc
from dataclasses import replace

import mlx.core as mx

from app.engine.budget.budget import Budget, BudgetFile
from app.engine.chip import chip_name
from app.engine.drafters.kinds import load_drafter
from app.engine.drafters.memory import Memory
from app.engine.drafters.supervisor import drafter_failed
from app.engine.events import Problem
from app.engine.jobs import Report
from app.engine.kernels import choose_kernels
from app.engine.model.language_model import LanguageModel
from app.engine.model.loading import load_model
from app.engine.options import ModelSpec
from app.engine.scheduler import Scheduler


class Runtime:
    def __init__(self, spec: ModelSpec, report: Report, model: LanguageModel | None = None) -> None:
        """`model` is the spec's target if that is loaded already."""
        self.spec = spec
        model = model or load_model(
            spec.target, spec.bits, choose_kernels(spec.kernels), report, spec.ignore_self_check
        )
        problems = [*model.problems, *filter(None, [model.tree_refusal])]
        if not model.tokenizer.has_chat_template:
            problems.append(Problem("no_template"))
        drafter, drafter_name = None, "lookup"
        if spec.drafter and not model.tree_refusal:
            try:
                drafter = load_drafter(spec.drafter, spec, model, report)
                drafter_name = spec.drafter.name
            except Exception as error:  # noqa: BLE001 - a drafter costs only speed
                problems.append(drafter_failed(spec.drafter.name, error))
        self._file = BudgetFile.for_key(
            {
                "model": spec.target.name,
                "quantization": model.quantization,
                "drafter": drafter_name,
                "chip": chip_name(),
                "kernels": f"{model.kernels.name} {model.kernels.version}",
            }
        )
        budget = self._file.load(lambda text: problems.append(Problem("stored_file", detail=text)))
        # Read last, since kernels are checked at their first use.
        fallbacks = [Problem("kernels", detail=text) for text in model.kernels.notices]
        self.scheduler = Scheduler(
            model,
            drafter,
            budget,
            name=spec.target.name,
            drafter_name=drafter_name,
            problems=fallbacks + problems,
        )

        self.scheduler.memory = Memory.of_model(spec.target.name, model.vocab_size)

    def model_for(self, spec: ModelSpec) -> LanguageModel | None:
        """The loaded target, if `spec` changes only the drafter."""
        return (
            self.scheduler.model if replace(spec, drafter=self.spec.drafter) == self.spec else None
        )

    def reset(self) -> None:
        self.scheduler.rounds.budget = Budget()
        self.scheduler.memory.clear()
        self.save()

    def save(self) -> None:
        self.scheduler.memory.save()
        self._file.store(self.scheduler.rounds.budget)


def give_memory_back() -> None:
    gc.collect()
    mx.clear_cache()
