"""Tokens, sources and rounds in plain words. Every number is the engine's own."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from app import wording
from app.engine.events import Option, Round
from app.i18n import _, ngettext
from app.ui.panel.player import Step
from app.ui.panel.tree_layout import own_row

_VISIBLE = {" ": "·", "\n": "↵", "\t": "⇥", "\r": "␍"}
_LONGEST_RUN = 3  # of spaces; indentation beyond it is counted instead
_BLOCK_DRAFTERS = {
    "dflash": "DFlash",
    "dflash2": "DFlash2",
    "dspark": "DSpark",
    "lilicorr": "LiLiCorr",
}


class SourceWords(NamedTuple):
    name: str
    short_name: str  # under a plot
    at_work: str  # a sentence for the step in which it guesses


def source(code: str) -> SourceWords:
    kind = _BLOCK_DRAFTERS.get(code, code)
    drafter = _("{kind} drafter").format(kind=kind), kind, _("A drafter guesses what comes next.")
    known = {
        "lookup": (
            _("Text in this chat"),
            _("this chat"),
            _("Text in this chat suggests what comes next."),
        ),
        "recycling": (
            _("Recent predictions"),
            _("recent"),
            _("Recent predictions suggest what comes next."),
        ),
        "memory": (
            _("Earlier replies"),
            _("earlier"),
            _("Earlier replies suggest what comes next."),
        ),
        "draft": (
            _("A small model"),
            _("drafter"),
            _("A small, fast model guesses what comes next."),
        ),
        "grammar": (
            _("The required format"),
            _("format"),
            _("The required format says what comes next."),
        ),
    }
    return SourceWords(*known.get(code, drafter))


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


def as_word(label: str) -> str:
    """Readable, but without the space that starts most words."""
    return readable(re.sub(r"^ (?=\S)", "", label))


def one_line(text: str) -> str:
    return re.sub(r"\s+", " ", re.sub(r"\s*\n\s*", " ↵ ", text))


def percent(probability: float) -> str:
    return "<1%" if 0 < probability < 0.005 else f"{probability:.0%}"


def milliseconds(ms: float) -> str:
    return _("{ms} ms").format(ms=f"{ms:.1f}" if ms < 9.95 else f"{ms:,.0f}")


def tokens(count: int) -> str:
    return ngettext("{count:,} token", "{count:,} tokens", count).format(count=count)


def guesses(count: int) -> str:
    return ngettext("{count:,} guess", "{count:,} guesses", count).format(count=count)


def passes(count: int) -> str:
    return ngettext("{count:,} pass", "{count:,} passes", count).format(count=count)


def step_name(step: Step) -> str:
    return (_("Guess"), _("Check"), _("Keep"))[step]


def step_result(round_: Round, step: Step) -> str:
    if step is Step.KEEP:
        return tokens(round_.written)
    if step is Step.CHECK:
        checked = round_.rows - 1
        return _("{count} at once").format(count=checked) if checked else _("none")
    if not round_.nodes:
        return _("not stored")
    return guesses(len(round_.nodes) - 1) if len(round_.nodes) > 1 else _("none")


def step_story(round_: Round, step: Step) -> str:
    """One short line. It seldom changes between rounds, so it need be read only once."""
    if round_.reason == "off":
        return _("KFlash is off: a whole pass for each token.")
    if round_.reason == "unsupported":
        return _("This model needs a whole pass for each token.")
    if not round_.nodes:
        return _("A long reply stores only its latest trees.")
    if step is Step.GUESS and len(round_.nodes) > 1:
        return source(round_.nodes[1].source).at_work
    if step is Step.KEEP and round_.rows <= own_row(round_) < len(round_.nodes):
        return _("Its own token was among the unchecked guesses.")
    if round_.rows == 1:
        if round_.reason in ("trial", "under_way", "pays"):
            return _("No guess is checked in this pass.")
        return _("Not checking: {why}.").format(why=wording.why_plain(round_.reason))
    if step is Step.CHECK:
        return _("The model checks the likeliest in one pass.")
    if len(round_.path) == 1:
        return _("None was right, so it writes its own token.")
    return _("It keeps the right ones, and adds its own token.")


def round_story(round_: Round) -> str:
    """The whole round, for a screen reader."""
    return _("Guessed: {guessed}. Checked: {checked}. Kept: {kept}, “{text}”. {story}").format(
        guessed=step_result(round_, Step.GUESS),
        checked=step_result(round_, Step.CHECK),
        kept=step_result(round_, Step.KEEP),
        text=one_line(round_.text).strip(),
        story=step_story(round_, Step.KEEP),
    )


def choice(round_: Round) -> str:
    """Why the round checked as many guesses as it did."""
    chosen = next((option for option in round_.options if option.rows == round_.rows), None)
    if chosen is None:
        return ""
    if round_.shares:
        text = _("Shared by {replies} replies: {own} of {all} checks are for this one.")
    elif round_.reason == "fixed":
        text = _("Fixed: check {own}, for about {expected:.1f} tokens in {time}.")
    elif round_.reason == "trial" and round_.rows == 1:
        text = _("Trial: check none, to time a pass without KFlash.")
    elif round_.reason == "trial":
        text = _("Trial: check {own}, for about {expected:.1f} tokens in {time}.")
    elif round_.reason == "under_way":
        text = _("This pass had begun before the guesses came.")
    else:
        text = _("Best: check {own}, for about {expected:.1f} tokens in {time}.")
    return text.format(
        own=round_.rows - 1,
        expected=chosen.expected,
        time=milliseconds(chosen.cost_ms),
        replies=len(round_.shares),
        all=sum(share.rows - 1 for share in round_.shares),
    )


def option_details(option: Option) -> str:
    cost = _("cost({rows}): {time}, measured")
    if not option.measured:
        cost = _("cost({rows}): {time}, estimated")
    lines = (
        _("Checking {guesses} (n = {rows} rows)"),
        _("Tokens expected, E({rows}): {expected:.2f}"),
        cost,
        _("Score: {score:.3g}"),
    )
    return "\n".join(lines).format(
        guesses=guesses(option.rows - 1), time=milliseconds(option.cost_ms), **option._asdict()
    )
