"""Loads whichever kind of drafter a folder holds."""

from app.engine.drafters.block.config import is_block_drafter
from app.engine.drafters.draft_model import DraftModel
from app.engine.drafters.fit import misfit, read_config
from app.engine.drafters.protocol import Drafter, DrafterError
from app.engine.jobs import Report
from app.engine.model.language_model import LanguageModel
from app.engine.model.loading import load_model
from app.engine.options import Bits, Checkpoint, ModelSpec


def load_drafter(
    checkpoint: Checkpoint, spec: ModelSpec, target: LanguageModel, report: Report
) -> Drafter:
    if reason := misfit(checkpoint.path, spec.target.path):
        raise DrafterError(reason)
    report("Loading the drafter", None)
    if is_block_drafter(read_config(checkpoint.path)):
        from app.engine.drafters.block.loading import load_block_drafter

        return load_block_drafter(checkpoint, target, spec.bits, report)

    def report_as_drafter(stage: str, fraction: float | None) -> None:
        report(f"{stage} (drafter)", fraction)

    # At 4 bits a small model loses more guesses than it saves time.
    bits: Bits = "none" if spec.bits == "none" else "auto"
    model = load_model(checkpoint, bits, target.kernels, report_as_drafter)
    return DraftModel(model, target.vocab_size)
