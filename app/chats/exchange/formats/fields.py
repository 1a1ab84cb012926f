"""Reading other programs' JSON, in which any field may be missing or of another type."""

import hashlib
import json
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from app.chats.limits import LAST_SECOND
from app.chats.text import well_formed

Json = dict[str, Any]


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_dicts(value: object) -> list[Json]:
    return [each for each in as_list(value) if isinstance(each, dict)]


def as_json(value: object) -> object:
    """What a string of JSON holds, or None."""
    with suppress(ValueError, RecursionError):
        return json.loads(as_text(value))
    return None


def as_text(value: object) -> str:
    return well_formed(value) if isinstance(value, str) else ""


def as_keyword(value: object) -> str:
    """A role or a type, in lower case. One that is not recognised would cost its message."""
    return unicodedata.normalize("NFKC", as_text(value)).casefold().strip(" .")


def as_id(value: object) -> str:
    return str(value) if type(value) is int else as_text(value)


def as_number(value: object) -> float | None:
    """Some tools write 1 as 1.0 or "1"."""
    if isinstance(value, int | float | str):
        with suppress(ValueError, OverflowError):
            return float(value)
    return None


def as_time(value: object) -> float | None:
    """Seconds since 1970, from seconds, milliseconds or ISO 8601."""
    number = as_number(value)
    if number is None and isinstance(value, str):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value)
            return as_time(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    if number is not None and 1 < number < LAST_SECOND * 1000:
        return number if number < LAST_SECOND else number / 1000
    return None


def fingerprint(*facts: object) -> str:
    """An id for what has none, the same however the file was saved."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
