"""Colours for code, from Pygments' lexers and the theme."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from app.ui.theme import Theme

if TYPE_CHECKING:
    from pygments.lexer import Lexer

LONGEST_PIECE = 5000  # only one enormous line makes a longer piece, and lexers can choke on it


def colour_runs(code: str, language: str, theme: Theme) -> Iterator[tuple[int, int, str]]:
    """The start, end and colour of each part that is not ordinary text."""
    lexer = _lexer(language.partition(" ")[0].lower())
    if lexer is None or len(code) > LONGEST_PIECE:
        return
    start = 0
    for _, kind, text in lexer.get_tokens_unprocessed(code + "\n"):
        if colour := _colour(tuple(kind), theme):
            yield start, min(start + len(text), len(code)), colour
        start += len(text)


@lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


def _colour(kind: tuple[str, ...], theme: Theme) -> str | None:
    match kind:
        case ("Comment", "Preproc", *_) | ("Keyword", *_) | ("Operator", "Word") | (_, "Tag"):
            return theme.plot_series[3]
        case ("Comment", *_) | ("Generic", "Prompt" | "Subheading"):
            return theme.muted
        case ("Literal", "String", *_) | ("Generic", "Inserted"):
            return theme.success
        case ("Literal", "Number", *_) | ("Name", "Builtin" | "Constant" | "Attribute", *_):
            return theme.warning
        case ("Name", "Function" | "Class" | "Decorator" | "Exception", *_) | (_, "Heading"):
            return theme.accent
        case ("Generic", "Deleted"):
            return theme.danger
    return None
