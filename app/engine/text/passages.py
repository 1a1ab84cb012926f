"""Choosing the parts of a document to give a model when the whole does not fit.

The document is cut into pieces of about 200 tokens, which SQLite's full-text search ranks against
the question by BM25. The best take up to three quarters of the budget. The rest, or all of it if
nothing matches, goes to the opening and to pieces spread evenly over the document.
"""

import re
import sqlite3
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, pairwise
from unicodedata import category

from app.messages import File
from app.words import UNSPACED, as_words

CountTokens = Callable[[str], int]

_PIECE_TOKENS = 200
_MATCH_SHARE = 0.75
_WITH_NEIGHBOURS = 3  # how many of the best matches come with the pieces on either side
_QUESTION_CHARS = 1000  # from each end of a long message, where its question usually is
_MOST_TERMS = 100
_MOST_MISSES = 8  # pieces that do not fit, before the budget is taken as spent

_BREAKS = [re.compile(each) for each in (r"\n\n+", r"[.!?]\s+|[。！？]\s*", r"\n", r"\s+")]
_TABLE = """CREATE VIRTUAL TABLE pieces USING fts5(text, content='',
    tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M* Co So'")"""

# Words that ask, and say nothing of what is asked about. In other languages BM25's low weight for
# common words has to do, and the share kept for the spread.
_STOP_WORDS = re.compile(
    r"""\b(?:a|about|all|an|and|any|are|as|at|attached|be|briefly|by|can|could|describe|did|do
    |document|does|explain|file|for|from|give|has|have|how|i|in|is|it|its|key|main|me|my|of|on|or
    |overview|pdf|please|points|s|say|says|summari[sz]e|summary|tell|text|that|the|there|these|this
    |to|was|we|were|what|when|where|which|who|why|will|with|would|you)\b
    |[总總][结結]|概括|摘要|要約|一下|文[章档檔件書]|[内內]容|什[么麼]|怎[么麼]|哪[里裡]?|[这這][篇个個份]?
    |[请請的了是在吗嗎呢何]""",
    re.IGNORECASE | re.VERBOSE,
)
_HIRAGANA = re.compile("[\u3040-\u309f]+")


@dataclass(frozen=True)
class Passage:
    start: int
    end: int
    text: str  # attachment.text[start:end]
    page: int | None  # counted from 1; None if the format has no pages


def best_passages(
    attachment: File, question: str, budget: int, count_tokens: CountTokens, earlier: str = ""
) -> list[Passage]:
    """The passages that best match `question`, in the document's order.

    The best matches of the `earlier` question come next, for a follow-up such as "Why?".
    They do not overlap, each lies on one page, and `count_tokens` of their texts adds up to at
    most `budget`. To leave room for a label above each passage, add its tokens in `count_tokens`.
    The same arguments always give the same passages, and none if the budget is too small for any.
    """
    search = _search(attachment, _piece_chars(attachment.text, budget, count_tokens))
    if not (pieces := search.pieces):
        return []
    matches = search.ranked(question)
    sizes: dict[int, int] = {}  # the tokens of each chosen piece, in order of choice

    def choose(candidates: Iterable[int], limit: float) -> None:
        room, misses = limit - sum(sizes.values()), 0
        for index in candidates:
            if index in sizes or not 0 <= index < len(pieces):
                continue
            if (size := count_tokens(pieces[index].text)) <= room:
                sizes[index] = size
                room -= size
            elif (misses := misses + 1) == _MOST_MISSES:
                return

    best = matches[:_WITH_NEIGHBOURS]
    neighbours = (index + step for index in best for step in (1, -1))
    before = search.ranked(earlier)[:_WITH_NEIGHBOURS]
    choose(best[:1], budget)
    choose(chain(best, neighbours, before, matches), budget * _MATCH_SHARE)
    choose(_spread(len(pieces)), budget)

    # Joined pieces can take a token more than they did apart.
    count = cache(count_tokens)
    passages = _joined(attachment.text, [pieces[index] for index in sorted(sizes)])
    while sizes and sum(count(passage.text) for passage in passages) > budget:
        sizes.popitem()
        passages = _joined(attachment.text, [pieces[index] for index in sorted(sizes)])
    return passages


