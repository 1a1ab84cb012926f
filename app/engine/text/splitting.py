"""Splits what a model writes into reasoning, text and tool calls, as it streams. Loses nothing.

mlx-lm's TextStateMachine does not serve here: it drops the tags, which exports must keep; it takes
a tag inside a code block for a real one; and the store would have to import MLX to use it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from app.messages import Part, Reasoning, Text, ToolCall, as_written, extended


class Tags(NamedTuple):
    """How one family marks its reasoning. Only a reply's very start can open it."""

    opener: str
    closer: str
    sign: str  # a model uses these tags if its template or its vocabulary has this


THINK = Tags("<think>", "</think>", "<think>")
# These two write a series of messages, each with a header that ends in <|message|>.
HARMONY = Tags(
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|channel|>",
)
MUSE = Tags(" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>", "to=self")
FAMILIES = (
    HARMONY,
    MUSE,
    Tags("[THINK]", "[/THINK]", "[THINK]"),  # Mistral
    Tags("<|channel>thought", "<channel|>", "<|channel>"),  # Gemma 4
    Tags("<longcat_think>", "</longcat_think>", "<longcat_think>"),
    Tags("<|think:start|>", "<|think:end|>", "<|think:start|>"),
    Tags("<seed:think>", "</seed:think>", "<seed:think>"),
    THINK,
)

_HEADER_END = "<|message|>"
_HEADER_STARTS = ("<|channel|>", "to=self<|message|>", "to=user<|message|>", "to=functions.")
_MESSAGE_ENDS = ("<|end|>", "<|eom|>", "<|start|>")
_RECIPIENT = re.compile(r"\bto=([^\s<]+)")
_LONGEST_HEADER = 300
_FENCE = "\n```"

State = Literal["start", "header", "reasoning", "text", "tool"]


class CallParser(NamedTuple):
    """Finds and reads tool calls. A family with headers names the tool there, and needs no tags."""

    start: str
    end: str  # empty if a call runs to the end of its message
    # Takes what follows `start`, with `end` if it came, and the header's recipient. Gives nothing
    # if that is no valid call.
    parse: Callable[[str, str], Sequence[ToolCall]]
    bare: tuple[str, ...] = ()  # a reply that begins with one of these is a call, with no tags


