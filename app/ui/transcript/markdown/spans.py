"""The styled runs of text inside a block."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from markdown_it.token import Token

from app.ui.transcript.markdown.block_rules import cell_ranges
from app.ui.transcript.markdown.blocks import Line
from app.ui.transcript.markdown.grammar import reply_grammar

_BARE_ADDRESS = re.compile(
    r"https?://[A-Za-z0-9](?:[\w\-.~:/?#@!$&+,;=%]|\([\w\-.]*\))*(?<![.,;:!?])", re.ASCII
)
_MARKUP = re.compile(r"[*_~`$\\\[<&]|://")
# A formula with a bare bar was not escaped for its table, and \|x\|_2 is a norm.
_MEANS_DOUBLE_BARS = re.compile(r"(?<!\\)\||(?<!\\)\\\|_")

References = Mapping[str, Mapping[str, str]]  # "href" and "title" by label, as markdown-it has them


class Span(NamedTuple):
    """Text in one style. It is the source from `offset` on, character for character.

    An entity or a <br> is a span of its own, whose text is shorter than its source.
    """

    text: str
    offset: int
    kind: Literal["text", "code", "maths", "display_maths"] = "text"
    styles: frozenset[str] = frozenset()  # of "strong", "em" and "s"
    link: str = ""
    title: str = ""  # the link's
    tex: str = ""
    skipped: int = 0  # the indents and quote marks inside a formula of several lines

    @property
    def end(self) -> int:
        return self.offset + len(self.text) + self.skipped

    @property
    def plain(self) -> bool:
        return self.kind == "text" and not self.styles and not self.link


def verbatim_spans(lines: Sequence[Line]) -> list[Span]:
    last = len(lines) - 1
    return [Span(line.text + "\n" * (n < last), line.offset) for n, line in enumerate(lines)]


def markdown_spans(lines: Sequence[Line], references: References, cell: bool = False) -> list[Span]:
    content = "\n".join(line.text for line in lines)
    if not _MARKUP.search(content):
        return [span for span in verbatim_spans(lines) if span.text]
    grammar = reply_grammar()
    tokens = grammar.inline.parse(content, grammar, {"references": references, "cell": cell}, [])
    spans = (part for span in _walk(tokens, content) for part in _with_bare_links(span))
    return list(_in_source(spans, lines))


def table_cells(row: Line, columns: int, references: References) -> list[list[Span]]:
    cells = []
    for start, end in cell_ranges(row.text, columns):
        text = row.text[start:end].lstrip()
        line = Line(row.offset + end - len(text), text.rstrip())
        spans = markdown_spans([line], references, cell=True)
        cells.append([part for span in spans for part in _without_bar_escapes(span)])
    return cells + [[] for _ in range(columns - len(cells))]


def _without_bar_escapes(span: Span) -> Iterator[Span]:
    """In a table, \\| is a bar in code and formulas too."""
    if span.kind == "text" or "\\|" not in span.text:
        yield span
    elif span.kind == "code":
        offset = span.offset
        for text in re.split(r"\\(?=\|)", span.text):
            if text:
                yield span._replace(text=text, offset=offset)
            offset += len(text) + 1
    elif _MEANS_DOUBLE_BARS.search(span.tex):
        yield span
    else:
        yield span._replace(tex=span.tex.replace("\\|", "|"))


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
            if link:
                span = span._replace(link=link, title=title)
            yield span._replace(styles=frozenset(styles))


def _leaf(token: Token, content: str, cursor: int) -> tuple[Span, int]:
    match token.type:
        case "maths" | "display_maths":
            span = Span(token.markup, cursor, token.type, tex=token.content)
            return span, cursor + len(token.markup)
        case "citation":
            link, title = str(token.attrs["href"]), str(token.attrs["title"])
            return Span(token.content, cursor, link=link, title=title), cursor + len(token.content)
        case _ if token.type == "line_break" or token.info == "entity":
            return Span(token.content, cursor), cursor + len(token.markup)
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
    starts = list(accumulate((len(line.text) + 1 for line in lines), initial=0))

    def in_source(position: int) -> int:
        row = min(bisect_right(starts, position), len(lines)) - 1
        return lines[row].offset + position - starts[row]

    for span in spans:
        position = span.offset
        for text in re.findall(r".*\n|.+", span.text) if span.kind == "text" else [span.text]:
            offset = in_source(position)
            position += len(text)
            skipped = in_source(position) - offset - len(text) if span.tex else 0
            yield span._replace(text=text, offset=offset, skipped=skipped)
