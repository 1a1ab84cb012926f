"""Separates a model's reasoning from its answer, in a whole reply or as it streams.

Only a block at the very start of a reply is reasoning: a tag later on is part of the answer.
"""

from typing import NamedTuple

THINK_OPEN = "<think>"
THINK_CLOSE = "</think>"

_CLOSERS = {
    THINK_OPEN: THINK_CLOSE,
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}


class Split(NamedTuple):
    reasoning: str  # without the tags and the space around it
    answer: str
    thinking: bool  # the block is still open


class Spans(NamedTuple):
    """Where the parts of a `Split` lie in the text."""

    reasoning: slice
    answer_start: int  # the answer runs to the end
    thinking: bool


def split_reasoning(text: str, in_reasoning: bool = False, finished: bool = True) -> Split:
    """`in_reasoning`: the prompt opened the block. Unless `finished`, half a tag is held back.

    Both parts only ever grow as an unfinished text does.
    """
    spans = locate_reasoning(text, in_reasoning, finished)
    return Split(text[spans.reasoning], text[spans.answer_start :], spans.thinking)


def locate_reasoning(text: str, in_reasoning: bool = False, finished: bool = True) -> Spans:
    body = text.lstrip()
    opener = next((tag for tag in _CLOSERS if body.startswith(tag)), "")
    if not opener and not finished and any(tag.startswith(body) for tag in _CLOSERS):
        return Spans(slice(0, 0), len(text), in_reasoning)
    if not opener and not in_reasoning:
        return Spans(slice(0, 0), 0, False)
    closer = _CLOSERS.get(opener, THINK_CLOSE)
    body = body.removeprefix(opener).lstrip()
    reasoning, closed, answer = body.partition(closer)
    if not closed and not finished:
        reasoning = _without_start_of(closer, reasoning)
    start = len(text) - len(body)
    end = start + len(reasoning.rstrip())
    return Spans(slice(start, end), len(text) - len(answer.lstrip()), not closed)


class ReasoningStream:
    """Turns the chunks of a reply into chunks of reasoning and of answer."""

    def __init__(self, in_reasoning: bool = False) -> None:
        self._in_reasoning = in_reasoning
        self._text = ""
        self._sent = Split("", "", in_reasoning)

    def feed(self, chunk: str, last: bool = False) -> Split:
        """What is new in each part. The `last` call releases whatever was held back."""
        self._text += chunk
        before = self._sent
        now = self._sent = split_reasoning(self._text, self._in_reasoning, finished=last)
        return Split(
            now.reasoning[len(before.reasoning) :], now.answer[len(before.answer) :], now.thinking
        )


def _without_start_of(tag: str, text: str) -> str:
    for size in range(len(tag) - 1, 0, -1):
        if text.endswith(tag[:size]):
            return text[:-size]
    return text
