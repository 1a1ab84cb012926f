"""The styled runs of text inside a block."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from markdown_it.token import Token

from app.ui.transcript.markdown.blocks import Line
from app.ui.transcript.markdown.grammar import reply_grammar

_BARE_ADDRESS = re.compile(
    r"https?://[A-Za-z0-9](?:[\w\-.~:/?#@!$&+,;=%]|\([\w\-.]*\))*(?<![.,;:!?])", re.ASCII
)
_MARKUP = re.compile(r"[*_~`$\\\[<]|://")
# A bar inside a code span does not end a cell.
_CELL_PARTS = re.compile(r"\\.|`[^`]*`|\|")


class Span(NamedTuple):
    """Its text stands, character for character, at `offset` in the source."""

    text: str
    offset: int
    kind: Literal["text", "code", "maths", "display_maths"] = "text"
    styles: frozenset[str] = frozenset()  # of "strong", "em" and "s"
    link: str = ""
    title: str = ""  # the link's
    tex: str = ""

    @property
    def plain(self) -> bool:
        return self.kind == "text" and not self.styles and not self.link


def verbatim_spans(lines: Sequence[Line]) -> list[Span]:
    last = len(lines) - 1
    return [Span(line.text + "\n" * (n < last), line.offset) for n, line in enumerate(lines)]


def markdown_spans(lines: Sequence[Line]) -> list[Span]:
    content = "\n".join(line.text for line in lines)
    if not _MARKUP.search(content):
        return [span for span in verbatim_spans(lines) if span.text]
    grammar = reply_grammar()
    tokens = grammar.inline.parse(content, grammar, {}, [])
    spans = (part for span in _walk(tokens, content) for part in _with_bare_links(span))
    return list(_in_source(spans, lines))


def table_cells(row: Line, columns: int) -> list[list[Span]]:
    """Cells beyond the header's count stay in the last one; markdown-it would drop them."""
    bars = [part.start() for part in _CELL_PARTS.finditer(row.text) if part[0] == "|"]
    start, end = len(row.text) - len(row.text.lstrip()), len(row.text.rstrip())
    if bars and bars[0] == start:
        start = bars.pop(0) + 1
    if bars and bars[-1] == end - 1:
        end = bars.pop()
    bars = bars[: columns - 1]
    cells = []
    for left, right in zip([start] + [bar + 1 for bar in bars], [*bars, end], strict=True):
        text = row.text[left:right].lstrip()
        cells.append(markdown_spans([Line(row.offset + right - len(text), text.rstrip())]))
    return cells + [[] for _ in range(columns - len(cells))]


def _walk(tokens: list[Token], content: str) -> Iterator[Span]:
    """Tokens carry no positions, so each is looked up in the content after the one before."""
    cursor, link, title = 0, "", ""
    styles: list[str] = []
    for token in tokens:
        if token.type == "link_open":
            link, title = str(token.attrs["href"]), str(token.attrs.get("title", ""))
            cursor += 1
        elif token.type == "link_close":
            link, title, cursor = "", "", token.meta.get("end", cursor + 1)
        elif token.nesting:
            styles = [*styles, token.tag] if token.nesting > 0 else styles[:-1]
            cursor += len(token.markup)
        elif token.content or token.type != "text":
            span, cursor = _leaf(token, content, cursor)
            yield span._replace(styles=frozenset(styles), link=link, title=title)


def _leaf(token: Token, content: str, cursor: int) -> tuple[Span, int]:
    match token.type:
        case "maths" | "display_maths":
            span = Span(token.markup, cursor, token.type, tex=token.content)
            return span, cursor + len(token.markup)
        case "code_inline":
            start = cursor + len(token.markup)
            # One space on each side is padding, and the parser has taken it off.
            padding = content[start + len(token.content)] != "`" or (
                content[start] in " \n" and not token.content.startswith(" ")
            )
            end = start + len(token.content) + 2 * padding + len(token.markup)
            return Span(token.content, start + padding, "code"), end
    found = content.find(token.content, cursor)
    start = cursor if found < 0 else found
    if token.type == "text_special" and len(token.content) < len(token.markup):
        start = cursor + 1
    return Span(token.content, start), start + len(token.content)


def _with_bare_links(span: Span) -> Iterator[Span]:
    done = 0
    if span.kind == "text" and not span.link:
        for match in _BARE_ADDRESS.finditer(span.text):
            yield span._replace(text=span.text[done : match.start()], offset=span.offset + done)
            yield span._replace(text=match[0], offset=span.offset + match.start(), link=match[0])
            done = match.end()
    yield span._replace(text=span.text[done:], offset=span.offset + done) if done else span


def _in_source(spans: Iterator[Span], lines: Sequence[Line]) -> Iterator[Span]:
    """From offsets in the joined lines to offsets in the source, splitting text at line ends."""
    row, row_start = 0, 0
    for span in spans:
        position = span.offset
        for text in re.findall(r".*\n|.+", span.text) if span.kind == "text" else [span.text]:
            while row + 1 < len(lines) and position > row_start + len(lines[row].text):
                row_start += len(lines[row].text) + 1
                row += 1
            yield span._replace(text=text, offset=lines[row].offset + position - row_start)
            position += len(text)
