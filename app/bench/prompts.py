"""The prompts of a comparison: the shipped set, or a user's file."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from app import paths
from app.errors import UserError

LARGEST_FILE = 8 * 2**20

_HEADING = re.compile(r"^[ \t]*===(?!=)(.*)$", re.MULTILINE)
_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*"|\[\s*["{\]])')
_TABLES = (".csv", ".tsv", ".xls", ".xlsx")

Decode = Callable[[bytes], tuple[str, Sequence[str]] | None]  # the text and notices, if it is text


class NamedPrompt(NamedTuple):
    name: str
    text: str


def shipped_prompts() -> list[NamedPrompt]:
    return read_prompts(paths.asset("prompts.txt"), lambda data: (data.decode(), ()), print)


def read_prompts(path: Path, decode: Decode, notify: Callable[[str], object]) -> list[NamedPrompt]:
    """One prompt a line, blocks under `=== name` lines, a JSON array, or JSON Lines."""
    if path.suffix.lower() in _TABLES:
        raise UserError(f"{path} is a table. Save its prompts as text, one a line, or as JSON.")
    text = _read_text(path, decode, notify)
    if path.suffix.lower() in (".json", ".jsonl") or _LOOKS_LIKE_JSON.match(text):
        found = _from_json(path, text)
    elif _HEADING.search(text):
        before, *parts = _HEADING.split(text)
        found = [("", before), *zip(parts[::2], parts[1::2], strict=True)]
    else:
        found = [("", line) for line in text.split("\n")]
    filled = [(name.strip("= \t"), body.strip()) for name, body in found if body.strip()]
    if not filled:
        raise UserError(f"{path} holds no prompts. Write one on each line.")
    return [NamedPrompt(name or f"prompt {n}", body) for n, (name, body) in enumerate(filled, 1)]


def _read_text(path: Path, decode: Decode, notify: Callable[[str], object]) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > LARGEST_FILE:
        raise UserError(f"{path} is over {LARGEST_FILE // 2**20} MB. Use fewer or shorter prompts.")
    if (decoded := decode(data)) is None:
        raise UserError(f"{path} is not text. Save it as UTF-8 and try again.")
    text, notices = decoded
    for notice in notices:
        notify(f"{path.name}: {notice}")
    return text.replace("\ufeff", "")  # files that were joined have one at each seam


def _from_json(path: Path, text: str) -> list[tuple[str, str]]:
    """Any number of values, each a prompt or an array of them, however they are spread on lines."""
    items: list[object] = []
    scheduler, blank = json.JSONDecoder(), re.compile(r"\s*")
    at = len(text) - len(text.lstrip())
    while at < len(text):
        try:
            value, at = scheduler.raw_decode(text, at)
        except json.JSONDecodeError as error:
            problem = f"line {error.lineno} is not valid JSON ({error.msg})"
            raise UserError(f"In {path}, {problem}. Correct it and try again.") from error
        except (RecursionError, ValueError) as error:
            raise UserError(f"{path} is not a list of prompts. Write one on each line.") from error
        items += value if isinstance(value, list) else [value]
        at = space.end() if (space := blank.match(text, at)) else at
    return [_named(path, number, item) for number, item in enumerate(items, 1)]


def _named(path: Path, number: int, item: object) -> tuple[str, str]:
    name, text = (item.get("name"), item.get("prompt")) if isinstance(item, dict) else ("", item)
    if isinstance(text, str) and text.strip():
        return str(name or ""), text
    raise UserError(
        f'In {path}, item {number} is not a prompt. Use some text, or an object with "prompt".'
    )
