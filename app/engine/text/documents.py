"""A chat's documents, fitted to a budget of tokens: each whole, or as passages.

A whole document stays in its message, or moves to the oldest question that the prompt keeps.
Passages are chosen for the latest question and go just before it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from app.engine.events import Excerpt
from app.engine.text.passages import CountTokens, best_passages, labelled
from app.messages import File, Message, Part, Text

_MOST_PASSAGE_TOKENS = 16_384  # they are read again for every question
_WHOLE_SHARE = 0.75  # of the room; old messages give way to documents up to this size
_LABEL_TOKENS = 12  # "[Page 1234]" and the blank lines around it


class Documents:
    def __init__(
        self,
        messages: Sequence[Message],
        size_of: Callable[[File], int],
        count: CountTokens,
        limit: int,
    ) -> None:
        self._messages, self._size_of, self._count = messages, size_of, count
        self._passage_tokens = min(limit // 2, _MOST_PASSAGE_TOKENS)
        self._attached = [each for message in messages for each in message.attachments]
        files = (each for each in self._attached if isinstance(each, File))
        self.sizes = {file: size_of(file) for file in files}  # a file attached twice counts once

    def claim(self, room: int) -> int:
        """How much of `room` they take before any old message may stay."""
        whole = sum(self.sizes.values())
        return whole if whole <= room * _WHOLE_SHARE else self._passage_tokens

    def named(self) -> list[Message]:
        """The messages, with only its name in place of each document."""
        return [
            Message(each.role, tuple(map(_named, each.parts))) if each.each(File) else each
            for each in self._messages
        ]

    def fitted(self, first_kept: int, budget: int) -> tuple[list[Message], tuple[Excerpt, ...]]:
        """The messages, of which those from `first_kept` on now hold every document."""
        asked = [at for at, each in enumerate(self._messages) if each.role == "user"]
        kept = [at for at in asked if at >= first_kept] or [len(self._messages) - 1]
        *_, earlier, question = ["", "", *(self._messages[at].answer for at in asked[-2:])]
        whole, left = self._whole(budget)
        cut = [file for file in self.sizes if file not in whole]
        share = min(left, self._passage_tokens) // max(len(cut), 1)
        excerpts = tuple(self._excerpt(file, question, earlier, share) for file in cut)

        parts: list[list[Part]] = [[] for _ in self._messages]
        for at, message in enumerate(self._messages):
            for part in message.parts:
                if isinstance(part, File) and part in whole:
                    whole.remove(part)
                    is_left_out = at < first_kept and message.role != "system"
                    parts[kept[0] if is_left_out else at].append(part)
                elif not (part in cut and at == kept[-1]):
                    parts[at].append(_named(part))
        parts[kept[-1]][:0] = [
            _as_passages(file, labelled(file, excerpt.spans))
            for file, excerpt in zip(cut, excerpts, strict=True)
        ]
        roles = (message.role for message in self._messages)
        return list(map(Message, roles, map(tuple, parts))), excerpts

    def _whole(self, budget: int) -> tuple[set[File], int]:
        """Those that fit an even share of what smaller ones have left, and the tokens left over."""
        whole: set[File] = set()
        for file in sorted(self.sizes, key=self.sizes.__getitem__):
            if self.sizes[file] * (len(self.sizes) - len(whole)) > budget:
                break
            whole.add(file)
            budget -= self.sizes[file]
        return whole, budget

    def _excerpt(self, file: File, question: str, earlier: str, budget: int) -> Excerpt:
        budget -= self._size_of(_as_passages(file, ""))
        passages = best_passages(
            file, question, budget, lambda text: self._count(text) + _LABEL_TOKENS, earlier
        )
        spans = tuple((each.start, each.end) for each in passages)
        pages = tuple(dict.fromkeys(each.page for each in passages if each.page))
        tokens = self._count(labelled(file, spans))
        return Excerpt(self._attached.index(file), spans, pages, tokens)


def _named(part: Part) -> Part:
    return Text(f"File: {part.name}") if isinstance(part, File) else part


def _as_passages(file: File, text: str) -> File:
    return replace(file, name=f"{file.name} (passages only; the rest did not fit)", text=text)
