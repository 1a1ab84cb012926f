"""Making text safe to store."""

import re

from app.chats.limits import TITLE_CHARS

_BLANKS = re.compile(r"(?:\x1b\[[0-9;]*m|[\s\x00-\x1f\x7f])++")  # terminal colours too


def well_formed(text: str) -> str:
    """Joins surrogate pairs and replaces lone halves, which UTF-8 cannot hold, with U+FFFD."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def one_line(text: str) -> str:
    return _BLANKS.sub(" ", well_formed(text)).strip()


def tidy_title(title: str) -> str:
    return one_line(title)[:TITLE_CHARS].rstrip()