class Splitter:
    """Any chunking of a text gives deltas that add up to the same parts."""

    def __init__(
        self,
        families: Sequence[Tags] = FAMILIES,
        opened: Tags | None = None,
        tools: CallParser | None = None,
    ) -> None:
        """`opened`: the prompt has already opened the reasoning, with these tags."""
        self._families, self._opened, self._tools = families, opened, tools
        self._state: State = "start"
        self._closer = ""
        self._has_headers = self._in_fence = False
        self._held = ""  # not yet given out: it may be the start of a tag
        self._lead = ""
        self._skips_space = False
        self._recipient = ""
        self._deltas: list[Part] = []
        self._given_before = 0

    @property
    def is_reasoning(self) -> bool:
        """Whether what comes next is not yet the answer."""
        return self._state in ("reasoning", "header") or (
            self._state == "start" and bool(self._opened)
        )

    @property
    def is_in_header(self) -> bool:
        return self._state == "header"

    def resume(self, written: str) -> None:
        """Takes up a reply that is being continued. No character of it is given out again."""
        self.feed(written)
        self._given_before = len(self._lead + self._held)

    def feed(self, chunk: str, last: bool = False) -> tuple[Part, ...]:
        """The new deltas. The `last` call releases whatever was held back."""
        self._held += chunk
        while self._step(last):
            pass
        if last and (self._lead or self._held):
            kind = Reasoning if self._state == "reasoning" else Text
            self._give(kind(self._take(len(self._held))))
        deltas, self._deltas = self._deltas, []
        return extended((), deltas)

    def _step(self, last: bool) -> bool:
        """Consumes what it can. True if the state changed, so that there may be more to do."""
        if self._skips_space:
            self._lead += self._take(len(self._held) - len(self._held.lstrip()))
            self._skips_space = not self._held
        if self._state == "start":
            return self._begin(last)
        if self._state == "header":
            return self._read_header(last)
        if self._state == "tool":
            return self._read_call(last)
        return self._read_prose(last)

    def _begin(self, last: bool) -> bool:
        body = self._held.lstrip()
        headers: tuple[str, ...] = _HEADER_STARTS if {HARMONY, MUSE} & set(self._families) else ()
        if MUSE in self._families and self._tools:
            headers += ("to=",)
        if body.startswith(headers):
            self._state, self._has_headers = "header", True
            return True
        bare = self._tools.bare if self._tools else ()
        if body.startswith(bare):
            self._state = "tool"
            return True
        tags = next((each for each in self._families if body.startswith(each.opener)), None)
        starts = (*headers, *bare, *(each.opener for each in self._families))
        if not tags and not last and any(start.startswith(body) for start in starts):
            return False
        if tags:
            self._lead += self._take(len(self._held) - len(body) + len(tags.opener))
        tags = tags or self._opened
        self._closer = tags.closer if tags else ""
        self._enter("reasoning" if tags else "text", skips_space=bool(tags))
        self._in_fence = not tags and body.startswith(_FENCE[1:])
        if not (tags or last) and _FENCE[1:].startswith(body) and not self._in_fence:
            self._state = "start"  # it may yet open with a code block
            return False
        return True

    def _read_header(self, last: bool) -> bool:
        header, found, _ = self._held[:_LONGEST_HEADER].partition(_HEADER_END)
        if not found:
            if last and len(self._held) < _LONGEST_HEADER:  # cut off inside the header
                self._lead += self._take(len(self._held))
            elif len(self._held) >= _LONGEST_HEADER:
                self._has_headers = False
                self._enter("text", skips_space=False)
                return True
            return False
        self._lead += self._take(len(header + found))
        self._recipient = named[1] if (named := _RECIPIENT.search(header)) else "user"
        if self._recipient not in ("self", "user") and self._tools:
            self._enter("tool", skips_space=False)
        else:
            is_thought = self._recipient == "self" or "<|channel|>analysis" in header
            self._enter("reasoning" if is_thought else "text")
        return True

    def _read_prose(self, last: bool) -> bool:
        kind = Reasoning if self._state == "reasoning" else Text
        marks = self._marks()
        at, mark = _first_of(marks, self._held, last)
        end = at + len(mark) if mark and not marks[mark] else at
        if kind is Reasoning:  # the space before its closing tag belongs to the next part's lead
            end = len(self._held[:end].rstrip()) if mark or not last else end
        if end:
            self._give(kind(self._take(end)))
        if not mark:
            return False
        if not (state := marks[mark]):
            self._in_fence ^= mark == _FENCE
            return True
        if kind is Reasoning and self._lead:  # it was empty
            self._give(Reasoning(""))
        self._lead += self._take(at - end + (0 if state == "header" else len(mark)))
        self._recipient = ""
        self._enter(state, skips_space=state == "text")
        return True

    def _marks(self) -> dict[str, State | None]:
        """What to look for, and the state that each leads to. None: it stays as text."""
        if self._has_headers:
            return dict.fromkeys(_MESSAGE_ENDS, "header")
        if self._state == "reasoning":
            # A tag in code is only quoted, unless a blank line shows that the code has ended.
            closer = self._closer + "\n\n" * self._in_fence
            return {_FENCE: None, f"`{self._closer}`": None, closer: "text"}
        if not (self._tools and self._tools.start):
            return {}
        start = self._tools.start
        return (
            {_FENCE: None} if self._in_fence else {_FENCE: None, f"`{start}": None, start: "tool"}
        )

    def _read_call(self, last: bool) -> bool:
        assert self._tools
        ends = _MESSAGE_ENDS if self._has_headers else tuple(filter(None, [self._tools.end]))
        at, mark = _first_of(dict.fromkeys(ends), self._held, last)
        if not (mark or last):
            return False
        written = self._take(at if self._has_headers else at + len(mark))
        if calls := self._tools.parse(written, self._recipient):
            self._lead += written
            for call in calls:
                self._give(call)
        elif self._has_headers:
            self._give(Text(written))
        else:  # shown as it was written
            self._lead = self._lead.removesuffix(self._tools.start)
            self._give(Text(self._tools.start + written))
        self._enter("header" if self._has_headers else "text", skips_space=bool(calls))
        return bool(mark)

    def _enter(self, state: State, skips_space: bool = True) -> None:
        self._state, self._skips_space, self._in_fence = state, skips_space, False

    def _take(self, count: int) -> str:
        taken, self._held = self._held[:count], self._held[count:]
        return taken

    def _give(self, part: Text | Reasoning | ToolCall) -> None:
        lead, self._lead = self._lead, ""
        skipped, self._given_before = self._given_before, 0
        if isinstance(part, ToolCall):
            self._deltas.append(replace(part, lead=lead[skipped:]))
            return
        self._given_before = max(0, skipped - len(lead) - len(part.text))
        part = type(part)(part.text[max(0, skipped - len(lead)) :], lead[skipped:])
        if as_written(part):
            self._deltas.append(part)


def split(text: str, in_reasoning: bool = False) -> tuple[Part, ...]:
    """A whole reply of any model. `in_reasoning`: its prompt had opened <think>."""
    return Splitter(opened=THINK if in_reasoning else None).feed(text, last=True)


def _first_of(marks: "dict[str, State | None]", text: str, last: bool) -> tuple[int, str]:
    """The first mark and its place. Else no mark, and the place from which one may yet begin."""
    at, mark = min(((text.find(m), m) for m in marks if m in text), default=(len(text), ""))
    if not last:
        for start in range(
            max(0, len(text) - max(map(len, marks), default=0)), min(at + 1, len(text))
        ):
            rest = text[start:]
            if any(each != rest and each.startswith(rest) for each in marks):
                return start, ""
    return at, mark
