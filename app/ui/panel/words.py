"""Rounds put into words. Every number is the engine's own."""

import unicodedata
from functools import lru_cache

from app.engine.events import Option, Round

_VISIBLE = {" ": "·", "\n": "↵", "\t": "⇥", "\r": "␍"}
_LONGEST_RUN = 3  # of spaces; indentation beyond it is counted instead


@lru_cache(maxsize=4096)
def readable(label: str) -> str:
    """A token's text on one line, with nothing invisible left in it."""
    shown, at = [], 0
    while at < len(label):
        spaces = len(label) - at - len(label[at:].lstrip(" "))
        shown.append(f"·×{spaces}" if spaces > _LONGEST_RUN else _visible(label[at], at))
        at += spaces if spaces > _LONGEST_RUN else 1
    return "".join(shown) or "∅"


def _visible(char: str, at: int) -> str:
    if char in _VISIBLE:
        return _VISIBLE[char]
    category = unicodedata.category(char)
    if category[0] in "CZ" and category != "Cn":  # Cn may be an emoji newer than Python's tables
        return f"<U+{ord(char):04X}>"
    return "◌" + char if at == 0 and category[0] == "M" else char


def percent(probability: float) -> str:
    return "<1%" if 0 < probability < 0.005 else f"{probability:.0%}"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def story(round_: Round) -> str:
    """What happened in a round, for someone who has never heard of speculative decoding."""
    guessed, checked, kept = len(round_.nodes) - 1, round_.rows - 1, len(round_.path) - 1
    gained = f"{counted(len(round_.tokens), 'token')} from one pass.".replace(" ", "\u00a0", 1)
    if guessed < 1:
        return f"There was no guess to check, so the model wrote alone: {gained}"
    guesses = counted(guessed, "guess", "guesses")
    if checked == 0:
        return f"{guesses}, none worth checking. The model wrote alone: {gained}"
    ending = "added its own" if len(round_.tokens) > kept else "ended the reply"
    return f"{guesses}. The model checked {checked}, kept {kept or 'none'} and {ending}: {gained}"


def node_details(round_: Round, row: int) -> str:
    """`row` may be one past the last node: the target's own token."""
    if row == len(round_.nodes):
        depth = len(round_.path)
        return (
            f"The model’s own token · position {round_.position + depth} (P+{depth})\n"
            f"Its pick after row {round_.path[-1]}, and the next round’s anchor."
        )
    node = round_.nodes[row]
    place = f"Row {row} · position {round_.position + node.depth} ({column_name(node.depth)})"
    if row == 0:
        return f"{place} · anchor\nThe newest token of the reply. Every guess continues from it."
    return (
        f"{place} · from {' + '.join((node.source, *node.agreeing))}\n"
        f"Drafter’s q {percent(node.q)} · calibrated p {percent(node.p)} · "
        f"path {percent(node.path_p)} · sees {counted(node.depth + 1, 'row')}"
    )


def column_name(depth: int) -> str:
    return f"P+{depth}" if depth else "P"


def option_details(option: Option) -> str:
    cost = f"{option.cost_ms:.1f} ms, {'measured' if option.measured else 'estimated'}"
    return (
        f"{counted(option.rows, 'row')}: {option.expected:.2f} tokens expected for {cost}. "
        f"Score {option.score:.3g}."
    )
