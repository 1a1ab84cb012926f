"""markdown-it rules for what models write inside a line, where CommonMark would misread it."""

import re

from markdown_it import rules_inline
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_inline import StateInline

from app.ui.transcript.markdown.maths import formula_at

# Han, kana, Hangul and Bopomofo, with their full-width punctuation.
_CJK = re.compile(
    r"[\u1100-\u11ff\u2e80-\u9fff\uac00-\ud7ff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]"
)
_DELIMITER_RUN = re.compile(r"\*+|_+|~+")
# 2*3, 价格*（1+税率） and f(**options)
_OPERATOR = re.compile(
    r"(?<=[A-Za-z0-9)])\*(?=[A-Za-z0-9(])|(?<=[\w)）])\*(?=[(（])|(?<=\w\()\*\*(?=[a-z_]+\))"
)
_POWER = re.compile(r"(?<=[A-Za-z0-9)])\*\*(?=-?[0-9]|\(|[A-Za-z](?![A-Za-z]))")
_BOLD_CLOSER = re.compile(r"(?<=[^\s(])\*\*(?![A-Za-z0-9(]|-[0-9])")
_DOUBLE_STAR = re.compile(r"\*\*")
_ENDS_A_PHRASE = ':.!?)]"”’%`$'

# __important__ is bold, so the names of programming that are plain words are listed.
_SPECIAL_NAMES = """
    abs add aenter aexit aiter all and anext annotations array author await bases bool builtins
    bytes call cause class closure code complex contains context copy debug deepcopy defaults del
    delattr delete delitem dict dir divmod doc enter eq exit file float floordiv format func future
    ge get getattr getattribute getitem getstate global globals gt hash iadd import imul index init
    int invert isub iter le len loader lt main matmul metaclass missing mocks mod module mro mul
    name ne neg new next or package path pos pow prepare proto pycache qualname radd reduce repr
    reversed rmul round rsub self set setattr setitem setstate sizeof slots snapshots spec str sub
    subclasses tablename tests traceback truediv version weakref wrapped xor
    DATE DEV DIR FILE FUNCTION LINE TIME
"""
_SPECIAL_NAME = re.compile(
    rf"__(?:{'|'.join(_SPECIAL_NAMES.split())}|[A-Za-z]+(?:_[A-Za-z]+)+)__"
    r"|__[A-Za-z]+__(?=\(|\.[a-z]|[/\\])|(?<=[A-Za-z][./\\])__[A-Za-z]+__"
)

_PATH_PART = r"[^\s`|\u3000-\u303f\uff00-\uff20]*"
# A word with a drive, a server, a variable, dots or a backslash before a letter in it is a path
# (or a pattern). It goes on over a space into a folder such as "Program Files (x86)\".
_PATH = re.compile(
    r"(?:(?<![A-Za-z])[A-Za-z]:|%\w+%|(?<![\w.\\])(?:\.\.?|~))\\(?!\\)"
    r"|(?<![\w\\:])\\\\(?=[\w.?])|(?<!\\)\\(?=\.?[^\W_])"
)
_PATH_TAIL = re.compile(rf"{_PATH_PART}(?:(?: [A-Z(][\w()]*){{1,3}}\\{_PATH_PART})*")
_AFTER_BACKSLASH = re.compile(r"\\(?:\\|_+|\*(?!\*)|\$)?")
_LINE_BREAK = re.compile(r"</?br ?/?> *", re.IGNORECASE)
_CITATION = re.compile(r"\[([0-9]+)\](?!\()")
_IN_ADDRESS = re.compile(r"https?://\S*$")