def labelled(attachment: File, spans: Iterable[tuple[int, int]]) -> str:
    """These stretches of its text as a model gets them, each under its page's number."""
    pages = sorted(attachment.pages)
    blocks = []
    for number, (start, end) in enumerate(spans, 1):
        label = f"Page {max(1, bisect_right(pages, start))}" if pages else f"Passage {number}"
        blocks.append(f"[{label}]\n{attachment.text[start:end]}")
    return "\n\n".join(blocks)


class _Search:
    """A document's pieces, and their index."""

    def __init__(self, attachment: File, chars: int) -> None:
        self.pieces = _pieces(attachment, chars)
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute(_TABLE)
        rows = enumerate(as_words(piece.text) for piece in self.pieces)
        self._db.executemany("INSERT INTO pieces (rowid, text) VALUES (?, ?)", rows)

    def ranked(self, question: str) -> list[int]:
        """The indices of the pieces that have any of the question's terms, the best first."""
        if not (terms := _terms(question)):
            return []
        # A quoted term is text to SQLite, whatever operators it spells.
        query = " OR ".join('"{}"'.format(as_words(term).replace('"', " ")) for term in terms)
        found = self._db.execute("SELECT rowid FROM pieces(?) ORDER BY rank, rowid", (query,))
        return [index for (index,) in found]


_search = lru_cache(maxsize=8)(_Search)  # the window counts the prompt at each pause in typing


def _piece_chars(text: str, budget: int, count_tokens: CountTokens) -> int:
    """A token is four characters of English, but can be less than one of Chinese."""
    sample = "".join(text[at : at + 500] for at in range(0, len(text), max(500, len(text) // 8)))
    tokens = min(_PIECE_TOKENS, budget // 4)  # a small budget still gets several pieces
    return max(20, tokens * len(sample) // max(1, count_tokens(sample)))


def _pieces(attachment: File, chars: int) -> list[Passage]:
    text = attachment.text
    # An imported file can state any offsets.
    pages = sorted(min(max(start, 0), len(text)) for start in attachment.pages)
    pieces = []
    for start, page_end in pairwise([0, *pages, len(text)]):
        page = max(1, bisect_right(pages, start)) if pages else None
        while start < page_end:
            end = page_end if page_end - start <= chars else _cut(text, start, chars)
            if not text[start:end].isspace():
                pieces.append(Passage(start, end, text[start:end], page))
            start = end
    return pieces


def _cut(text: str, start: int, chars: int) -> int:
    """After the last paragraph in the piece's second half; or sentence, line or word."""
    for pattern in _BREAKS:
        if found := list(pattern.finditer(text, start + chars // 2, start + chars)):
            return found[-1].end()
    return start + chars


def _terms(question: str) -> list[str]:
    """Its words; and where a script has no spaces, each pair of neighbouring characters."""
    if len(question) > 2 * _QUESTION_CHARS:
        question = f"{question[-_QUESTION_CHARS:]} {question[:_QUESTION_CHARS]}"
    question = _STOP_WORDS.sub(" ", question)
    question = "".join(" " if category(char)[0] in "CPZ" else char for char in question)
    # Hiragana is mostly grammar, so it counts only in a question that has nothing else.
    if (rest := _HIRAGANA.sub(" ", question)).strip():
        question = rest
    runs = UNSPACED.findall(question)
    pairs = [run[at : at + 2] for run in runs for at in range(max(1, len(run) - 1))]
    terms = [*UNSPACED.sub(" ", question).split(), *pairs]
    return list(dict.fromkeys(terms))[:_MOST_TERMS]


def _spread(count: int) -> Iterator[int]:
    """The first index, the last, the middle, the quarters and so on: even wherever it is stopped.

    The fractions 1/2, 1/4, 3/4, 1/8, 5/8… are 1, 2, 3, 4, 5… with their binary digits reversed.
    """
    yield from (0, count - 1)
    digits = count.bit_length()
    for number in range(1, 2**digits):
        yield int(f"{number:0{digits}b}"[::-1], 2) * count >> digits


def _joined(text: str, pieces: list[Passage]) -> list[Passage]:
    """Neighbours on one page become one passage, without the blanks at its end."""
    spans: list[tuple[int, int, int | None]] = []
    for piece in pieces:
        if spans and spans[-1][1:] == (piece.start, piece.page):
            spans[-1] = (spans[-1][0], piece.end, piece.page)
        else:
            spans.append((piece.start, piece.end, piece.page))
    passages = []
    for start, end, page in spans:
        kept = text[start:end].rstrip()
        passages.append(Passage(start, start + len(kept), kept, page))
    return passages
