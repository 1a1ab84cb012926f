"""A growing Markdown text, parsed a short window at a time.

Windows are placed by the text alone, never by how it arrived, so a streamed reply ends up exactly
as one that was read at once. Blocks before the last window are settled and not parsed again.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from app.ui.transcript.markdown.blocks import Block, Line, read_blocks
from app.ui.transcript.markdown.grammar import prompt_grammar, reply_grammar
from app.ui.transcript.markdown.spans import Span, markdown_spans, verbatim_spans

WINDOW = 256  # characters; doubled for as long as it holds no place to cut
PATIENCE = 4096  # from this size on, a poor cut is better than none
LOOKAHEAD = 128  # this much must follow a cut inside a paragraph
TELLING_LENGTH = 40  # this much of an unfinished line tells which block it starts

_OPENER = re.compile(r"`|\$\$|(?<!\w)[*_~]+(?=\S)|\$(?![0-9\s])|\[(?![^\]]*\](?!\())")
_WORD_START = re.compile(r"(?<=\s)\S|(?<=[\u3001-\u9fff\uff01-\uff1f])[\u3041-\u9fff]")
# Each piece of a listing is coloured alone, so none should start inside one of these.
_CODE_PAIRS = (("/*", "*/"), ("<!--", "-->"), ("<script", "</script"), ("<style", "</style"))
_CODE_QUOTES = ('"""', "'''", "`")


class _Cut(NamedTuple):
    settled: list[Block]
    offset: int
    prelude: str


class Document:
    def __init__(self, verbatim: bool = False) -> None:
        self.verbatim = verbatim  # only fenced code is markup
        self.blocks: list[Block] = []
        self._grammar = prompt_grammar() if verbatim else reply_grammar()
        self._restart()

    def _restart(self) -> None:
        self._text = ""
        self._settled = 0  # blocks
        self._start, self._window = 0, WINDOW  # of the text after them
        self._prelude = ""  # reopens the lists, quotes and fence that it starts in

    def set_text(self, text: str) -> int:
        """Returns how many leading blocks are unchanged."""
        if not text.startswith(self._text):
            self._restart()
        self._text = text
        kept, fresh = self._settled, self._settle()
        self._settled += len(fresh)
        fresh += self._read(len(text))
        old, self.blocks[kept:] = self.blocks[kept:], fresh
        for before, after in zip(old, fresh, strict=False):
            if before != after:
                break
            kept += 1
        return kept

    def spans(self, block: Block) -> list[Span]:
        literal = self.verbatim or block.kind == "code"
        return verbatim_spans(block.lines) if literal else markdown_spans(block.lines)

    def listing(self, first: int) -> str:
        """The code that begins with this block, exactly as written."""
        end = first + 1
        while end < len(self.blocks) and self.blocks[end].joined:
            end += 1
        return "\n".join(block.text for block in self.blocks[first:end])

    def _read(self, end: int) -> list[Block]:
        return read_blocks(self._grammar, self._prelude, self._text[self._start : end], self._start)

    def _settle(self) -> list[Block]:
        settled: list[Block] = []
        while (end := self._start + self._window) <= len(self._text):
            if cut := self._find_cut(self._read(end), end):
                settled += cut.settled
                self._start, self._prelude, self._window = cut.offset, cut.prelude, WINDOW
            else:
                self._window *= 2
        return settled

    def _find_cut(self, blocks: list[Block], end: int) -> _Cut | None:
        last_line = self._text.rfind("\n", self._start, end) + 1
        for index in range(len(blocks) - 1, 0, -1):
            block = blocks[index]
            if block.start < last_line or end - block.start >= TELLING_LENGTH:
                return _Cut(blocks[:index], block.start, block.before)
        if blocks and blocks[0].kind == "code":
            return self._cut_code(blocks[0], last_line)
        if blocks and blocks[0].kind == "paragraph" and self._window > WINDOW:
            return self._cut_paragraph(blocks[0], end)
        return None

    def _cut_code(self, block: Block, last_line: int) -> _Cut | None:
        for index in range(len(block.lines) - 1, 0, -1):
            line = block.lines[index]
            if line.offset >= last_line or not line.text.strip():
                continue
            piece = replace(block, lines=block.lines[:index])
            fresh_start = self._window > WINDOW or not line.text[0].isspace()
            if self._window >= PATIENCE or (fresh_start and _is_balanced(piece.text)):
                return _Cut([piece], self._text.rfind("\n", 0, line.offset) + 1, block.inside)
        return None

    def _cut_paragraph(self, block: Block, end: int) -> _Cut | None:
        places = [place for place in self._breaks(block) if self._start < place <= end - LOOKAHEAD]
        if not places:
            return None
        cut = places[-1]
        lines = (Line(at, text[: cut - at]) for at, text in block.lines if at <= cut)
        return _Cut([replace(block, lines=tuple(lines))], cut, block.inside)

    def _breaks(self, block: Block) -> Iterator[int]:
        """Where a paragraph can be parted without parting a word or a pair of delimiters."""
        patient = self._window < PATIENCE
        if patient and not self.verbatim and _has_open_formula(block.text):
            return
        for span in self.spans(block):
            if not span.plain:
                continue
            opener = _OPENER.search(span.text) if patient and not self.verbatim else None
            text = span.text[: opener.start()] if opener else span.text
            starts = [match.start() for match in _WORD_START.finditer(text)]
            if self._text[span.offset - 1 : span.offset] == "\n" and text[:1].strip():
                starts.insert(0, 0)
            if not patient and len(starts) < 2:
                starts = list(range(LOOKAHEAD, len(text), LOOKAHEAD)) or starts
            yield from (span.offset + start for start in starts)
            if opener:
                return


def _has_open_formula(text: str) -> bool:
    return text.rfind("\\[") > text.rfind("\\]") or text.rfind("\\(") > text.rfind("\\)")


def _is_balanced(code: str) -> bool:
    return all(code.count(quote) % 2 == 0 for quote in _CODE_QUOTES) and all(
        code.rfind(opener) <= code.rfind(closer) for opener, closer in _CODE_PAIRS
    )