def maths(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    formula = formula_at(state.src, state.pos, state.posMax)
    if formula is None:
        return False
    if not silent:
        token = state.push("display_maths" if formula.display else "maths", "", 0)
        token.content, token.markup = formula.tex, state.src[state.pos : formula.end]
    state.pos = formula.end
    return True


def backslash(state: StateInline, silent: bool) -> bool:
    """In a path and at the end of a line, a backslash is text and escapes nothing."""
    source, at = state.src, state.pos
    if source[at] != "\\" or source.startswith("\\|", at):
        return False
    if "paths" not in state.env:
        state.env["paths"] = _path_positions(source)
    if at not in state.env["paths"] and not source.startswith("\n", at + 1):
        return False
    match = _AFTER_BACKSLASH.match(source, at, state.posMax)
    return match is not None and _keep(state, match[0], silent)


def _path_positions(text: str) -> set[int]:
    positions: set[int] = set()
    end = 0
    while sign := _PATH.search(text, end):
        start = sign.start()
        while start > end and not text[start - 1].isspace() and not _CJK.match(text, start - 1):
            start -= 1
        tail = _PATH_TAIL.match(text, sign.end())
        end = tail.end() if tail else sign.end()
        positions.update(range(start, end))
    return positions


def delimiters(state: StateInline, silent: bool) -> bool:
    """Emphasis and strikethrough: the stock rules, changing which delimiters open and close.

    CommonMark lets no delimiter open or close between punctuation and a letter, which fails in
    languages written without spaces: https://github.com/commonmark/commonmark-spec/issues/650
    """
    source, at = state.src, state.pos
    run = _DELIMITER_RUN.match(source, at, state.posMax)
    if run is None:
        return False
    if literal := _OPERATOR.match(source, at) or _SPECIAL_NAME.match(source, at, state.posMax):
        return _keep(state, literal[0], silent)
    before, after = source[at - 1 : at], source[run.end() : run.end() + 1]
    squeezed = bool(before.strip() and after.strip())
    opens = closes = False
    if squeezed and _CJK.search(before + after):
        opens = run[0][0] != "_"  # underscores between letters are blanks to fill in
        closes = opens or run[0] == "__"
    elif squeezed and run[0] == "**":
        bold = _is_bold(state)
        # x**2 is a power if the bold around it closes later, or if nothing would close it.
        if _POWER.match(source, at) and bold == _bold_closes_later(state, past_powers=bold):
            return _keep(state, "**", silent)
        opens = not bold and before.isalnum() and _bold_closes_later(state, past_powers=False)
        closes = bold and before in _ENDS_A_PHRASE
    known = len(state.delimiters)
    stock = rules_inline.strikethrough if run[0][0] == "~" else rules_inline.emphasis
    if not stock.tokenize(state, silent):
        return False
    for delimiter in state.delimiters[known:]:
        delimiter.open |= opens
        delimiter.close |= closes
    return True


def _is_bold(state: StateInline) -> bool:
    """Whether the last run of two or more stars opened bold text."""
    bold = False
    previous = -2
    for delimiter in state.delimiters:
        if delimiter.marker == ord("*") and delimiter.length > 1:
            if delimiter.token != previous + 1:  # the first star of its run
                bold = not delimiter.close if bold else delimiter.open
            previous = delimiter.token
    return bold


def _bold_closes_later(state: StateInline, past_powers: bool) -> bool:
    for stars in _DOUBLE_STAR.finditer(state.src, state.pos + 2, state.posMax):
        if not (past_powers and _POWER.match(state.src, stars.start())):
            return bool(_BOLD_CLOSER.match(state.src, stars.start()))
    return False


def link(state: StateInline, silent: bool) -> bool:
    """The stock rule, noting where the link ends. With no label it would show nothing."""
    if state.src.startswith("[]", state.pos) or not rules_inline.link(state, silent):
        return False
    if not silent:
        state.tokens[-1].meta["end"] = state.pos
    return True


def citation(state: StateInline, silent: bool) -> bool:
    """A number that has an address keeps its brackets, so [1][2] is two links and not "1"."""
    match = _CITATION.match(state.src, state.pos, state.posMax)
    if match is None or silent or state.linkLevel:
        return False
    reference = state.env["references"].get(normalizeReference(match[1]))
    if reference is None:
        return False
    token = state.push("citation", "", 0)
    token.content, token.attrs = match[0], dict(reference)
    state.pos = match.end()
    return True


def entity(state: StateInline, silent: bool) -> bool:
    """The stock rule, except in a bare address, which must stay in one piece."""
    if state.src[state.pos] != "&" or _IN_ADDRESS.search(state.pending):
        return False
    return rules_inline.entity(state, silent)


def line_break(state: StateInline, silent: bool) -> bool:
    """<br> is the only way to break a line in a table's cell. Elsewhere it stays text."""
    match = _LINE_BREAK.match(state.src, state.pos, state.posMax) if state.env["cell"] else None
    if match is None:
        return False
    if not silent:
        token = state.push("line_break", "", 0)
        token.content, token.markup = "\n", match[0]
    state.pos = match.end()
    return True


def _keep(state: StateInline, text: str, silent: bool) -> bool:
    if not silent:
        state.pending += text
    state.pos += len(text)
    return True
