"""The sampling and thinking that a model's makers recommend."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from app.engine.options import Checkpoint, Effort, Sampling
from app.errors import UserError
from app.models.checkpoints import read_config
from app.models.pairing import entry_for

# Greedy decoding sends a thinking model round in circles. Most makers advise about this.
USUAL_FOR_THINKING = Sampling(temperature=0.6, top_p=0.95)


@dataclass(frozen=True)
class Defaults:
    sampling: Sampling = field(default_factory=Sampling)
    thinking: bool | None = None  # None: the template's own default
    thinking_sampling: Sampling | None = None  # None: `sampling` serves while it thinks too
    effort: Effort | None = None  # None: the template's own default


def model_defaults(target: Checkpoint) -> Defaults:
    """From generation_config.json, else from the catalogue, else greedy.

    That file holds one set of values, so it gives way where the catalogue has one for each mode.
    """
    entry = entry_for(target)
    stated = _stated_sampling(read_config(target.path / "generation_config.json"))
    if entry is None:
        return Defaults(stated or Sampling())
    sampling = entry.sampling if entry.thinking_sampling else stated or entry.sampling
    return Defaults(sampling, entry.thinking, entry.thinking_sampling, entry.effort)


def _stated_sampling(config: dict[str, Any]) -> Sampling | None:
    values: dict[str, Any] = {}
    for key in ("temperature", "top_p", "top_k", "min_p", "repetition_penalty"):
        if type(config.get(key)) in (int, float):
            with suppress(UserError, ValueError, OverflowError):  # one bad value spoils no other
                value: Any = int(config[key]) if key == "top_k" else float(config[key])
                Sampling(**{key: value})
                values[key] = value
    if config.get("do_sample") is False:
        values["temperature"] = 0.0
    elif config.get("do_sample") is True or values.keys() & {"top_p", "top_k", "min_p"}:
        values.setdefault("temperature", 1.0)  # what transformers assumes
    return Sampling(**values) if values else None
