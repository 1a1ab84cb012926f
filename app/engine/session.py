"""Loads a model with its drafter and its remembered budget, and saves that budget again."""

import gc
from dataclasses import replace

import mlx.core as mx

from app.engine.budget.budget import Budget
from app.engine.budget.memory import BudgetFile
from app.engine.chip import chip_name
from app.engine.decoder import Decoder
from app.engine.drafters.loading import load_drafter
from app.engine.drafters.supervisor import failure_notice
from app.engine.jobs import Report
from app.engine.kernels import choose_kernels
from app.engine.model.language_model import LanguageModel
from app.engine.model.loading import load_model
from app.engine.options import ModelSpec


class Session:
    def __init__(self, spec: ModelSpec, report: Report, model: LanguageModel | None = None) -> None:
        """`model` is the spec's target if that is loaded already."""
        self.spec = spec
        model = model or load_model(spec.target, spec.bits, choose_kernels(spec.kernels), report)
        notices = list(model.notices)
        if model.tree_refusal and not any(model.tree_refusal in text for text in notices):
            notices.append(model.tree_refusal)
        if not model.tokenizer.has_chat_template:
            notices.append("This model has no chat template, so its replies may ramble.")
        drafter, drafter_name = None, "lookup"
        if spec.drafter and not model.tree_refusal:
            try:
                drafter = load_drafter(spec.drafter, spec, model, report)
                drafter_name = spec.drafter.name
            except Exception as error:  # noqa: BLE001 - a drafter costs only speed
                notices.append(failure_notice(spec.drafter.name, error))
        self._file = BudgetFile.for_key(
            {
                "model": spec.target.name,
                "quantization": model.quantization,
                "drafter": drafter_name,
                "chip": chip_name(),
                "kernels": f"{model.kernels.name} {model.kernels.version}",
            }
        )
        budget = self._file.load(notices.append)
        self.decoder = Decoder(
            model,
            drafter,
            budget,
            name=spec.target.name,
            drafter_name=drafter_name,
            notices=[*model.kernels.notices, *notices],  # kernels are checked at first use
        )

    def model_for(self, spec: ModelSpec) -> LanguageModel | None:
        """The loaded target, if `spec` changes only the drafter."""
        return self.decoder.model if replace(spec, drafter=self.spec.drafter) == self.spec else None

    def reset_budget(self) -> None:
        self.decoder.budget = Budget()
        self.save_budget()

    def save_budget(self) -> None:
        self._file.store(self.decoder.budget)


def give_memory_back() -> None:
    gc.collect()
    mx.clear_cache()
