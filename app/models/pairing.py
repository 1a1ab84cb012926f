"""Recognising a model in any quantization or folder, and the drafters that go with it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from app.engine.options import Bits, Checkpoint
from app.models.catalogue import Entry, PairedDrafter, all_entries, entries, find_entry, recommended
from app.models.checkpoints import read_config
from app.models.library import LocalModel, weight_bytes
from app.models.machine import fit

# A draft model runs once for each level of a tree, so a larger one costs more than it can save.
LARGEST_DRAFT_MODEL = 0.5  # as a share of its target's size

_PACKAGING = re.compile(
    r"[-_. ](mlx|dwq|awq|gptq|optiq|hf|mixed|quantized|\d+[-_]?bits?"
    r"|(bf|fp|f|int|q|mxfp|nvfp|gs)\d+)(?![a-z0-9])"
)
_PARAMETER_COUNT = re.compile(r"\d[bm](?![a-z])")


def base_name(name: str) -> str:
    """`mlx-community/Qwen3-4B-8bit` and `Qwen3-4B-MLX-bf16` are both `qwen3-4b`."""
    entry = find_entry(name)
    last_part = (entry.id if entry else name).rpartition("/")[2]
    return _PACKAGING.sub("", last_part.lower()).removeprefix("nvidia-")


def entry_named(name: str) -> Entry | None:
    """The catalogue's model, of which this may be another quantization."""
    name = base_name(name)
    return next((entry for entry in all_entries() if base_name(entry.id) == name), None)


def entry_for(target: Checkpoint) -> Entry | None:
    """By name, or by shape if the name does not claim to be some other model."""
    if (entry := entry_named(target.name)) or _PARAMETER_COUNT.search(base_name(target.name)):
        return entry
    config = read_config(target.path / "config.json")
    text = config["text_config"] if isinstance(config.get("text_config"), dict) else config
    shape = (config.get("model_type"), text.get("hidden_size"), text.get("num_hidden_layers"))
    return next((entry for entry in all_entries() if entry.shape == shape), None)


def model_that_sees(
    models: Sequence[LocalModel], blind: str | None = None
) -> tuple[Entry, LocalModel | None]:
    """The largest on disk that fits, else one to download. `blind` is a ref that turned out not to.

    On disk, only the catalogue's own repositories count: other conversions may lack the tower.
    """
    seeing = [entry for entry in entries() if entry.sees and entry.id != blind]
    on_disk = {find_entry(model.ref): model for model in models if model.can_chat}
    for entry in reversed(seeing):
        if entry in on_disk and fit(entry.weight_bytes) != "too_large":
            return entry, on_disk[entry]
    smallest = next(entry for entry in all_entries() if entry.sees)
    return recommended() if recommended() in seeing else smallest, None


def useful_drafters(
    target: Checkpoint, models: Sequence[LocalModel], bits: Bits = "auto"
) -> list[LocalModel]:
    """Those that match `target`, could speed it up and fit beside it. Block drafters first."""
    from app.engine.drafters.kinds import misfit

    largest = weight_bytes(target) * LARGEST_DRAFT_MODEL
    useful = [
        model
        for model in models
        if not model.problem
        and (model.is_drafter or model.weight_bytes <= largest)
        and _has_room(target, model, bits)
        and misfit(model.path, target.path) is None
    ]
    return sorted(useful, key=lambda model: not model.is_drafter)


class Pairing(NamedTuple):
    """What the `auto` drafter comes to. At most one of these is set."""

    on_disk: LocalModel | None = None
    to_download: PairedDrafter | None = None
    too_large: LocalModel | None = None  # on disk, with no memory for it beside the target
    misfit: tuple[LocalModel, str] | None = None  # on disk, with why it does not match


def pair(target: Checkpoint, models: Sequence[LocalModel], bits: Bits = "auto") -> Pairing:
    """Prefers a copy of the catalogue's drafter, then a drafter that is named after the target."""
    from app.engine.drafters.kinds import misfit

    entry = entry_for(target)
    listed = entry.drafter if entry else None
    named_after = (
        re.escape(base_name(entry.id if entry else target.name)) + r"-(dflash|dspark|lili)"
    )
    candidates = [m for m in models if listed and base_name(m.name) == base_name(listed.id)]
    candidates += [m for m in models if m.is_drafter and re.match(named_after, base_name(m.name))]
    refused = []
    for model in candidates:
        if model.problem or model.path == target.path:
            continue
        if reason := misfit(model.path, target.path):
            refused.append((model, reason))
        else:
            return Pairing(model) if _has_room(target, model, bits) else Pairing(too_large=model)
    if listed and not any(m.ref == listed.id and not m.resumable for m in models):
        alone = weight_bytes(target, bits)
        if fit(alone + listed.weight_bytes) == fit(alone) != "too_large":
            return Pairing(to_download=listed)
    return Pairing(misfit=next(iter(refused), None))


def _has_room(target: Checkpoint, drafter: LocalModel, bits: Bits) -> bool:
    return fit(weight_bytes(target, bits) + drafter.weight_bytes) != "too_large"
