"""Making text safe to store, and titles out of it."""

import re
from collections.abc import Sequence

from app.chats.limits import TITLE_CHARS
from app.messages import Attachment

AUTO_TITLE_CHARS = 48
_BLANKS = re.compile(r"(?:\x1b\[[0-9;]*m|[\s\x00-\x1f\x7f])++")  # terminal colours too
_FENCE_OR_MARKER = re.compile(r"^[ \t]*(?:```.*|[#>*-]+[ \t])", re.MULTILINE)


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


def auto_title(text: str, attachments: Sequence[Attachment] = ()) -> str:
    """The opening words of a message, or else the name of its first file."""
    opening = text.lstrip()[:1000]
    title = one_line(_FENCE_OR_MARKER.sub("", opening)) or one_line(opening)
    if not title and attachments:
        title = one_line(attachments[0].name)
    if len(title) <= AUTO_TITLE_CHARS:
        return title
    space = title.rfind(" ", AUTO_TITLE_CHARS // 2, AUTO_TITLE_CHARS + 1)
    return title[: space if space > 0 else AUTO_TITLE_CHARS].rstrip(" ,;:") + "…"
