"""Messages to tokens, leaving out the oldest when a chat outgrows the context."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from app.engine.events import Excerpt
from app.engine.jobs import Prompt
from app.engine.options import Effort
from app.engine.text.documents import Documents
from app.engine.text.splitting import CallParser, Splitter, Tags
from app.engine.text.template import Template, without_marks
from app.errors import TooLongError, UserError
from app.i18n import _
from app.messages import Attachment, Image, Message, Reasoning, ToolCall, ToolResult

if TYPE_CHECKING:
    from app.engine.model.vision.splice import Picture, Vision

_MAX_CHARS_A_TOKEN = 16  # text beyond this many times the context is estimated, not tokenized
_REPLY_ROOM = 1024
_MARK = "\ue000message\ue000"


@dataclass(frozen=True)
class RenderedPrompt:
    tokens: list[int]  # a picture's rows are negative
    size: int  # len(tokens), or an estimate for text far past the limit
    dropped: int = 0  # the oldest messages that were left out, not counting system messages
    opened: Tags | None = None  # the template has opened the reasoning, with these tags
    unfinished: str = ""  # the text of the reply that is being continued
    # Where the last message begins and ends: an edit, a retry and a follow-up go back there.
    snapshot_points: tuple[int, ...] = ()
    own_prefix: int = 0  # a later prompt that shares this many tokens is the same chat
    may_open: Tags | None = None  # the model may begin by opening its reasoning, with these tags
    calls: CallParser | None = None  # reads the calls of the tools that it offers
    excerpts: tuple[Excerpt, ...] = ()
    is_raw: bool = False  # no template was used, so the reply is all text
    pictures: tuple["Picture", ...] = ()


class Prompter:
    def __init__(self, tokenizer: Any, context_limit: int, vision: "Vision | None" = None) -> None:
        self.template = Template(tokenizer, vision.family.image_token if vision else None)
        self._vision = vision if self.template.sees else None
        self.context_limit = context_limit
        # Without a template, the model would go on to write the user's next message.
        self.stop_strings: tuple[str, ...] = () if self.template.exists else ("\nUser:",)
        self._size_of = lru_cache(maxsize=4096)(self._measure)
        self.attachment_size = lru_cache(maxsize=256)(self._measure_attachment)
        self._header = lru_cache(maxsize=None)(self._find_header)

    def for_reply(self, prompt: Prompt) -> RenderedPrompt:
        spoken = (message for message in prompt.messages if message.role != "system")
        if not (prompt.raw or any(each.text.strip() or each.attachments for each in spoken)):
            raise UserError(_("The prompt is empty. Type a message first."))
        # A chat may go on without its old pictures, as it does without its oldest messages.
        asked = [message for message in prompt.messages if message.role == "user"]
        needed = asked[-1:] if prompt.drop_oldest else asked
        if not self._vision and any(message.each(Image) for message in needed):
            raise UserError(
                _(
                    "This model cannot see pictures. Choose one that can, such as SmolVLM or "
                    "Qwen3.5."
                )
            )
        rendered = self.render(prompt)
        if rendered.size >= self.context_limit:
            is_exact = rendered.size == len(rendered.tokens)
            size = (_("{count:,} tokens") if is_exact else _("about {count:,} tokens")).format(
                count=rendered.size
            )
            text = _(
                "The prompt takes {size}, and this model's context holds {limit:,} with the reply. "
                "Shorten it or choose another model."
            )
            raise TooLongError(text.format(size=size, limit=self.context_limit))
        return rendered

    def splitter_for(self, prompt: RenderedPrompt) -> Splitter:
        families = () if prompt.is_raw else self.template.families
        splitter = Splitter(families, prompt.opened, prompt.calls)
        splitter.resume(prompt.unfinished)
        return splitter

    def render(self, prompt: Prompt) -> RenderedPrompt:
        if prompt.raw is not None:
            tokens, size = self._encode(prompt.raw, self.template.encode_raw)
            return RenderedPrompt(tokens, size, own_prefix=size, is_raw=True)
        spoken = [message for message in prompt.messages if message.role != "system"]
        if not any(message.parts for message in spoken):
            return RenderedPrompt([], sum(map(self._size_of, prompt.messages)))
        room = self.context_limit - min(_REPLY_ROOM, self.context_limit // 4)
        limit = self.context_limit
        documents = Documents(prompt.messages, self.attachment_size, self._count, limit)
        if not documents.sizes:
            return self._fitted(prompt, prompt.messages, room)
        chat = self._fitted(prompt, documents.named(), room - documents.claim(room))
        # A question that takes some of the reply's room shares the rest with its documents.
        budget = max(room - chat.size, min(limit - chat.size, limit - room) // 2)
        places = [at for at, message in enumerate(prompt.messages) if message.role != "system"]
        messages, excerpts = documents.fitted(places[chat.dropped], budget)
        rendered = self._render(prompt, _without_oldest(messages, chat.dropped), chat.dropped)
        return replace(rendered, excerpts=excerpts)

    def _fitted(self, prompt: Prompt, messages: Sequence[Message], room: int) -> RenderedPrompt:
        spoken = [message for message in messages if message.role != "system"]
        for dropped in self._cuts(spoken, room) if prompt.drop_oldest else (0,):
            rendered = self._render(prompt, _without_oldest(messages, dropped), dropped)
            if rendered.size <= room:
                break
        return rendered

    def _cuts(self, messages: Sequence[Message], room: int) -> Iterator[int]:
        """Counts of messages to try leaving out, fewest first.

        Cuts lie a quarter of the context apart, counted from the chat's start, so the same cut
        serves many turns in a row and the cached prefix stays useful.
        """
        before = [0, *accumulate(map(self._size_of, messages))]
        last = max((at for at, each in enumerate(messages) if each.role == "user"), default=0)
        step = max(1, self.context_limit // 4)
        passed = -1
        for at in range(last):
            if (at == 0 or messages[at].role == "user") and before[at] // step > passed:
                passed = before[at] // step
                if before[-1] - before[at] <= room:
                    yield at
        yield last

    def _measure(self, message: Message) -> int:
        """The tokens of what the template renders of an earlier message."""
        texts = [message.reasoning if self.template.keeps_reasoning else ""]
        texts += [call.name + call.arguments for call in message.each(ToolCall)]
        texts += [result.text for result in message.each(ToolResult)]
        text = self.template.as_text("".join(texts)) + self.template.content(message)
        rows = sum(len(picture.tokens) - 1 for picture in self._pictures([message]))
        return self._encode(text)[1] + rows

    def _measure_attachment(self, attachment: Attachment) -> int:
        if isinstance(attachment, Image) and not self._vision:
            return 0
        return self._measure(Message("user", (attachment,)))

    def _pictures(self, messages: Sequence[Message]) -> tuple["Picture", ...]:
        shown = (image for each in messages if each.role == "user" for image in each.each(Image))
        return tuple(map(self._vision.picture, shown)) if self._vision else ()

    def _with_pictures(self, prompt: RenderedPrompt, messages: list[Message]) -> RenderedPrompt:
        """The template has written one token for each picture, where all of its tokens go."""
        if not (self._vision and (pictures := self._pictures(messages))):
            return prompt
        size = prompt.size + sum(len(picture.tokens) - 1 for picture in pictures)
        if size >= self.context_limit:
            return replace(prompt, size=size)
        mark = self._vision.family.image_token
        if prompt.tokens.count(mark) != len(pictures):
            raise UserError(_("The model's chat template left out a picture. Start a new chat."))
        coming = iter(pictures)
        runs = [next(coming).tokens if token == mark else [token] for token in prompt.tokens]
        moved = [0, *accumulate(map(len, runs))]
        return replace(
            prompt,
            tokens=[token for run in runs for token in run],
            size=size,
            snapshot_points=tuple(moved[max(at, 0)] for at in prompt.snapshot_points),
            own_prefix=moved[max(prompt.own_prefix, 0)],
            pictures=pictures,
        )

    def _count(self, text: str) -> int:
        return self._encode(self.template.as_text(text))[1]

    def _render(self, prompt: Prompt, messages: list[Message], dropped: int) -> RenderedPrompt:
        template, thinking = self.template, prompt.thinking
        begun = _pop_unfinished(messages) if prompt.continue_last and len(messages) > 1 else None
        if begun and template.has_switch:  # it goes on as it began, whatever the switch says now
            thinking = bool(begun.each(Reasoning))
        text = template.render(messages, thinking, prompt.effort, prompt.tools)
        header = self._header(thinking, prompt.effort)
        header = header if text.endswith(header) else text[-len(header) :]
        # In the middle of a turn with tools, the last message that counts is the user's.
        is_mid_turn = len(messages) > 1 and messages[-1].role == "assistant"
        *earlier, last = messages[:-1] if is_mid_turn else messages
        asked = template.content(last).strip()
        start = text.rfind(asked, 0, len(text) - len(header))
        opened = template.opened_by(header)
        unfinished = template.unfinished(begun, opened) if begun else ""
        tags = template.families[0]
        is_off = (thinking is False and template.has_switch) or tags.closer in header
        may_open = tags if template.reasons and not (opened or unfinished or is_off) else None
        text, header = text + unfinished, header + unfinished
        tokens, size = self._encode(text)
        points = []
        if start >= 0 and size < self.context_limit:
            # One token early, since the tokens on either side of a seam can merge.
            tails = [text[start:], *[text[start + len(asked) :]] * is_mid_turn, header]
            points = [size - self._encode(tail)[1] - 1 for tail in tails]
        # Before a first message there is only the system prompt, which other chats share.
        is_first = all(message.role == "system" for message in earlier)
        own_prefix = points[is_first] if points else size
        rendered = RenderedPrompt(
            tokens,
            size,
            dropped,
            opened,
            without_marks(unfinished),
            tuple(points),
            own_prefix,
            may_open,
            template.tool_format.parser_for(prompt.tools) if prompt.tools else None,
        )
        return self._with_pictures(rendered, messages)

    def _find_header(self, thinking: bool | None, effort: Effort | None) -> str:
        """What the template writes between the user's message and the reply."""
        text = self.template.render([Message.of("user", _MARK)], thinking, effort)
        return text.rpartition(_MARK)[2]

    def _encode(
        self, text: str, encode: Callable[[str], list[int]] | None = None
    ) -> tuple[list[int], int]:
        head = text[: self.context_limit * _MAX_CHARS_A_TOKEN]
        tokens = (encode or self.template.encode)(head)
        if len(head) == len(text):
            return tokens, len(tokens)
        return tokens, max(self.context_limit + 1, len(tokens) * len(text) // len(head))


def _pop_unfinished(messages: list[Message]) -> Message | None:
    """Takes off what the model was writing. The steps that it finished with tools stay."""
    *done, last = messages[-1].steps
    if last.uses_tools:
        return None
    messages.pop()
    if done:
        messages.append(Message(last.role, tuple(part for step in done for part in step.parts)))
    return last


def _without_oldest(messages: Sequence[Message], count: int) -> list[Message]:
    """Every system message stays. A message with nothing in it, such as a failed reply, goes."""
    kept = []
    for message in messages:
        if message.role != "system" and count:
            count -= 1
        elif message.parts:
            kept.append(message)
    return kept
