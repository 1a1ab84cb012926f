"""markdown-it, set up for chat: maths, no HTML or images, and nothing dropped unseen."""

import re
from functools import cache

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

# markdown-it discards what is nested deeper than its limit, so we stop nesting before that.
DEEPEST_LEVEL = 20
NESTING_LIMIT = 30
LONGEST_FORMULA = 2000

_BODY = rf"{{1,{LONGEST_FORMULA}}}?"
_MATHS = re.compile(
    rf"""
    \$\$ (?P<display>[^`$]{_BODY}) \$\$
    | \\\[ (?P<bracketed>[^`]{_BODY}) \\\]
    | \\\( (?P<parenthesised>[^`]{_BODY}) \\\)
    # Prices and shell variables: the dollars hug the formula and touch no word outside it.
    | (?<![A-Za-z0-9$]) \$ (?![\s,;:)] | [0-9][0-9.,]*[ ][a-z]{{2,}}[ ])
      (?P<hugged>(?:\\.|[^`$\n\\]){_BODY}) (?<![\s(/]) \$ (?![A-Za-z0-9$({{])
    # Some models pad with spaces. Then it must be one letter, or look like TeX.
    | (?<![A-Za-z0-9$]) (?<![0-9][ ]) \$[ ]
      (?P<padded>[A-Za-z] | (?=[^$\n]{{0,200}}[\\=^_]) [^`$\n]{_BODY}) [ ]\$ (?![ ]?[0-9])
    """,
    re.VERBOSE,
)
_DISPLAY_CLOSERS = {"$$": "$$", "\\[": "\\]"}
# 2*3*4, x**2 and __init__ are not emphasis, and a backslash that ends a line is a backslash.
_LITERAL_DELIMITERS = re.compile(
    r"(?<=[A-Za-z0-9)])\*(?=[A-Za-z0-9(])|(?<=[A-Za-z0-9)])\*\*(?=[0-9(])|__[a-z_]{1,40}__|\\(?=\n)"
)
_WEB_ADDRESS = re.compile(r"https?://[^\s/]", re.IGNORECASE)


def is_web_address(address: str) -> bool:
    return bool(_WEB_ADDRESS.match(address))


class _ChatMarkdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Any other link stays the text that it was written as."""
        return is_web_address(url)


@cache
def reply_grammar() -> MarkdownIt:
    grammar = _ChatMarkdown("js-default", {"maxNesting": NESTING_LIMIT})
    grammar.disable(["reference", "image", "entity", "newline", "html_block", "html_inline"])
    grammar.block.ruler.before("table", "too_deep", _too_deep)
    grammar.block.ruler.after("too_deep", "display_maths", _display_maths)
    grammar.inline.ruler.before("escape", "maths", _maths)
    grammar.inline.ruler.before("escape", "literal_delimiters", _literal_delimiters)
    grammar.inline.ruler.at("link", _link)
    return grammar


@cache
def prompt_grammar() -> MarkdownIt:
    """What users type is shown as typed, apart from fenced code."""
    return MarkdownIt("zero").enable("fence")


def _too_deep(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    return state.level >= DEEPEST_LEVEL and rules_block.paragraph(state, line, end, silent)


def _display_maths(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Keeps a formula in one paragraph, though its lines may look like lists or underlines."""
    text = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]
    closer = _DISPLAY_CLOSERS.get(text[:2])
    if closer is None or state.is_code_block(line):
        return False
    text, after = text[2:], line + 1
    while closer not in text and after < end and not state.isEmpty(after):
        if state.sCount[after] < state.blkIndent:
            break
        text = state.src[state.bMarks[after] : state.eMarks[after]]
        after += 1
    if closer in text and not text.rstrip().endswith(closer) and after == line + 1:
        return False
    state.push("paragraph_open", "p", 1).map = [line, after]
    content = state.push("inline", "", 0)
    content.content = state.getLines(line, after, state.blkIndent, False).strip(" \t")
    content.map = [line, after]
    state.push("paragraph_close", "p", -1)
    state.line = after
    return True


def _maths(state: StateInline, silent: bool) -> bool:
    match = _MATHS.match(state.src, state.pos, state.posMax)
    if match is None or match.lastgroup is None:
        return False
    if not silent:
        display = match.lastgroup in ("display", "bracketed")
        token = state.push("display_maths" if display else "maths", "", 0)
        token.content, token.markup = match[match.lastgroup].strip(), match[0]
    state.pos = match.end()
    return True


def _literal_delimiters(state: StateInline, silent: bool) -> bool:
    match = _LITERAL_DELIMITERS.match(state.src, state.pos, state.posMax)
    if match is None:
        return False
    if not silent:
        state.pending += match[0]
    state.pos = match.end()
    return True


def _link(state: StateInline, silent: bool) -> bool:
    """The stock rule, noting where the link ends. With no label it would show nothing."""
    if state.src.startswith("[]", state.pos) or not rules_inline.link(state, silent):
        return False
    if not silent:
        state.tokens[-1].meta["end"] = state.pos
    return True
