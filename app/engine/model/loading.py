"""From a folder on disk to a checked `LanguageModel`. Never downloads, never runs its code."""

import contextlib
import dataclasses
import gc
import logging
from typing import Any

import mlx.core as mx
from mlx_lm import utils
from mlx_lm.models.cache import make_prompt_cache

from app import __version__, paths
from app.engine.backend import Kernels
from app.engine.events import Problem, Stage
from app.engine.jobs import Report
from app.engine.kernels import unused_accelerators
from app.engine.model import self_check
from app.engine.model.copies import CopyCheck, DamagedCopyError
from app.engine.model.folder import check_folder, damaged, digest, identity, needs_code
from app.engine.model.language_model import LanguageModel, SelfCheck, has_experts
from app.engine.model.runners import PlainRunner
from app.engine.model.vision.splice import find_vision
from app.engine.model.weights import (
    Opened,
    Precision,
    describe_precision,
    first_line,
    open_weights,
    read_weights,
)
from app.engine.options import Checkpoint
from app.errors import UserError
from app.i18n import _
from app.stored import StoredJson

log = logging.getLogger(__name__)

TESTED_FAMILIES = frozenset({
    "gemma3", "gemma3_text", "gemma4", "gemma4_text", "gpt_oss", "lfm2", "lfm2_moe", "llama",
    "ministral3", "mistral", "mistral3", "mixtral", "nemotron_h", "phi3", "qwen2", "qwen3",
    "qwen3_5", "qwen3_5_moe", "qwen3_moe", "qwen3_next", "smollm3", "idefics3",
})  # fmt: skip
CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_sequence_length", "seq_length")
UNKNOWN_CONTEXT = 4096


def load_model(
    checkpoint: Checkpoint,
    bits: Precision,
    kernels: Kernels,
    report: Report,
    ignore_self_check: bool = False,
) -> LanguageModel:
    report(Stage("opening"), None)
    check_folder(checkpoint)
    model = None
    with contextlib.suppress(DamagedCopyError):
        model = _load(checkpoint, bits, kernels, report, ignore_self_check)
    if model is None:
        gc.collect()  # the damaged weights must leave memory before the new ones come
        model = _load(checkpoint, bits, kernels, report, ignore_self_check)
        model.problems += (Problem("copy_remade", name=checkpoint.name),)
    if model.tree_refusal is None and model.family not in TESTED_FAMILIES:
        model.problems += (Problem("untested_family", family=model.family),)
    vision = find_vision(checkpoint, bits != "none", model.tokenizer, kernels)
    if vision and not (vision.family.axes and model.tree_refusal):  # three axes need the hooks
        model.vision = vision
    if kernels.on_gpu and unused_accelerators():
        model.problems += (Problem("unused_accelerators"),)
    return model


def _load(
    checkpoint: Checkpoint, bits: Precision, kernels: Kernels, report: Report, override: bool
) -> LanguageModel:
    try:
        with CopyCheck(checkpoint.name, report) as copy_check:
            opened = open_weights(checkpoint, bits, report, copy_check.start)
            plain = _load_plain(checkpoint, opened, kernels, report)
            return _checked(plain, checkpoint, report, override)
    except self_check.NotFiniteError as error:
        raise damaged(
            checkpoint.name, _("its weights give results that are not numbers")
        ) from error
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError, MemoryError) as error:
        log.info("Could not run %s", checkpoint.path, exc_info=True)
        raise _cannot_run(checkpoint.name, error) from error
    finally:
        mx.clear_cache()


def _load_plain(
    checkpoint: Checkpoint, opened: Opened, kernels: Kernels, report: Report
) -> LanguageModel:
    module, config, problems = opened
    report(Stage("reading_tokenizer"), None)
    tokenizer = _load_tokenizer(checkpoint, config)
    quantization = describe_precision(module)
    report(Stage("preparing"), None)
    kernels.prepare(module)
    read_weights(module, report)
    return LanguageModel(
        module=module,
        runner=PlainRunner(module),
        kernels=kernels,
        tokenizer=tokenizer,
        config=config,
        family=config["model_type"],
        quantization=quantization,
        context_limit=_context_limit(opened),
        vocab_size=module(mx.array([[0]]), cache=make_prompt_cache(module)).shape[-1],
        row_counts=kernels.row_counts(has_experts(module)),
        problems=problems,
    )


def _load_tokenizer(checkpoint: Checkpoint, config: dict[str, Any]) -> Any:
    logging.getLogger("transformers").setLevel(logging.ERROR)  # it warns of types that it lacks
    # Without an explicit False, transformers may ask on stdin whether to run the folder's code.
    options = {"trust_remote_code": False, "local_files_only": True}
    try:
        return utils.load_tokenizer(checkpoint.path, options, config.get("eos_token_id"))
    except Exception as error:  # the tokenizers library raises plain Exceptions
        log.info("Could not read the tokenizer in %s", checkpoint.path, exc_info=True)
        if "trust_remote_code" in str(error):
            raise needs_code(checkpoint.name) from error
        raise damaged(checkpoint.name, _("its tokenizer cannot be read")) from error


def _context_limit(opened: Opened) -> int:
    """The text model's, from its config or else mlx-lm's default."""
    text_model = getattr(opened.module, "language_model", opened.module)
    defaults = getattr(getattr(text_model, "args", None), "__dict__", {})
    for source in (opened.config.get("text_config") or {}, opened.config, defaults):
        for name in CONTEXT_KEYS:
            if isinstance(value := source.get(name), int) and value > 0:
                return value
    return UNKNOWN_CONTEXT


def _checked(
    plain: LanguageModel, checkpoint: Checkpoint, report: Report, override: bool
) -> LanguageModel:
    kernels = plain.kernels
    if kernels.on_gpu or kernels.name != "stock":
        probes = [self_check.THOROUGH, *([self_check.LONG] if kernels.name == "metal" else [])]
        return self_check.with_trees(plain, probes, report, override=override)
    # Stock MLX takes seconds a row on a CPU, so there the check is brief and a pass is remembered.
    key = digest(identity(checkpoint.path), plain.quantization, kernels.version, __version__)
    file = paths.cache_dir() / "self-checks" / f"{key}.json"
    stored = StoredJson(file, _("self-check"), 1, _parse_check)
    known = stored.load(log.info)
    model = self_check.with_trees(plain, [self_check.BRIEF], report, known, override)
    if not known and model.self_check and model.self_check.passed:
        with contextlib.suppress(UserError):  # then the next load checks again
            stored.save(dataclasses.asdict(model.self_check))
    return model


def _parse_check(content: dict[str, Any]) -> SelfCheck:
    return SelfCheck(float(content["score"]), float(content["limit"]))


def _cannot_run(name: str, error: Exception) -> UserError:
    if isinstance(error, MemoryError) or "malloc" in str(error) or "Memory" in str(error):
        text = _("{name} does not fit in memory. Close other apps, or choose a smaller one.")
        return UserError(text.format(name=name))
    text = _("{name} cannot be run ({cause}). Choose another model.")
    return UserError(text.format(name=name, cause=first_line(error)))
