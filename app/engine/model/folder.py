"""Checks a model's folder before anything is read from it. Imports no MLX."""

import hashlib
import json
from pathlib import Path

from safetensors import SafetensorError, safe_open

from app.engine.options import Checkpoint
from app.errors import UserError
from app.i18n import _

WEIGHTS = "model*.safetensors"  # all that mlx-lm reads
TOKENIZERS = ("tokenizer.json", "tokenizer.model", "vocab.json", "*.tiktoken", "tiktoken.model")


def check_folder(checkpoint: Checkpoint) -> None:
    """Raises a UserError unless the folder holds a whole model that needs no code of its own."""
    name, folder = checkpoint.name, checkpoint.path
    try:
        if not folder.is_dir():
            text = _("There is no model at {folder}. Download it, or choose another.")
            raise UserError(text.format(folder=folder))
        _check_config(checkpoint)
        check_weights(checkpoint)
        if not any(file.is_file() for pattern in TOKENIZERS for file in folder.glob(pattern)):
            raise incomplete(name, _("its tokenizer is missing"))
    except OSError as error:
        text = _("{name} cannot be read: {cause}. Check the permissions of {folder}.")
        raise UserError(text.format(name=name, cause=error.strerror, folder=folder)) from error


def check_weights(checkpoint: Checkpoint) -> None:
    name, folder = checkpoint.name, checkpoint.path
    files = sorted(folder.glob(WEIGHTS))
    if not files and any(file.suffix in (".gguf", ".bin", ".pth") for file in folder.iterdir()):
        text = _("{name} has no safetensors weights. Choose an MLX version of this model.")
        raise UserError(text.format(name=name))
    if not files:
        raise incomplete(name, _("its weights are missing"))
    for file in _all_shards(files):
        if not file.is_file():
            raise incomplete(name, _("{file} is missing").format(file=file.name))
        try:
            with file.open("rb"), safe_open(file, "numpy"):  # safetensors hides why `open` fails
                pass
        except SafetensorError as error:
            text = _(
                "{name} is damaged or not fully downloaded: {file} is not a whole safetensors "
                "file. Delete the model and download it again."
            )
            raise UserError(text.format(name=name, file=file.name)) from error


def identity(folder: Path) -> str:
    """Changes when the weights or the configuration do, without reading the weights."""
    files = [folder / "config.json", *sorted(folder.glob(WEIGHTS))]
    facts = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return digest(folder.resolve(), facts)


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def incomplete(name: str, problem: str) -> UserError:
    text = _("{name} is not fully downloaded: {problem}. Download it again.")
    return UserError(text.format(name=name, problem=problem))


def damaged(name: str, problem: str) -> UserError:
    text = _("{name} is damaged: {problem}. Delete it and download it again.")
    return UserError(text.format(name=name, problem=problem))


def needs_code(name: str) -> UserError:
    text = _(
        "{name} needs its own Python code, which KFlash Chat never runs. Choose another model."
    )
    return UserError(text.format(name=name))


def _check_config(checkpoint: Checkpoint) -> None:
    name, file = checkpoint.name, checkpoint.path / "config.json"
    if not file.is_file():
        text = _(
            "{name} has no config.json. Download it again, or choose an MLX model's own folder."
        )
        raise UserError(text.format(name=name))
    try:
        config = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise damaged(name, _("config.json is not valid JSON")) from error
    if not isinstance(config, dict) or not isinstance(config.get("model_type"), str):
        raise damaged(name, _("config.json names no model type"))
    if config.get("model_file") is not None:
        raise needs_code(name)


def _all_shards(files: list[Path]) -> list[Path]:
    """By their names, since converted models often carry the original's stale index."""
    shards = set(files)
    for file in files:
        numbered, _, total = file.stem.rpartition("-of-")
        prefix, _, number = numbered.rpartition("-")
        if number.isdecimal() and total.isdecimal() and int(total) < 10_000:
            shards.update(
                file.with_stem(f"{prefix}-{each:0{len(number)}d}-of-{total}")
                for each in range(1, int(total) + 1)
            )
    return sorted(shards)
