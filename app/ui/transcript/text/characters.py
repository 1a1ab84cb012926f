"""Between Python's characters and the UTF-16 units that Qt draws and counts."""

import re
import unicodedata

BREAK = "\u2028"
_UNDRAWABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffc]")
_LETTER = re.compile(r"[^\W\d_]")


def drawable(text: str) -> str:
    """Of the same length, with a visible stand-in for what fonts cannot draw."""
    return _UNDRAWABLE.sub("\ufffd", text).replace("\n", BREAK).replace("\r", "\u200b")


def units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def characters_in(text: str, unit_count: int) -> int:
    """How many characters of the text lie wholly within its first units."""
    return len(drawable(text).encode("utf-16-le")[: 2 * unit_count].decode("utf-16-le", "ignore"))


def starts_right_to_left(text: str) -> bool:
    letter = _LETTER.search(text)
    return letter is not None and unicodedata.bidirectional(letter[0]) in ("R", "AL")
