"""What a model's folder holds, judged without loading it."""

import fnmatch
import json
import pkgutil
import re
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from app.engine.model.folder import TOKENIZERS, check_weights
from app.engine.options import Bits, Checkpoint
from app.errors import UserError
from app.models.problems import INCOMPLETE, Defect

CONFIG_BYTES = 20_000_000
SMALL_MODEL_BYTES = 2_000_000_000  # a billion parameters of 16 bits; below it, `auto` is 8 bits

# The model types that mlx-lm serves from a module of another name.
ALIASED_TYPES = frozenset(
    {"bailing_hybrid", "deepseek_v41_text", "falcon_mamba", "gemma4_unified", "iquestcoder"}
    | {"joyai_llm_flash", "kimi_k2", "llava", "minimax_m2", "mistral", "phi-msft", "qwen2_5_vl"}
    | {"xverse"}
)
OWN_TYPES = frozenset({"idefics3"})  # SmolVLM, which the engine opens as a Llama

_SHARD = re.compile(r"model.*-\d+-of-\d+\.safetensors")
# mask_embedding.pt is never opened: that it exists marks a kind of drafter that is refused.
SMALL_FILES = re.compile(
    r"(config|generation_config|hf_quant_config|tokenizer|tokenizer_config|special_tokens_map"
    r"|added_tokens|vocab|chat_template|model\.safetensors\.index)\.json"
    r"|merges\.txt|chat_template\.jinja|[\w-]+\.(model|tiktoken)|mask_embedding\.pt"
)
_OTHER_WEIGHTS = (".bin", ".pt", ".pth", ".onnx", ".h5", ".npz", ".safetensors")


def read_config(path: Path) -> dict[str, Any]:
    """A JSON object, or an empty one if the file is missing or is anything else."""
    try:
        if not path.is_file() or path.stat().st_size > CONFIG_BYTES:
            return {}
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def only_drafts(config: dict[str, Any]) -> bool:
    # Imported late: building its validators would delay the window's first paint.
    from app.engine.drafters import kinds

    return kinds.only_drafts(config)


def weight_names(names: Iterable[str]) -> list[str]:
    """One copy of the weights, where a repository has them both whole and in shards."""
    weights = sorted(name for name in names if re.fullmatch(r"model[^/]*\.safetensors", name))
    if "model.safetensors" in weights:
        return ["model.safetensors"]
    return [name for name in weights if _SHARD.fullmatch(name)] or weights


def has_tokenizer(names: list[str]) -> bool:
    return any(fnmatch.filter(names, pattern) for pattern in TOKENIZERS)


def bytes_in_memory(file_bytes: int, config: dict[str, Any], bits: Bits = "auto") -> int:
    """Weights of 16 bits are quantized as they load, and their scales add half a bit to each."""
    if bits == "none" or config.get("quantization") or config.get("quantization_config"):
        return file_bytes
    if bits == "auto":
        bits = "8" if file_bytes < SMALL_MODEL_BYTES and not only_drafts(config) else "4"
    return int(file_bytes * (int(bits) + 0.5) / 16)


def problem_with(folder: Path) -> Defect | None:
    """Why the folder cannot be loaded as a model or a drafter, if that shows from outside."""
    try:
        if folder.suffix == ".gguf" and folder.is_file():
            return Defect("gguf")
        names = [file.name for file in folder.iterdir() if file.is_file()]
        problem = _weights_problem(folder, names)
        return (config_problem(folder) or problem) if problem in (None, INCOMPLETE) else problem
    except OSError as error:
        return Defect("unreadable", str(error.strerror))


def _weights_problem(folder: Path, names: list[str]) -> Defect | None:
    if not weight_names(names):
        if any(folder.glob("*.gguf")) or any(folder.glob("*/*.gguf")):
            return Defect("gguf")
        others = [n for n in names if n.endswith(_OTHER_WEIGHTS) and not SMALL_FILES.fullmatch(n)]
        return Defect("not_safetensors") if others else INCOMPLETE
    try:
        check_weights(Checkpoint(folder.name, folder))
    except UserError:
        return INCOMPLETE
    return None


def config_problem(folder: Path) -> Defect | None:
    """What can be told before the weights are there."""
    names = [file.name for file in folder.iterdir() if file.is_file()]
    if "config.json" not in names:
        return INCOMPLETE
    config = read_config(folder / "config.json")
    if only_drafts(config):
        return None
    return family_problem(config) or (None if has_tokenizer(names) else INCOMPLETE)


def family_problem(config: dict[str, Any]) -> Defect | None:
    """Why mlx-lm has no model to build from this configuration."""
    family = config.get("model_type")
    if not isinstance(family, str):
        return Defect("bad_config")
    if config.get("model_file"):
        return Defect("needs_code")
    if _families() and family not in _families() | ALIASED_TYPES | OWN_TYPES:
        return Defect("unsupported_type", family[:40])
    return None


@cache
def _families() -> frozenset[str]:
    """mlx-lm's model modules, listed without importing it."""
    spec = find_spec("mlx_lm")
    roots = (spec and spec.submodule_search_locations) or []
    modules = pkgutil.iter_modules([str(Path(root) / "models") for root in roots])
    return frozenset(module.name for module in modules)
