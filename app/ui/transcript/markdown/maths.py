"""Finds formulas in Markdown.

The delimiters are our own, not a markdown-it plugin's, because models mix several kinds in one
reply, beside prices and shell variables that must stay text:

    $x$   $ x $   $$x$$   \\(x\\)   \\[x\\]   \\begin{align}x\\end{align}   \\boxed{x}
"""

import re
from typing import NamedTuple

LONGEST_FORMULA = 3000  # characters; it bounds the search for a closer, and the time to typeset

_ENVIRONMENT = (
    r"(?:align(?:ed)?(?:at)?|flalign|equation|eqnarray|gather(?:ed)?|multline|split"
    r"|displaymath|[dr]?cases|array|[pbBvV]?matrix)\*?"
)
# A dollar inside a formula is escaped, or is in \text{...}.
_COMMAND = r"(?>\\(?:text[a-z]*|mbox)\{(?:[^{}`\n]|\{[^{}`\n]*\})*\}|\\.)"
_FORMULA = re.compile(
    rf"""
    \$\$ (?P<display>(?:{_COMMAND}|\\\n|[^`$\\])+?) \$\$
    | \\\[ (?P<bracketed>(?:\\[^`]|[^`\\])+?) \\\]
    | \\\( (?P<parenthesised>(?:\\[^`]|[^`\\])+?) \\\)
    | (?P<environment>\\begin\{{(?P<name>{_ENVIRONMENT})\}} [^`]+? \\end\{{(?P=name)\}})
    # Unlike prices and shell variables, the dollars hug the formula and touch no word outside it.
    | (?<![A-Za-z0-9$]) \$ (?![\s,;:)] | [0-9][0-9.,]*[ ][a-z]{{2,}}[ ])
      (?P<hugged>(?:{_COMMAND}|[^`$\n\\])+?) (?<![\s(/]) \$ (?![A-Za-z0-9$({{])
    # Some models pad with spaces. Then it must be one letter, or look like TeX.
    | (?<![A-Za-z0-9$]) (?<![0-9][ ]) \$[ ]
      (?P<padded>[A-Za-z] | (?=[^$\n]{{0,200}}[\\=^_]) (?:{_COMMAND}|[^`$\n\\])+?)
      [ ]\$ (?![ ]?[0-9])
    """,
    re.VERBOSE,
)
# Chinese and Japanese have no spaces to tell "$5或者$" from a formula.
_PRICE_IN_CJK = re.compile(r"[^\\=^_]*[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef][^\\=^_]*")
_DISPLAY_OPENER = re.compile(rf"\$\$|\\\[|\\begin\{{({_ENVIRONMENT})\}}")
_ANY_OPENER = re.compile(rf"(?<!\\)(?:{_DISPLAY_OPENER.pattern}|\\\(|\\boxed\{{)")
_CLOSERS = {"$$": "$$", "\\[": "\\]", "\\(": "\\)", "\\b": "}"}  # by how the opener begins
_BRACE = re.compile(r"\\.|[{}`]")


class Formula(NamedTuple):
    tex: str
    display: bool  # set on a line of its own
    end: int


def formula_at(text: str, start: int, end: int) -> Formula | None:
    end = min(end, start + LONGEST_FORMULA)
    if text.find(_CLOSERS.get(text[start : start + 2], "$"), start + 1, end) < 0:
        return None  # much faster than the search below, when a model repeats an opener
    if text.startswith("\\boxed{", start):
        closed = _group_end(text, start, end)
        return Formula(text[start:closed], False, closed) if closed else None
    match = _FORMULA.match(text, start, end)
    if match is None or match.lastgroup is None:
        return None
    kind, tex = match.lastgroup, match[match.lastgroup].strip()
    if kind == "hugged" and _PRICE_IN_CJK.fullmatch(tex):
        return None
    return Formula(tex, kind in ("display", "bracketed", "environment"), match.end())


def display_delimiters(line: str) -> tuple[str, str] | None:
    """The opener and the closer, if the line begins a display formula."""
    match = _DISPLAY_OPENER.match(line)
    if match is None:
        return None
    return match[0], f"\\end{{{match[1]}}}" if match[1] else _CLOSERS[match[0]]


def has_open_formula(text: str) -> bool:
    """Whether more text may yet close a formula. Single dollars are not counted."""
    position = 0
    while opener := _ANY_OPENER.search(text, position):
        formula = formula_at(text, opener.start(), len(text))
        if formula is None:
            return True
        position = formula.end
    return False


def _group_end(text: str, start: int, end: int) -> int | None:
    depth = 0
    for brace in _BRACE.finditer(text, start, end):
        if brace[0] == "`":
            break
        depth += (brace[0] == "{") - (brace[0] == "}")
        if brace[0] == "}" and depth == 0:
            return brace.end()
    return None
