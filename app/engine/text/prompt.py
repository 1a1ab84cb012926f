"""Turns to tokens: the chat template, and making room when a chat outgrows the context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

from app.engine.jobs import Prompt, Turn
from app.engine.reasoning import THINK_CLOSE, THINK_OPEN
from app.errors import TooLongError, UserError

_PLAIN_NAMES = {"system": "System", "user": "User", "assistant": "Assistant"}
_MAX_CHARS_A_TOKEN = 16  # text beyond this many times the context is estimated, not tokenized
_REPLY_ROOM = 1024
_MARK = "\ue000message\ue000"


@dataclass(frozen=True)
class RenderedPrompt:
    tokens: list[int]
    size: int  # len(tokens), or an estimate for text far past the limit
    dropped_turns: int
    in_reasoning: bool
    # Where the last message begins and ends: an edit, a retry and a follow-up go back there.
    snapshot_points: tuple[int, ...]
    own_prefix: int = 0  # a later prompt that shares this many tokens is the same chat
    stop_strings: tuple[str, ...] = ()


class Prompter:
    def __init__(self, tokenizer: Any, context_limit: int) -> None:
        self._tokenizer = tokenizer
        self.context_limit = context_limit
        self.has_template = bool(tokenizer.has_chat_template)
        self.can_think = "enable_thinking" in str(tokenizer.chat_template)
        # Without a template, the model would go on to write the user's next message.
        self.stop_strings: tuple[str, ...] = () if self.has_template else ("\nUser:",)
        self._headers: dict[bool | None, str] = {}
        self._size_of = lru_cache(maxsize=4096)(lambda text: self._encode(text)[1])

    def for_reply(self, prompt: Prompt) -> RenderedPrompt:
        if not any(turn.content.strip() for turn in prompt.turns if turn.role != "system"):
            raise UserError("The prompt is empty. Type a message first.")
        rendered = self.render(prompt)
        if rendered.size >= self.context_limit:
            about = "" if rendered.size == len(rendered.tokens) else "about "
            raise TooLongError(
                f"The prompt takes {about}{rendered.size:,} tokens, and this model's context "
                f"holds {self.context_limit:,} with the reply. Shorten it or choose another model."
            )
        return rendered

    def render(self, prompt: Prompt) -> RenderedPrompt:
        system = prompt.turns[:1] if prompt.turns and prompt.turns[0].role == "system" else ()
        turns = prompt.turns[len(system) :]
        if not turns:
            return RenderedPrompt([], sum(self._size_of(t.content) for t in system), 0, False, ())
        room = self.context_limit - min(_REPLY_ROOM, self.context_limit // 4)
        for dropped in self._cuts(turns, room) if prompt.drop_old_turns else (0,):
            rendered = self._render(prompt, system + turns[dropped:], dropped)
            if rendered.size <= room:
                break
        return rendered

    def _cuts(self, turns: Sequence[Turn], room: int) -> Iterator[int]:
        """Turn counts to try leaving out, fewest first.

        Cuts lie a quarter of the context apart, counted from the chat's start, so the same cut
        serves many turns in a row and the cached prefix stays useful.
        """
        before = [0, *accumulate(self._size_of(turn.content) for turn in turns)]
        last = max((at for at, turn in enumerate(turns) if turn.role == "user"), default=0)
        step = max(1, self.context_limit // 4)
        passed = -1
        for at in range(last):
            if (at == 0 or turns[at].role == "user") and before[at] // step > passed:
                passed = before[at] // step
                if before[-1] - before[at] <= room:
                    yield at
        yield last

    def _render(self, prompt: Prompt, turns: Sequence[Turn], dropped: int) -> RenderedPrompt:
        unfinished = ""
        if prompt.continue_last and len(turns) > 1:
            turns, unfinished = turns[:-1], turns[-1].content
        text = self._apply_template(turns, prompt.thinking)
        header = self._header(prompt.thinking)
        header = header if text.endswith(header) else text[-len(header) :]
        start = text.rfind(turns[-1].content.strip(), 0, len(text) - len(header))
        if header.rstrip().endswith(THINK_OPEN) and unfinished.lstrip().startswith(THINK_OPEN):
            unfinished = unfinished.lstrip().removeprefix(THINK_OPEN).lstrip("\n")
        text, header = text + unfinished, header + unfinished
        tokens, size = self._encode(text)
        points = []
        if start >= 0 and size < self.context_limit:
            # One token early, since the tokens on either side of a seam can merge.
            points = [size - self._encode(tail)[1] - 1 for tail in (text[start:], header)]
        in_reasoning = header.rfind(THINK_OPEN) > header.rfind(THINK_CLOSE)
        # Before a first message there is only the system prompt, which other chats share.
        is_first = all(turn.role == "system" for turn in turns[:-1])
        own_prefix = points[is_first] if points else size
        return RenderedPrompt(
            tokens, size, dropped, in_reasoning, tuple(points), own_prefix, self.stop_strings
        )

    def _header(self, thinking: bool | None) -> str:
        """What the template writes between the user's message and the reply."""
        if thinking not in self._headers:
            text = self._apply_template([Turn("user", _MARK)], thinking)
            self._headers[thinking] = text.rpartition(_MARK)[2]
        return self._headers[thinking]

    def _apply_template(self, turns: Sequence[Turn], thinking: bool | None) -> str:
        if not self.has_template:
            lines = [f"{_PLAIN_NAMES[turn.role]}: {turn.content}\n" for turn in turns]
            return (self._tokenizer.bos_token or "") + "".join(lines) + "Assistant:"
        messages = [{"role": turn.role, "content": turn.content} for turn in turns]
        switch = {} if thinking is None else {"enable_thinking": thinking}
        try:
            text = self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **switch
            )
        except Exception as error:  # a template is a program, and may raise anything
            cause = " ".join(str(error).split())[:200]
            raise UserError(f"The model's chat template refused these messages: {cause}") from error
        return str(text)

    def _encode(self, text: str) -> tuple[list[int], int]:
        head = text[: self.context_limit * _MAX_CHARS_A_TOKEN]
        whole = len(head) == len(text)
        head = head.encode(errors="replace").decode()  # tokenizers reject lone surrogates
        tokens = self._tokenizer.encode(head, add_special_tokens=False, verbose=False)
        if whole:
            return tokens, len(tokens)
        return tokens, max(self.context_limit + 1, len(tokens) * len(text) // len(head))
