"""Whether a drafter on disk suits a target, decided from their files without loading either."""

import json
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

from app.engine.drafters.block import config as block

_SHARED_TOKENS = 30_000  # later ids hold special tokens, which differ within a family


def read_config(folder: Path) -> dict[str, Any]:
    """Raises OSError or ValueError if it is missing or damaged."""
    config = json.loads((folder / "config.json").read_bytes())
    if not isinstance(config, dict):
        raise ValueError("config.json holds no object")
    return config


def misfit(drafter: Path, target: Path) -> str | None:
    """Why `drafter` cannot draft for `target`, or None if it can."""
    try:
        config = read_config(drafter)
        if block.is_block_drafter(config):
            return block.misfit(config, read_config(target))
        if _vocabulary_checksum(drafter) != _vocabulary_checksum(target):
            return "it uses another tokenizer than the model"
    except OSError as error:
        return f"{Path(error.filename or drafter).name} cannot be read ({error.strerror})"
    except (ValueError, TypeError, LookupError, RecursionError):
        return "its config.json or tokenizer.json is damaged"
    return None


def _vocabulary_checksum(folder: Path) -> int:
    path = folder / "tokenizer.json"
    return _checksum(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=64)
def _checksum(path: Path, _modified: int) -> int:
    vocabulary = json.loads(path.read_bytes())["model"]["vocab"]
    if isinstance(vocabulary, dict):
        pieces = sorted(vocabulary, key=vocabulary.__getitem__)
    else:  # a unigram model lists (piece, score) in order
        pieces = [entry[0] for entry in vocabulary]
    return zlib.crc32(json.dumps(pieces[:_SHARED_TOKENS]).encode())
