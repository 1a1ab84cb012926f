"""Recognising a model in any quantization or folder, to find what goes with it."""

import re
from collections.abc import Sequence

from app.engine.options import Checkpoint
from app.models.catalogue import Entry, all_entries, find_entry
from app.models.checkpoints import read_config
from app.models.library import LocalModel, drafters_for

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


def entry_for(target: Checkpoint) -> Entry | None:
    """By name, or by shape if the name does not claim to be some other model."""
    name = base_name(target.name)
    for entry in all_entries():
        if base_name(entry.id) == name:
            return entry
    if _PARAMETER_COUNT.search(name):
        return None
    config = read_config(target.path / "config.json")
    text = config["text_config"] if isinstance(config.get("text_config"), dict) else config
    shape = (config.get("model_type"), text.get("hidden_size"), text.get("num_hidden_layers"))
    return next((entry for entry in all_entries() if entry.shape == shape), None)


def paired_on_disk(
    target: Checkpoint, models: Sequence[LocalModel]
) -> list[tuple[LocalModel, str | None]]:
    """Copies of the catalogue's drafter, then drafters named after the target, with any misfit."""
    entry = entry_for(target)
    listed = base_name(entry.drafter.id) if entry and entry.drafter else None
    named_after = (
        re.escape(base_name(entry.id if entry else target.name)) + r"-(dflash|dspark|lili)"
    )
    copies = [model for model in models if base_name(model.name) == listed]
    others = [m for m in models if m.is_drafter and re.match(named_after, base_name(m.name))]
    return drafters_for(target.path, list(dict.fromkeys(copies + others)))
