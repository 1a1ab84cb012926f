"""Full-text search over titles, messages and the names of attachments."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal

from app.chats.limits import QUERY_CHARS
from app.chats.records import Hit
from app.chats.text import one_line
from app.words import as_words

Index = Literal["message_index", "title_index", "name_index"]

MOST_CANDIDATES = 3_000  # bounds the time of a query that the index cannot narrow down
SNIPPET_BEFORE, SNIPPET_AFTER = 24, 100

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")

_MESSAGES = """
    SELECT chats.id, title, messages.id, {text} FROM {source}
    CROSS JOIN chats ON chats.id = messages.chat
    WHERE chats.deleted IS NULL AND messages.deleted IS NULL {rest}"""
_MATCHING_NAMES = _MESSAGES.format(
    text="""(SELECT group_concat(json_extract(value, '$.name'), ', ') FROM json_each(layout)
        WHERE json_extract(value, '$.type') IN ('file', 'image')), TRUE""",
    source="name_index(?) CROSS JOIN messages ON messages.id = name_index.rowid",
    rest="ORDER BY name_index.rowid DESC LIMIT ?",
)
_MATCHING_MESSAGES = _MESSAGES.format(
    text="messages.text, FALSE",
    source="message_index(?) CROSS JOIN messages ON messages.id = message_index.rowid",
    rest="ORDER BY message_index.rowid DESC LIMIT ?",
)
_RECENT_MESSAGES = _MESSAGES.format(
    text="messages.text, FALSE", source="messages", rest="ORDER BY messages.id DESC LIMIT ?"
)
_MATCHING_TITLES = """
    SELECT id, title, NULL, title, FALSE FROM title_index(?)
    CROSS JOIN chats ON id = title_index.rowid
    WHERE deleted IS NULL ORDER BY updated DESC LIMIT ?"""
_RECENT_TITLES = """
    SELECT id, title, NULL, title, FALSE FROM chats
    WHERE deleted IS NULL ORDER BY updated DESC LIMIT ?"""


def add(db: sqlite3.Connection, index: Index, row: int, text: str) -> None:
    db.execute(f"INSERT INTO {index} (rowid, text) VALUES (?, ?)", (row, as_words(text)))


def remove(db: sqlite3.Connection, index: Index, row: int, text: str) -> None:
    db.execute(
        f"INSERT INTO {index} ({index}, rowid, text) VALUES ('delete', ?, ?)",
        (row, as_words(text)),
    )


def find(db: sqlite3.Connection, query: str, limit: int) -> list[Hit]:
    """Chats with every word in their title, in the names of a message's files, or in a message.

    They come in that order, and the newest first.
    """
    words = one_line(query[:QUERY_CHARS]).split()
    if not words:
        return []
    # The index drops punctuation, so "C++" also brings up "C". Those count if nothing is exact.
    exact = [word.casefold() for word in words if _PUNCTUATION.search(word)]
    expression = " ".join(_phrase(word) for word in words if _is_indexed(word))
    hits = _first_of_each_chat(_candidates(db, expression), exact, limit)
    if exact and expression and not hits:
        hits = _first_of_each_chat(_candidates(db, expression), [], limit)
    return [
        Hit(chat, title, message, *_snippet(text, words), bool(in_name))
        for chat, title, message, text, in_name in hits
    ]


def _is_indexed(word: str) -> bool:
    return any(char.isalnum() or unicodedata.category(char) == "So" for char in word)


def _phrase(word: str) -> str:
    """Quoted, so that operators are text. A word that may still be growing is a prefix."""
    spaced = as_words(word).replace('"', " ")
    return f'"{spaced}"' + "*" * (unicodedata.category(spaced[-1])[0] in "LMN")


def _candidates(db: sqlite3.Connection, expression: str) -> Iterator[sqlite3.Row]:
    if expression:
        statements = [_MATCHING_TITLES, _MATCHING_NAMES, _MATCHING_MESSAGES]
        values = [expression, MOST_CANDIDATES]
    else:
        statements, values = [_RECENT_TITLES, _RECENT_MESSAGES], [MOST_CANDIDATES]
    return chain.from_iterable(db.execute(statement, values) for statement in statements)


def _first_of_each_chat(
    rows: Iterable[sqlite3.Row], exact: list[str], limit: int
) -> list[sqlite3.Row]:
    found: dict[int, sqlite3.Row] = {}
    for row in rows:
        if row[0] not in found and all(word in row[3].casefold() for word in exact):
            found[row[0]] = row
            if len(found) >= limit:
                break
    return list(found.values())


def _snippet(text: str, words: list[str]) -> tuple[str, str]:
    """The text around the match, and the match."""
    wanted = [" ".join(words), *words, *_PUNCTUATION.sub(" ", " ".join(words)).split()]
    patterns = (edge + re.escape(word) for word in wanted for edge in (r"\b", ""))
    match = next(filter(None, (re.search(each, text, re.IGNORECASE) for each in patterns)), None)
    start, end = match.span() if match else (0, 0)
    first, last = max(0, start - SNIPPET_BEFORE), end + SNIPPET_AFTER
    snippet = ("…" if first else "") + one_line(text[first:last]) + ("…" * (last < len(text)))
    return snippet, text[start:end]
