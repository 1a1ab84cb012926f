"""Rewrites LaTeX that KaTeX accepts, and so models write, into what mathra draws the same way."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

_GREEK = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_SYNONYMS = """
    alef=aleph alefsym=aleph bold=mathbf bull=bullet clubs=clubsuit Dagger=ddagger darr=downarrow
    diamonds=diamondsuit empty=emptyset exist=exists frak=mathfrak harr=leftrightarrow
    hArr=Leftrightarrow Harr=Leftrightarrow hdashline=hline hearts=heartsuit image=Im infin=infty
    isin=in lang=langle larr=leftarrow lArr=Leftarrow Larr=Leftarrow lrarr=leftrightarrow
    lrArr=Leftrightarrow mathellipsis=ldots mathsfit=mathsf mathsterling=pounds overgroup=overparen
    plusmn=pm qed=square rang=rangle rarr=rightarrow rArr=Rightarrow Rarr=Rightarrow real=Re
    sdot=cdot spades=spadesuit sub=subset sube=subseteq supe=supseteq thetasym=vartheta
    uarr=uparrow underbar=underline varliminf=liminf varlimsup=limsup vline=vert weierp=wp
    xhookleftarrow=xleftarrow xrightleftarrows=xrightleftharpoons Bra=bra Ket=ket
"""
_OPERATORS = "arcctg ch Cov ctg cth diag plim sgn sh th Var"
_SETS = {"C": "C Complex cnums", "N": "N natnums", "Q": "Q", "R": "R Reals reals", "Z": "Z"}
# The commands that mathra lacks.
_COMMANDS = {
    **{old: f"\\{new} " for old, new in (pair.split("=") for pair in _SYNONYMS.split())},
    **{name: f"\\operatorname{{{name}}}" for name in _OPERATORS.split()},
    **{name: f"{{\\mathbb{{{key}}}}}" for key, names in _SETS.items() for name in names.split()},
    **{
        f"var{name}": unicodedata.lookup(f"MATHEMATICAL ITALIC CAPITAL {name.replace('mb', 'm')}")
        for name in _GREEK.split()
    },
    "lparen": "(",
    "rparen": ")",
    "lgroup": "(",
    "rgroup": ")",
    "cdotp": "{\\cdot}",
    "ldotp": ".",
    "vcentcolon": ":",
    "dblcolon": "\\mathrel{::}",
    "And": "\\;\\&\\;",
    "circledR": "\\text{®}",
    "textdollar": "\\$",
    "space": "\\ ",
    "nobreakspace": "~",
    "nobreak": "",
}
_COMMAND = re.compile(r"\\([A-Za-z]+|.)")
_DEFINED = re.compile(r"\\(?:def|(?:re)?newcommand|DeclareMathOperator\*?)\s*\{?\\([A-Za-z]+)")
_COMMENT = re.compile(r"(?m)(^|\\\\)[ \t]*%.*$")  # anywhere else, % is a percentage
_COLUMNS = re.compile(r"(?<=\\begin\{array\})\s*\{[lcr|: ]*\}")
_ROW_GAP = re.compile(r"\\\\\[\s*([0-9]*\.?[0-9]+)\s*(pt|em|ex|mm|cm)\s*\]")
_EMS = {"pt": 0.1, "em": 1, "ex": 0.43, "mm": 0.285, "cm": 2.85}
ROW_DEPTH_EMS = 0.36

# mathra sets \textbf and its kind upright and light, and has no bold digits. Unicode has them all.
_ALPHABETS = {
    "textbf": "BOLD",
    "textit": "ITALIC",
    "emph": "ITALIC",
    "texttt": "MONOSPACE",
    "textsf": "SANS-SERIF",
    "mathbf": "BOLD",
    "boldsymbol": "BOLD",
    "bm": "BOLD",
    "mathbb": "DOUBLE-STRUCK",
}
_GROUP = r"(?:\\.|[^{}\\]|\{(?:\\.|[^{}\\]|\{(?:\\.|[^{}\\])*\})*\})*"  # two levels of braces
_STYLED = re.compile(rf"\\({'|'.join(_ALPHABETS)})\s*\{{({_GROUP})\}}")
_LETTER_OR_MARKUP = re.compile(
    r"\\(?:(?:text)?color|hspace|begin|end)\{[^{}]*\}|\\\(.*?\\\)|\\[A-Za-z]+|\\.|\$[^$]*\$"
    r"|([A-Za-z0-9])"
)
_ITALIC_H = "\N{PLANCK CONSTANT}"  # Unicode leaves its place in the alphabet empty


def with_known_commands(tex: str) -> str:
    own = set(_DEFINED.findall(tex))
    tex = _COMMENT.sub(r"\1", tex)
    tex = _COMMAND.sub(lambda m: m[0] if m[1] in own else _COMMANDS.get(m[1], m[0]), tex)
    tex = _COLUMNS.sub(lambda columns: columns[0].replace(":", "|"), tex)
    return _ROW_GAP.sub(_strut, tex)


def with_styled_letters(tex: str, in_bold: Callable[[str], str]) -> str:
    """`in_bold` may rewrite each bold argument further."""

    def restyle(group: re.Match[str]) -> str:
        command, alphabet = group[1], _ALPHABETS[group[1]]
        is_text = command.startswith(("text", "emph"))

        def letter(match: re.Match[str]) -> str:
            styled = match[1] and (is_text or match[1].isdigit())
            return _in_alphabet(match[0], alphabet) if styled else match[0]

        argument = _LETTER_OR_MARKUP.sub(letter, with_styled_letters(group[2], in_bold))
        return f"\\{command}{{{in_bold(argument) if alphabet == 'BOLD' else argument}}}"

    return _STYLED.sub(restyle, tex)


def _strut(gap: re.Match[str]) -> str:
    r"""mathra ignores the length in \\[6pt], so an invisible rule deepens the row."""
    depth = ROW_DEPTH_EMS + float(gap[1]) * _EMS[gap[2]]
    return f"\\rule[-{depth:.2f}em]{{0em}}{{0em}}\\\\"


@cache
def _in_alphabet(character: str, alphabet: str) -> str:
    name = unicodedata.name(character).replace("LATIN ", "").replace("LETTER ", "")
    try:
        return unicodedata.lookup(f"MATHEMATICAL {alphabet} {name}")
    except KeyError:
        return _ITALIC_H if character == "h" else character
