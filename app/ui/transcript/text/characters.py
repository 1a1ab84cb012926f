"""Characters as Qt needs them: drawable, counted in UTF-16 units, and with a direction."""

import re

BREAK = "\u2028"
_UNDRAWABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffc]")
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# Code, formulas and addresses say nothing about the language around them.
_WORD_OR_MARKUP = re.compile(
    r"`[^`]*`|\$\$[^$]*\$\$|\$[^$\n]*\$|\\[(\[](?s:.*?)\\[)\]]|https?://\S+|\\[A-Za-z]+"
    r"|([^\W\d_][\w\u0591-\u05c7\u064b-\u065f]*)"
)


def drawable(text: str) -> str:
    """Of the same length, with a visible stand-in for what fonts cannot draw."""
    return _UNDRAWABLE.sub("\ufffd", text).replace("\n", BREAK).replace("\r", "\u200b")


def units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def characters_in(text: str, unit_count: int) -> int:
    """How many characters of the text lie wholly within its first units."""
    return len(drawable(text).encode("utf-16-le")[: 2 * unit_count].decode("utf-16-le", "ignore"))


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and _RIGHT_TO_LEFT.search(text) is not None


def reads_right_to_left(text: str, around: bool | None, tolerance: int = 0) -> bool:
    """Goes by the words, not the first letter: an Arabic sentence may well begin with "Python".

    `around` is the direction of the text before it. If that is right to left, a quarter of the
    words are enough to keep it, and so is having no more than `tolerance` other words.
    """
    if not around and not has_right_to_left(text):
        return False
    words = [has_right_to_left(word) for word in _WORD_OR_MARKUP.findall(text) if word]
    leftward, rightward = sum(words), len(words) - sum(words)
    if around or (around is None and words and words[0]):
        return 3 * leftward >= rightward or rightward <= tolerance
    return leftward > rightward
