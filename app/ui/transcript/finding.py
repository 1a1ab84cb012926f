"""Finding text in the messages on show."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.messages import Attachment, Reasoning, Text
from app.ui.transcript.entry import Entry, Range


class Match(NamedTuple):
    message: int
    where: Range | Attachment  # in its text, or in the name of this attachment


def matches_of(query: str, entries: Sequence[Entry]) -> Iterator[Match]:
    """In reading order. Case is ignored, and any white space matches any other."""
    if not query.strip():
        return
    pattern = re.compile(r"\s+".join(map(re.escape, query.split())), re.IGNORECASE)
    for entry in entries:
        for attachment in entry.message.attachments:
            if pattern.search(attachment.name):
                yield Match(entry.id, attachment)
        for part, start in entry.message.with_offsets():
            if isinstance(part, Text | Reasoning):
                for found in pattern.finditer(part.text):
                    yield Match(entry.id, (start + found.start(), start + found.end()))


def marks_for_hit(query: str, text: str) -> tuple[Range, ...]:
    """For a hit of the sidebar's search: the whole query where it occurs, or else its words."""
    for needles in ([query.strip()], query.split(), re.findall(r"\w+", query)):
        pattern = "|".join(re.escape(needle) for needle in needles if needle)
        if pattern and (found := [m.span() for m in re.finditer(pattern, text, re.IGNORECASE)]):
            return tuple(found)
    return ()
