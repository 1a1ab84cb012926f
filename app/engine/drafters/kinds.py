"""The kinds of drafter, and how each is recognised, matched with a target and loaded.

A new kind is a module with a `load` function, and a line in `KINDS`. Nothing here imports MLX,
since the window asks which drafters fit while it lists models.
"""

import json
import zlib
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from app.engine.drafters.block import config as block
from app.engine.drafters.protocol import Drafter, DrafterError
from app.engine.events import Stage
from app.engine.jobs import Report
from app.engine.options import Checkpoint, ModelSpec
from app.i18n import _

if TYPE_CHECKING:
    from app.engine.model.language_model import LanguageModel

_SHARED_TOKENS = 30_000  # later ids hold special tokens, which differ within a family


class Kind(NamedTuple):
    module: str  # has load(checkpoint, target, bits, report) -> Drafter
    recognises: Callable[[dict[str, Any]], bool]  # by config.json
    misfit: Callable[[Path, Path], str | None]  # why this drafter cannot serve that target


def _other_shape(drafter: Path, target: Path) -> str | None:
    return block.misfit(_config(drafter), _config(target))


def _other_tokenizer(drafter: Path, target: Path) -> str | None:
    files = (folder / "tokenizer.json" for folder in (drafter, target))
    ours, theirs = (_vocabulary_checksum(file, file.stat().st_mtime_ns) for file in files)
    return None if ours == theirs else _("it uses another tokenizer than the model")


KINDS = [  # checkpoints that are made to draft, and cannot chat
    Kind("app.engine.drafters.block.loading", block.is_block_drafter, _other_shape),
]
_ANY_OTHER_MODEL = Kind("app.engine.drafters.draft_model", lambda config: True, _other_tokenizer)


def only_drafts(config: dict[str, Any]) -> bool:
    return any(kind.recognises(config) for kind in KINDS)


def misfit(drafter: Path, target: Path) -> str | None:
    """Why `drafter` cannot draft for `target`, or None if it can. Loads neither."""
    try:
        return _kind_of(drafter).misfit(drafter, target)
    except OSError as error:
        text = _("{name} cannot be read ({cause})")
        return text.format(name=Path(error.filename or drafter).name, cause=error.strerror)
    except (ValueError, TypeError, LookupError, RecursionError):
        return _("its config.json or tokenizer.json is damaged")


def load_drafter(
    checkpoint: Checkpoint, spec: ModelSpec, target: "LanguageModel", report: Report
) -> Drafter:
    if reason := misfit(checkpoint.path, spec.target.path):
        raise DrafterError(reason)

    def report_as_drafter(stage: Stage, fraction: float | None) -> None:
        report(stage if stage.code == "quantizing" else Stage("loading_drafter"), fraction)

    report(Stage("loading_drafter"), None)
    load = import_module(_kind_of(checkpoint.path).module).load
    drafter: Drafter = load(checkpoint, target, spec.bits, report_as_drafter)
    return drafter


def _kind_of(folder: Path) -> Kind:
    config = _config(folder)
    return next((kind for kind in KINDS if kind.recognises(config)), _ANY_OTHER_MODEL)


def _config(folder: Path) -> dict[str, Any]:
    config = json.loads((folder / "config.json").read_bytes())
    if not isinstance(config, dict):
        raise ValueError("config.json holds no object")
    return config


@lru_cache(maxsize=64)
def _vocabulary_checksum(path: Path, _modified: int) -> int:
    vocabulary = json.loads(path.read_bytes())["model"]["vocab"]
    if isinstance(vocabulary, dict):
        pieces = sorted(vocabulary, key=vocabulary.__getitem__)
    else:  # a unigram model lists (piece, score) in order
        pieces = [entry[0] for entry in vocabulary]
    return zlib.crc32(json.dumps(pieces[:_SHARED_TOKENS]).encode())
