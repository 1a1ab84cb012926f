"""markdown-it rules for the blocks that models write, where CommonMark would misread them."""

import re

from markdown_it import rules_block
from markdown_it.rules_block import StateBlock

from app.ui.transcript.markdown.maths import display_delimiters, formula_at, has_open_formula

DEEPEST_LEVEL = 20

# [label]: https://address "title", on one line. A footnote's label begins with ^.
DEFINITION = re.compile(
    r"""\[(?P<label>[^\[\]^][^\[\]]*)\]:[ \t]*<?(?P<href>https?://[^\s<>/][^\s<>]*)>?"""
    r"""(?:[ \t]+["'(](?P<title>.*)["')])?\s*""",
    re.IGNORECASE,
)
FENCE = re.compile(r"(`{3,}(?!.*`)|~{3,})(.*)")

_MARKDOWN = {"markdown", "md", "mdx", "gfm", "rmd", "quarto"}
_PLAIN_TEXT = {"", "text", "txt", "plain", "plaintext", "prompt"}
_HERE_DOCUMENT = re.compile(r"""<<[-~]?(?: ?['"]|| (?=EO))([A-Z]\w+)\b(?!;)""")
_DELIMITER_ROW = re.compile(r"[-:| \t]{2,}")
_CELL_MARKUP = re.compile(r"(`+).*?(?<!`)\1(?!`)|\\.|[$|]")
_BAR = re.compile(r"\\.|\|")


def too_deep(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """markdown-it drops what is nested past its limit, so nesting stops before that."""
    return state.level >= DEEPEST_LEVEL and rules_block.paragraph(state, line, end, silent)


def display_maths(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Keeps a formula in one paragraph, though its lines may look like lists or underlines."""
    text = _text(state, line)
    delimiters = display_delimiters(text)
    if delimiters is None or state.is_code_block(line):
        return False
    opener, closer = delimiters
    text, after = text[len(opener) :], line + 1
    if silent:  # it ends the paragraph above, unless it belongs to a formula that began there
        return closer not in text and not has_open_formula(_lines(state, state.line, line))
    if closer in text and not text.rstrip().endswith(closer):
        return False
    while closer not in text and after < end and not state.isEmpty(after):
        if state.sCount[after] < state.blkIndent:
            break
        text = _text(state, after)
        after += 1
    _push_paragraph(state, "paragraph", line, after)
    return True


def definition(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Unlike the stock rule, it leaves a block, so that an unused address is still shown."""
    if state.level or state.is_code_block(line) or not DEFINITION.fullmatch(_text(state, line)):
        return False
    if not silent:
        _push_paragraph(state, "definition", line, line + 1)
    return True


def fence(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Fenced code that may hold fences as long as its own, as a README in a reply does.

    The token's `meta["open"]` gives, for each line of code, the lines above it whose fence or
    string is still open. A parser that starts at that line needs them.
    """
    opener = FENCE.match(_text(state, line))
    if opener is None or state.is_code_block(line):
        return False
    if silent:
        return True
    language = opener[2].strip().partition(" ")[0].lower()
    inner: list[int] = []  # the lines that opened a fence inside this one
    string: tuple[int, str] | None = None  # the line that opened one, and what will close it
    still_open: list[list[int]] = []
    last, closed = line + 1, False
    while last < end and (state.isEmpty(last) or state.sCount[last] >= state.blkIndent):
        still_open.append(([string[0]] if string else []) + inner)
        text = _text(state, last)
        found = FENCE.match(text)
        if found and found[1].startswith(opener[1]) and not state.is_code_block(last):
            if found[2].strip():
                if string or language in _MARKDOWN or language in _PLAIN_TEXT:
                    inner.append(last)
            elif inner:
                inner.pop()
            elif language in _MARKDOWN and _introduces_code(state, line, last, end):
                inner.append(last)
            else:
                closed = True
                break
        elif not inner:
            string = _string_after(text, last, string)
        last += 1
    state.line = last + closed
    token = state.push("fence", "code", 0)
    token.info, token.markup, token.map = opener[2], opener[1], [line, state.line]
    token.content = state.getLines(line + 1, last, state.sCount[line], True)
    token.meta["open"] = still_open
    return True


def _introduces_code(state: StateBlock, first: int, line: int, end: int) -> bool:
    """A bare fence opens if text follows it at once, and a gap, colon or subheading precedes it."""
    if line + 1 >= end or state.isEmpty(line + 1) or line == first + 1:
        return False
    above = _text(state, line - 1).rstrip()
    subheading = above.startswith("#") and state.isEmpty(line - 2)
    return subheading or not above or above.rstrip("*").endswith((":", "："))


def _string_after(text: str, line: int, string: tuple[int, str] | None) -> tuple[int, str] | None:
    """Follows triple quotes and here-documents, in which code holds Markdown."""
    if string:
        closer = string[1]
        closes = text.startswith(closer) if closer.isidentifier() else text.count(closer) % 2
        return None if closes else string
    for quotes in ('"""', "'''"):
        if text.count(quotes) % 2:
            return line, quotes
    document = _HERE_DOCUMENT.search(text)
    return (line, document[1]) if document else None


def table(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """The stock rule, shown a header that has only the bars that part its cells."""
    if line + 1 >= end or not _DELIMITER_ROW.fullmatch(rule := _text(state, line + 1)):
        return False
    header, source = _text(state, line), state.src
    bars = set(_parting_bars(header, len(rule.strip("| \t").split("|"))))
    masked = "".join("x" if c in "|\\" and n not in bars else c for n, c in enumerate(header))
    state.src = source[: state.eMarks[line] - len(header)] + masked + source[state.eMarks[line] :]
    found = rules_block.table(state, line, end, silent)
    state.src = source
    return found


def cell_ranges(row: str, columns: int) -> list[tuple[int, int]]:
    """Cells beyond the header's count stay in the last one; markdown-it would drop them."""
    cells = _between(row, _parting_bars(row, columns))
    if len(cells) > columns:
        cells[columns - 1 :] = [(cells[columns - 1][0], cells[-1][1])]
    return cells


def _parting_bars(row: str, columns: int) -> list[int]:
    """A bar in code or a formula parts nothing, unless the row needs it, as "| $$ | $$ |" does."""
    bars, position = [], 0
    while part := _CELL_MARKUP.search(row, position):
        formula = formula_at(row, part.start(), len(row)) if part[0][0] in "$\\" else None
        position = formula.end if formula else part.end()
        if part[0] == "|":
            bars.append(part.start())
    if len(_between(row, bars)) < columns:
        every = [part.start() for part in _BAR.finditer(row) if part[0] == "|"]
        if len(_between(row, every)) == columns:
            return every
    return bars


def _between(row: str, bars: list[int]) -> list[tuple[int, int]]:
    start, end = len(row) - len(row.lstrip()), len(row.rstrip())
    if bars and bars[0] == start:
        start, bars = start + 1, bars[1:]
    if bars and bars[-1] == end - 1:
        end, bars = end - 1, bars[:-1]
    return list(zip([start] + [bar + 1 for bar in bars], [*bars, end], strict=True))


def _text(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]


def _lines(state: StateBlock, first: int, end: int) -> str:
    return state.getLines(first, end, state.blkIndent, False).strip(" \t")


def _push_paragraph(state: StateBlock, kind: str, first: int, end: int) -> None:
    state.push(f"{kind}_open", "p", 1).map = [first, end]
    content = state.push("inline", "", 0)
    content.content, content.map = _lines(state, first, end), [first, end]
    state.push(f"{kind}_close", "p", -1)
    state.line = end
