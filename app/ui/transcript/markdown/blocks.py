"""Flattens markdown-it's nested tokens into a list of blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from app.ui.transcript.markdown.block_rules import FENCE

Kind = Literal["paragraph", "heading", "code", "row", "rule", "definition"]

QUOTE = ">"
BULLET = "•"
TO_DO, DONE = "[ ]", "[x]"

_CONTAINER_MARKS = re.compile(r"(?:[ \t>]|(?:[-+*]|[0-9]{1,9}[.)])(?:[ \t]|$)){0,100}")
_QUOTE_MARKS = re.compile(r"[ \t>]*")
_CHECK_BOX = re.compile(r"\[[ xX]\](?:\s+|$)")


class Line(NamedTuple):
    offset: int  # in the source
    text: str

    @property
    def end(self) -> int:
        return self.offset + len(self.text)


@dataclass(frozen=True)
class Block:
    """A paragraph, heading, code listing, table row, rule or link definition.

    A long paragraph or listing is several blocks, called its pieces.
    """

    kind: Kind
    lines: tuple[Line, ...]  # without the marks of the lists and quotes around it
    start: int  # where its first source line begins
    nest: tuple[str, ...] = ()  # QUOTE, BULLET, TO_DO, DONE or "12.", outermost first
    opens: int = 0  # how many of the innermost containers begin with this block
    detail: str = ""  # a heading's level, a listing's language, a table's alignments ("llr")
    joined: bool = False  # goes on from the block before it
    # Markdown that restores the parser's state before this block, and inside it. A listing adds
    # more for each of its lines: the fences and strings that are open there.
    before: str = field(default="", compare=False)
    inside: str = field(default="", compare=False)
    before_line: tuple[str, ...] = field(default=(), compare=False)

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


def read_blocks(grammar: MarkdownIt, prelude: str, text: str, start: int) -> list[Block]:
    """The blocks of `text`, which lies at `start` in the source and follows `prelude`."""
    return list(_Reader(grammar, prelude + text, start - len(prelude), start).blocks())


class _Reader:
    def __init__(self, grammar: MarkdownIt, text: str, origin: int, start: int) -> None:
        self._tokens: list[Token] = []
        # markdown-it's own clean-up of line ends would move every offset.
        grammar.block.parse(text.replace("\r", " "), grammar, {}, self._tokens)
        self._rows = text.split("\n")
        self._offsets = list(accumulate((len(row) + 1 for row in self._rows), initial=origin))
        self._start = start
        self._nest: list[tuple[str, int]] = []  # each container's mark and first row
        self._opens = 0
        self._table = (0, "")  # its first row and alignments

    def blocks(self) -> Iterator[Block]:
        for index, token in enumerate(self._tokens):
            row = token.map[0] if token.map else None
            if self._opens and (row is None or row > self._nest[-1][1]):
                yield from self._block("paragraph", self._nest[-1][1], [])  # a mark alone
            if token.type in ("list_item_close", "blockquote_close"):
                self._nest.pop()
            elif row is not None:
                yield from self._read(index, row)

    def _read(self, index: int, row: int) -> Iterator[Block]:
        token = self._tokens[index]
        match token.type:
            case "blockquote_open":
                self._open(QUOTE, row)
            case "list_item_open":
                self._open(token.info + token.markup if token.info else BULLET, row)
            case "paragraph_open":
                yield from self._paragraph(index, row)
            case "definition_open":
                lines = self._prose(self._tokens[index + 1].content, row)
                yield from self._block("definition", row, lines)
            case "heading_open":
                lines = self._prose(self._tokens[index + 1].content, row)
                yield from self._block("heading", row, lines, token.tag[1])
            case "fence" | "code_block":
                yield from self._listing(token, row)
            case "table_open":
                self._table = (row, _alignments(self._tokens, index))
            case "tr_open":
                yield from self._table_row(row)
            case "hr":
                yield from self._block("rule", row, [])

    def _open(self, mark: str, row: int) -> None:
        self._nest.append((mark, row))
        self._opens += 1

    def _paragraph(self, index: int, row: int) -> Iterator[Block]:
        lines = self._prose(self._tokens[index + 1].content, row)
        begins_item = self._opens and self._nest[-1][0] != QUOTE
        box = _CHECK_BOX.match(lines[0].text) if begins_item else None
        if box is None:
            yield from self._block("paragraph", row, lines, inside=self._marks(row) + "x ")
            return
        mark = TO_DO if box[0].startswith(TO_DO) else DONE
        lines[0] = _from(lines[0], lines[0].offset + box.end())
        for block in self._block("paragraph", row, lines, inside=f"{self._marks(row)}{mark} x "):
            if block.nest[-1] == BULLET:
                yield replace(block, nest=(*block.nest[:-1], mark))
            else:  # the box follows the number
                yield replace(
                    block, nest=(*block.nest, mark), opens=block.opens + bool(block.opens)
                )

    def _listing(self, token: Token, row: int) -> Iterator[Block]:
        first = row + (token.type == "fence")
        lines = self._code(token.content, first)
        before_line = []
        for n, still_open in enumerate(token.meta.get("open") or [[]] * len(lines)):
            # With a language, a fence opens whatever surrounds it.
            rows = [self._rows[each] for each in still_open]
            rows = [text + "x" if FENCE.match(text.lstrip("> \t")) else text for text in rows]
            if 0 < n <= len(lines) and token.type == "fence" and not lines[n - 1].text.strip():
                rows.append(self._rows[first + n - 1])  # the fence rule looks for a gap above
            before_line.append("".join(text + "\n" for text in rows))
        for block in self._block("code", row, lines, token.info.strip(), self._rows[row] + "\n"):
            skipped = len(lines) - len(block.lines)
            yield replace(block, before_line=tuple(before_line[skipped:]))

    def _block(
        self, kind: Kind, row: int, lines: list[Line], detail: str = "", inside: str = ""
    ) -> Iterator[Block]:
        opens, self._opens = self._opens, 0
        resumed = self._offsets[row] < self._start
        if resumed:
            lines = [_from(line, self._start) for line in lines if line.end >= self._start]
            if not lines:
                return
        head = self._table[0] if kind == "row" else row
        # Each container is reopened with an empty heading, which no later line can continue.
        rows = dict.fromkeys(first for _, first in self._nest if first < head)
        before = "".join(self._marks(first) + "#\n" for first in rows)
        if head < row:
            before += f"{self._rows[head]}\n{self._rows[head + 1]}\n"
        yield Block(
            kind,
            tuple(lines),
            start=max(self._offsets[row], self._start),
            nest=tuple(mark for mark, _ in self._nest),
            opens=0 if resumed else opens,
            detail=detail,
            joined=head < row if kind == "row" else resumed,
            before=before,
            inside=before + inside,
        )

    def _marks(self, row: int) -> str:
        marks = _leading(_CONTAINER_MARKS, self._rows[row]) if self._nest else ""
        return marks + " " if marks[-1:].strip() else marks

    def _prose(self, content: str, first_row: int) -> list[Line]:
        lines = []
        for row, text in enumerate(content.split("\n"), first_row):
            source = self._rows[row].replace("\r", " ")
            text = text.strip(" \t")
            column = max(source.rfind(text), 0)
            indent = source[:column]
            if text and not self._nest and not indent.strip(" \t"):
                column, text = 0, indent + text  # unfenced code keeps its shape
            lines.append(Line(self._offsets[row] + column, text))
        return lines

    def _code(self, content: str, first_row: int) -> list[Line]:
        lines = []
        texts = content.removesuffix("\n").split("\n") if content else []
        for row, text in enumerate(texts, first_row):
            source = self._rows[row]
            # Each is the end of its source line, unless an indent took up part of a tab.
            if not source.replace("\r", " ").endswith(text):
                text = text.lstrip(" ")
            column = max(len(source) - len(text), 0)
            lines.append(Line(self._offsets[row] + column, source[column:]))
        return lines

    def _table_row(self, row: int) -> Iterator[Block]:
        source = self._rows[row]
        marks = _CONTAINER_MARKS if self._opens else _QUOTE_MARKS
        column = len(_leading(marks, source)) if self._nest else 0
        line = Line(self._offsets[row] + column, source[column:])
        yield from self._block("row", row, [line], self._table[1])


def _leading(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.match(text)
    return match[0] if match else ""


def _from(line: Line, start: int) -> Line:
    skipped = max(start - line.offset, 0)
    return Line(line.offset + skipped, line.text[skipped:])


def _alignments(tokens: list[Token], table: int) -> str:
    letters = ""
    for index in range(table, len(tokens)):
        if tokens[index].type == "tr_close":
            break
        if tokens[index].type == "th_open":
            letters += str(tokens[index].attrs.get("style", "left")).rpartition(":")[2][0]
    return letters
