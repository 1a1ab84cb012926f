"""Searching Hugging Face for chat models that mlx-lm can run."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from app.models.checkpoints import bytes_in_memory, family_problem, has_tokenizer, only_drafts
from app.models.hub_cache import is_repo_id
from app.models.network import interruptibly
from app.models.pairing import entry_named
from app.settings import Network

if TYPE_CHECKING:  # imported late, since they would delay the window's first paint
    from huggingface_hub import ModelInfo

    from app.models.hub import Hub

ENOUGH = 8  # results; until there are this many, further pages are read
MOST_PAGES = 3
CHAT_TASKS = (None, "text-generation", "image-text-to-text", "any-to-any")
PRECISIONS = {"BF16": "bfloat16", "F16": "float16", "F32": "float32"}


@dataclass(frozen=True)
class Result:
    id: str
    download_bytes: int
    weight_bytes: int  # about what it takes in memory
    precision: str  # "4-bit", "mxfp4" or "bfloat16"; empty if the Hub does not tell
    has_drafter: bool  # the catalogue knows one for it
    gated: bool


@dataclass(frozen=True)
class Results:
    models: list[Result]  # most downloaded first
    more: str | None  # a cursor for `search`, unless these are the last


def search(
    words: str, network: Network, more: str | None = None, cancel: threading.Event | None = None
) -> Results:
    """Blocks. Takes a request for each page, and one for each result's file sizes."""
    [results] = interruptibly(lambda: [_search(words, network, more)], cancel or threading.Event())
    return results


def _search(words: str, network: Network, cursor: str | None) -> Results:
    from app.models.hub import AT_ONCE, Hub

    hub = Hub(network)
    ids: list[str] = []
    for _ in range(MOST_PAGES):
        page, cursor = hub.search(words, cursor)
        ids += [model.id for model in page if _can_run(model)]
        if len(ids) >= ENOUGH or cursor is None:
            break
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return Results(list(filter(None, pool.map(partial(_result, hub), ids))), cursor)


def _can_run(model: "ModelInfo") -> bool:
    from app.models.hub import listing_problem

    config, names = _object(model.config), [file.rfilename for file in model.siblings or ()]
    return (
        is_repo_id(str(model.id))
        and model.pipeline_tag in CHAT_TASKS
        and not (listing_problem(names) or family_problem(config) or only_drafts(config))
        and has_tokenizer(names)
        and _quantization(config) is not None
    )


def _result(hub: "Hub", repo_id: str) -> Result | None:
    """Sizes come from the files. The Hub's parameter counts are unreliable for packed weights:
    https://github.com/huggingface/hub-docs/issues/2704
    """
    from app.models.hub import RefusedError, needed

    try:
        model = hub.describe(repo_id, sizes=True)
    except RefusedError:  # it has gone since the Hub's index was made
        return None
    sizes = {file.rfilename: file.size or 0 for file in model.siblings or ()}
    size = sum(sizes[name] for name in needed(list(sizes)))
    counts = model.safetensors.parameters if model.safetensors else {}
    dtype = max(counts, key=counts.__getitem__, default="")
    # Older MLX conversions name their width only in a tag.
    tagged = (tag for tag in model.tags or () if re.fullmatch(r"[2-8]-bit", tag))
    quantization = _quantization(_object(model.config)) or next(tagged, "")
    packed = quantization or "U32" in counts
    entry = entry_named(repo_id)
    return Result(
        id=repo_id,
        download_bytes=size,
        weight_bytes=size if packed else bytes_in_memory(size, {}),
        precision=quantization if packed else PRECISIONS.get(dtype, ""),
        has_drafter=bool(entry and entry.drafter),
        gated=bool(model.gated),
    )


def _quantization(config: dict[str, Any]) -> str | None:
    """Its name; empty if the config names none, and None if mlx-lm may not read it."""
    settings = _object(config.get("quantization_config"))
    method, bits = settings.get("quant_method"), settings.get("bits")
    if method in ("mxfp4", "mxfp8", "bitnet"):
        return str(method)
    if method in ("awq", "gptq") and bits == 4:
        return f"4-bit {method.upper()}"
    if method is not None:
        return None
    return f"{bits}-bit" if bits in range(2, 9) else ""


def _object(value: object) -> dict[str, Any]:
    """A config is written by the model's publisher, so any value may have any type."""
    return value if isinstance(value, dict) else {}
