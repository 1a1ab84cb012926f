"""A growing Markdown text, parsed a short window at a time.

A window is a stretch of the text. Where windows begin depends on the text alone, not on how it
arrived, so a streamed reply gives the same blocks as one that was read at once. Blocks before the
last window are settled: they are not parsed again.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from markdown_it.common.utils import normalizeReference, unescapeAll

from app.ui.transcript.markdown.block_rules import DEFINITION, FENCE
from app.ui.transcript.markdown.blocks import Block, Line, read_blocks
from app.ui.transcript.markdown.grammar import prompt_grammar, reply_grammar
from app.ui.transcript.markdown.maths import has_open_formula
from app.ui.transcript.markdown.spans import (
    References,
    Span,
    markdown_spans,
    table_cells,
    verbatim_spans,
)

WINDOW = 256  # characters; doubled for as long as it holds no place to cut
FORCED_CUT = 4096  # a window this long is cut even inside a pair of delimiters
LOOKAHEAD = 128  # this much must follow a cut inside a paragraph
DECIDED_LENGTH = 40  # this much of an unfinished line decides which block it starts

_OPENER = re.compile(r"`|\$\$|(?<!\w)[*_~]+(?=\S)|\$(?![0-9\s])|\[(?![^\]]*\](?!\())")
_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_LABEL_USE = r"\[(?![0-9]+\])[^\[\]]+\]\[{0}\]|\[{0}\]\[\]"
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
        self.references: References = {}  # a new object whenever they change
        self._grammar = prompt_grammar() if verbatim else reply_grammar()
        self._restart()

    def _restart(self) -> None:
        self._text = ""
        self._settled = 0  # blocks
        self._settled_references: References = {}
        self._start, self._window = 0, WINDOW  # of the text after them
        self._prelude = ""  # reopens the lists, quotes and fence that it starts in

    def set_text(self, text: str) -> int:
        """Returns how many leading blocks are unchanged."""
        if not text.startswith(self._text):
            self._restart()
        self._text = text
        kept = self._settled
        fresh, self._settled_references = self._define(self._settle(), self._settled_references)
        self._settled += len(fresh)
        last, references = self._define(self._read(len(text)), self._settled_references)
        fresh += last
        if references != self.references:
            self.references = references
        old, self.blocks[kept:] = self.blocks[kept:], fresh
        for before, after in zip(old, fresh, strict=False):
            if before != after:
                break
            kept += 1
        return kept

    def spans(self, block: Block) -> list[Span]:
        if self.verbatim or block.kind == "code":
            return verbatim_spans(block.lines)
        return markdown_spans(block.lines, {} if block.kind == "definition" else self.references)

    def cells(self, row: Block) -> list[list[Span]]:
        return table_cells(row.lines[0], len(row.detail), self.references)

    def listing(self, first: int) -> str:
        """The code that begins with this block, exactly as written."""
        end = first + 1
        while end < len(self.blocks) and self.blocks[end].joined:
            end += 1
        return "\n".join(block.text for block in self.blocks[first:end])

    def _read(self, end: int) -> list[Block]:
        return read_blocks(self._grammar, self._prelude, self._text[self._start : end], self._start)

    def _define(self, blocks: list[Block], known: References) -> tuple[list[Block], References]:
        """Adds the blocks' link definitions to those known, and hides those that a link used.

        A list of numbered sources stays, since [1] alone does not say where it leads.
        """
        shown = []
        for block in blocks:
            match = DEFINITION.fullmatch(block.text) if block.kind == "definition" else None
            if match and (label := normalizeReference(match["label"])) not in known:
                href = self._grammar.normalizeLink(unescapeAll(match["href"]))
                known = {**known, label: {"href": href, "title": match["title"] or ""}}
                use = re.compile(_LABEL_USE.format(re.escape(match["label"])), re.IGNORECASE)
                if use.search(self._text, 0, block.start):
                    continue
            shown.append(block)
        return shown, known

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
            if block.start < last_line or end - block.start >= DECIDED_LENGTH:
                return _Cut(blocks[:index], block.start, block.before)
        if blocks and blocks[0].kind == "code":
            return self._cut_code(blocks[0], last_line)
        if blocks and blocks[0].kind == "paragraph" and self._window > WINDOW:
            return self._cut_paragraph(blocks[0], end)
        return None

    def _cut_code(self, block: Block, last_line: int) -> _Cut | None:
        for index in range(len(block.lines) - 1, 0, -1):
            line = block.lines[index]
            text = line.text.strip()
            if line.offset >= last_line or not text or FENCE.match(text):
                continue  # what a fence does depends on the line above it
            piece = replace(block, lines=block.lines[:index])
            fresh_start = self._window > WINDOW or not line.text[0].isspace()
            if self._window >= FORCED_CUT or (fresh_start and _is_balanced(piece.text)):
                offset = self._text.rfind("\n", 0, line.offset) + 1
                return _Cut([piece], offset, block.inside + block.before_line[index])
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
        forced = self._window >= FORCED_CUT
        careful = not forced and not self.verbatim
        if careful and has_open_formula(block.text):
            return
        # Without the references, which depend on how much text has arrived.
        spans = verbatim_spans(block.lines) if self.verbatim else markdown_spans(block.lines, {})
        for span in spans:
            if not span.plain:
                continue
            opener = _OPENER.search(span.text) if careful else None
            text = span.text[: opener.start()] if opener else span.text
            if careful:  # brackets may become a link
                text = _BRACKETS.sub(lambda match: "x" * len(match[0]), text)
            starts = [match.start() for match in _WORD_START.finditer(text)]
            if self._text[span.offset - 1 : span.offset] == "\n" and text[:1].strip():
                starts.insert(0, 0)
            if forced and len(starts) < 2:
                starts = list(range(LOOKAHEAD, len(text), LOOKAHEAD)) or starts
            yield from (span.offset + start for start in starts)
            if opener:
                return


def _is_balanced(code: str) -> bool:
    return all(code.count(quote) % 2 == 0 for quote in _CODE_QUOTES) and all(
        code.rfind(opener) <= code.rfind(closer) for opener, closer in _CODE_PAIRS
    )
