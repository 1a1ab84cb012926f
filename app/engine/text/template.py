"""A model's chat template: what it accepts, found by trying it, and messages fitted to that."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count, pairwise
from typing import Any, NamedTuple

from app.engine.options import EFFORTS, Effort
from app.engine.text.splitting import FAMILIES, THINK, Tags
from app.engine.text.tool_formats import FALLBACK, ToolFormat, as_user_text, format_of, instructions
from app.errors import UserError
from app.i18n import _
from app.messages import (
    File,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    fenced,
)

Entry = dict[str, Any]  # a message as templates take it

# Noncharacters, put after the first character of a tag in anyone's text but the template's. Both
# hide the tag from the template. At a CUT the text is also tokenized in two pieces.
_HIDE, _CUT = "\ufdd0", "\ufdd1"
_PLAIN_NAMES = {"system": "System", "user": "User", "assistant": "Assistant"}
_OPENING = {"role": "user", "content": "…"}  # for templates that need the user to speak first
_ESCAPED_MARK = "\\ufdd"  # how either mark begins once a template has escaped it
_NO_RESULT = "The tool was not run."


class _ToolSupport(NamedTuple):
    """What a template does with tools. Whatever it lacks is written into the messages' text."""

    format: ToolFormat = FALLBACK
    native: bool = False  # it lists the tools, and has a role for their results
    calls: bool = False  # it writes a message's calls
    parallel: bool = True  # a message may hold several
    preamble: bool = True  # a message may hold text before them


class Template:
    def __init__(self, tokenizer: Any, image_token: int | None = None) -> None:
        self._tokenizer, self._image_token = tokenizer, image_token
        self.exists = bool(tokenizer.has_chat_template)
        source = self._source = str(tokenizer.chat_template or "")
        added = {token.content: token for token in tokenizer.added_tokens_decoder.values()}
        # Any model may write <think>, which is also the one that edited and imported chats use.
        self.families = [t for t in FAMILIES if t.sign in source or t.sign in added or t is THINK]
        self._tags = {tag for t in self.families for tag in (t.opener.strip(), t.closer)}
        self._tags |= {FALLBACK.start, FALLBACK.end, _ESCAPED_MARK}
        self._tags |= set(filter(None, [tokenizer.tool_call_start, tokenizer.tool_call_end]))
        self._controls = {
            text
            for text, token in added.items()
            if len(text.strip()) > 1 and (token.special or text in source or text in self._tags)
        }
        self._tags |= {"<|channel|>"} if "<|channel|>" in source else set()
        marks = sorted(self._tags | self._controls, key=len, reverse=True)
        self._mark_starts = re.compile("(?=({}))".format("|".join(map(re.escape, marks))))
        self._shapes: dict[str, bool] = {}
        self._reasoning_key = "reasoning_content" if "reasoning_content" in source else "thinking"
        self._effort_key = next(iter(re.findall(r"reasoning_(?:effort|strength)", source)), "")

    @cached_property
    def efforts(self) -> tuple[Effort, ...]:
        """The levels of reasoning that it takes, lowest first; "none" is among them as a switch."""
        if not self._effort_key:
            return ()
        if self._try("u", effort="any word"):  # it passes the word on, so take the usual three
            return "low", "medium", "high"
        return tuple(effort for effort in EFFORTS if self._try("u", effort=effort))

    @cached_property
    def default_effort(self) -> Effort | None:
        usual = self._try("u")
        return next((each for each in self.efforts if self._try("u", effort=each) == usual), None)

    @property
    def has_switch(self) -> bool:
        return "enable_thinking" in self._source or "none" in self.efforts

    @property
    def reasons(self) -> bool:
        """Whether this is a thinking model, with a switch or without."""
        return self.has_switch or any(tags.sign in self._source for tags in self.families)

    @cached_property
    def keeps_reasoning(self) -> bool:
        """Whether the reasoning of earlier turns is part of a prompt."""
        return "R1" in self._try("uau")

    @property
    def sees(self) -> bool:
        """Whether the model has a vision tower, and this template a place for pictures."""
        return bool(self._picture)

    @property
    def tool_format(self) -> ToolFormat:
        return self._tools.format

    def opened_by(self, header: str) -> Tags | None:
        """The tags of the reasoning that a prompt opens, if it ends in `header`."""
        return next((t for t in self.families if header.rstrip().endswith(t.opener)), None)

    def render(
        self,
        messages: Sequence[Message],
        thinking: bool | None,
        effort: Effort | None,
        tools: Sequence[Tool] = (),
    ) -> str:
        """The prompt's text, for `encode`."""
        numbers, switches = count(), self._switches(thinking, effort)
        entries = [entry for message in messages for entry in self._entries(message, numbers)]
        if offered := [self._offer(tool) for tool in tools]:
            if self._tools.native:
                switches["tools"] = offered
            else:
                entries = _with_system(entries, instructions(offered))
        try:
            return self._apply(self._fitted(entries), switches)
        except Exception as error:  # a template is a program, and may raise anything
            cause = " ".join(str(error).split())[:200]
            text = _("The model's chat template refused these messages: {cause}")
            raise UserError(text.format(cause=cause)) from error

    def content(self, message: Message) -> str:
        """Files come first, so that the question is the last thing that the model reads."""
        pieces = []
        for part in sorted(message.parts, key=lambda part: not isinstance(part, File)):
            if isinstance(part, File):
                pieces.append(self.as_text(f"File: {part.name}\n{fenced(part.text)}"))
            elif isinstance(part, Image):
                shown = self._picture if message.role == "user" else ""
                pieces.append(shown or self.as_text(f"[Picture that you cannot see: {part.name}]"))
            elif isinstance(part, Text) and part.text:
                pieces.append(self.as_text(part.text))
        gaps = ("" if self._picture in pair else "\n\n" for pair in pairwise(pieces))
        return "".join(piece + next(gaps, "") for piece in pieces)

    def as_text(self, text: str) -> str:
        """Marks every tag in it, so that none can become a control token or steer the template."""
        text = without_marks(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        pieces, done = [], 0
        for found in self._mark_starts.finditer(text):
            is_control = any(found[1].startswith(control) for control in self._controls)
            pieces += [text[done : found.start() + 1], _CUT if is_control else _HIDE]
            done = found.start() + 1
        return "".join(pieces) + text[done:]

    def encode(self, text: str) -> list[int]:
        first, *rest = text.replace(_HIDE, "").split(_CUT)
        tokens: list[int] = self._encode(first)
        # After a control token, a tokenizer does not add the space that it adds at a text's start.
        lead = min(self._controls, default="")
        for piece in rest:
            tokens += self._encode(lead + piece)[1:]
        return tokens

    def encode_raw(self, text: str) -> list[int]:
        """Whoever writes a whole prompt may use control tokens, as editors do to mark a gap."""
        has_start = text.startswith(self._tokenizer.bos_token or "\0")
        return list(self._tokenizer.encode(text, add_special_tokens=not has_start, verbose=False))

    def unfinished(self, message: Message, opened: Tags | None) -> str:
        """A reply that is to be continued, in this model's own tags whoever began it."""
        thoughts = message.each(Reasoning)
        tags = opened or self.families[0]
        if not self.reasons and not (thoughts and tags.opener in thoughts[0].lead):
            return self.as_text(message.answer)
        text, is_open = "", bool(opened)
        for part in message.parts:
            if isinstance(part, Reasoning):
                text += "" if is_open else _spaced(part.lead, tags.opener)
                text, is_open = text + self.as_text(part.text), True
            elif isinstance(part, Text):
                if is_open or (not text and "<|message|>" in tags.closer):
                    closer = tags.closer if is_open else tags.closer.partition("assistant")[2]
                    text += _spaced(part.lead, closer)
                text, is_open = text + self.as_text(part.text), False
        return text

    def _entries(self, message: Message, numbers: Iterator[int]) -> Iterator[Entry]:
        """A turn with tools becomes an entry for each of the model's steps and for each result."""
        for step in message.steps:
            if step.uses_tools:
                yield from self._tool_step(step, numbers)
            else:
                yield self._entry(step)

    def _tool_step(self, step: Message, numbers: Iterator[int]) -> Iterator[Entry]:
        support, said = self._tools, self._entry(step)
        pairs = [self._call_and_result(*pair, next(numbers)) for pair in _paired(step.parts)]
        if said["content"] and not support.preamble:
            yield said
            said = {"role": "assistant", "content": ""}
        for group in [pairs] if support.parallel else [[pair] for pair in pairs]:
            calls, results = (list(each) for each in zip(*group, strict=True))
            if support.calls:
                yield said | {"tool_calls": calls}
            else:
                written = support.format.write([call["function"] for call in calls])
                yield said | {"content": said["content"] + written}
            if support.native:
                yield from results
            else:
                yield {"role": "user", "content": as_user_text(results)}
            said = {"role": "assistant", "content": ""}

    def _call_and_result(
        self, call: ToolCall, result: ToolResult | None, number: int
    ) -> tuple[Entry, Entry]:
        text = "Error: " * result.failed + result.text if result else _NO_RESULT
        arguments = self._as_values(_json_object(call.arguments))
        return _call_entries(number, self.as_text(call.name), arguments, self.as_text(text))

    def _offer(self, tool: Tool) -> Entry:
        function = {"name": tool.name, "description": tool.description}
        function = self._as_values(function | {"parameters": _json_object(tool.parameters)})
        return {"type": "function", "function": function}

    def _as_values(self, value: Any) -> Any:
        """`as_text` for every string in parsed JSON, where no escape can hide a tag any more."""
        if isinstance(value, dict):
            return {self.as_text(key): self._as_values(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._as_values(each) for each in value]
        return self.as_text(value) if isinstance(value, str) else value

    def _entry(self, message: Message) -> Entry:
        entry = {"role": message.role, "content": self.content(message)}
        if reasoning := message.reasoning:
            entry[self._reasoning_key] = self.as_text(reasoning)
        return entry

    def _fitted(self, entries: list[Entry]) -> list[Entry]:
        """Reshapes only what this template would refuse or drop."""
        rest = [entry for entry in entries if entry["role"] != "system"]
        system = [entry for entry in entries if entry["role"] == "system"]
        if any(each["role"] == "system" for each in entries[1:]) and not self._takes("ssuasu"):
            system = [{"role": "system", "content": _joined(system, "content")}]
            entries = system + rest
        if not any(entry["role"] == "user" for entry in rest) or (
            rest[0]["role"] != "user" and not self._takes("au")
        ):
            at = entries.index(rest[0]) if rest else len(entries)
            entries = [*entries[:at], _OPENING, *entries[at:]]
        if system and not self._takes("su"):
            first = next(entry for entry in entries if entry["role"] == "user")
            told = first | {"content": _joined([*system, first], "content")}
            entries = [told if each is first else each for each in entries[1:]]
        return entries if self._takes("uuaau") else self._alternating(entries)

    def _alternating(self, entries: list[Entry]) -> list[Entry]:
        merged: list[Entry] = []
        for entry in entries:
            if merged and merged[-1]["role"] == entry["role"] != "tool":
                pair = [merged.pop(), entry]
                keys = (key for key in ("content", self._reasoning_key) if key in pair[0] | entry)
                entry = entry | {key: _joined(pair, key) for key in keys}
            merged.append(entry)
        return merged

    def _switches(self, thinking: bool | None, effort: Effort | None) -> dict[str, Any]:
        switches: dict[str, Any] = {} if thinking is None else {"enable_thinking": thinking}
        levels = [each for each in self.efforts if each != "none" or thinking is False]
        if "none" in self.efforts and thinking is not None:
            effort = (effort or "high") if thinking else "none"
        elif thinking is False and not self.has_switch:
            effort = "minimal"
        if effort and levels:  # the nearest level, and of two the higher
            wanted = EFFORTS.index(effort) + 0.1
            switches[self._effort_key] = min(levels, key=lambda e: abs(EFFORTS.index(e) - wanted))
        return switches

    @cached_property
    def _tools(self) -> _ToolSupport:
        found, one = format_of(self._tokenizer, self._source), self._try_calls(1)
        if not (found and "Offered" in one and "Result0" in one):
            return _ToolSupport()
        if "Called0" not in one:
            return _ToolSupport(found, native=True)
        preamble = re.search("Preamble.*Called0", self._try_calls(1, "Preamble"), re.DOTALL)
        parallel = "Called1" in self._try_calls(2)
        return _ToolSupport(found, True, True, parallel, bool(preamble))

    def _try_calls(self, calls: int, preamble: str = "") -> str:
        """Renders a made-up step with this many calls. Empty if it is refused."""
        pairs = [_call_entries(n, "f", {"x": f"Called{n}"}, f"Result{n}") for n in range(calls)]
        step: Entry = {"role": "assistant", "content": preamble, self._reasoning_key: "Hm"}
        entries: list[Entry] = [_OPENING, step | {"tool_calls": [call for call, _ in pairs]}]
        offered = Tool(
            "f", "Offered", '{"type": "object", "properties": {"x": {"type": "string"}}}'
        )
        switches = {"tools": [self._offer(offered)]}
        try:
            return self._apply([*entries, *(result for _, result in pairs)], switches)
        except Exception:  # noqa: BLE001 - a template refuses by raising anything
            return ""

    @cached_property
    def _picture(self) -> str:
        """What it writes for a picture; empty if that does not hold the model's image token."""
        if self._image_token is None or not self.exists:
            return ""
        found = re.search("M0(.+)M1", self._try_content(_as_parts("M0|M1", "|")), re.DOTALL)
        is_control = self._tokenizer.convert_ids_to_tokens(self._image_token) in self._controls
        is_right = found and is_control and self._encode(found[1]).count(self._image_token) == 1
        return found[1] if found and is_right else ""

    @cached_property
    def _needs_parts(self) -> bool:
        """Whether it drops content that is a plain string, as SmolVLM's own template does."""
        return "M0" not in self._try_content("M0") and "M0" in self._try_content(_as_parts("M0"))

    def _try_content(self, content: object) -> str:
        try:
            entries = [{"role": "user", "content": content}]
            return str(self._tokenizer.apply_chat_template(entries, tokenize=False))
        except Exception:  # noqa: BLE001 - a template refuses by raising anything
            return ""

    def _takes(self, roles: str) -> bool:
        """Whether it renders every message of a chat with these roles."""
        if roles not in self._shapes:
            text = self._try(roles)
            self._shapes[roles] = all(f"M{place}" in text for place in range(len(roles)))
        return self._shapes[roles]

    def _try(self, roles: str, effort: str = "") -> str:
        """Renders a made-up chat, with a letter for each role. Empty if it is refused."""
        names = {"s": "system", "u": "user", "a": "assistant"}
        entries = [
            {"role": names[role], "content": f"M{place}"}
            | ({self._reasoning_key: f"R{place}"} if role == "a" else {})
            for place, role in enumerate(roles)
        ]
        switches = {self._effort_key: effort} if effort else {}
        try:
            return self._apply(entries, switches | {"enable_thinking": True})
        except Exception:  # noqa: BLE001 - a template refuses by raising anything
            return ""

    def _apply(self, entries: list[Entry], switches: dict[str, Any]) -> str:
        if not self.exists:
            lines = [f"{_PLAIN_NAMES[entry['role']]}: {entry['content']}\n" for entry in entries]
            return (self._tokenizer.bos_token or "") + "".join(lines) + "Assistant:"
        picture = self._picture
        entries = [
            entry | {"content": _as_parts(entry["content"], picture)}
            if self._needs_parts or (picture and picture in entry["content"])
            else entry
            for entry in entries
        ]
        apply = self._tokenizer.apply_chat_template
        text = str(apply(entries, tokenize=False, add_generation_prompt=True, **switches))
        return text.replace(f"{_ESCAPED_MARK}0", _HIDE).replace(f"{_ESCAPED_MARK}1", _CUT)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))


def without_marks(text: str) -> str:
    return text.replace(_HIDE, "").replace(_CUT, "")


def _as_parts(content: str, picture: str = "") -> list[Entry]:
    """As the templates of models that see take it. `picture` stands for each picture in it."""
    parts: list[Entry] = []
    for at, text in enumerate(content.split(picture) if picture else [content]):
        parts += [{"type": "image"}] if at else []
        parts += [{"type": "text", "text": text}] if text or not content else []
    return parts


def _paired(parts: Sequence[Part]) -> list[tuple[ToolCall, ToolResult | None]]:
    """Each call of a step with its result. Templates refuse the one without the other."""
    results = [part for part in parts if isinstance(part, ToolResult)]
    pairs: list[tuple[ToolCall, ToolResult | None]] = []
    for call in (part for part in parts if isinstance(part, ToolCall)):
        at = next((at for at, each in enumerate(results) if each.call_id == call.id), None)
        pairs.append((call, None if at is None else results.pop(at)))
    return pairs + [(ToolCall(each.call_id, each.name, "{}"), each) for each in results]


def _call_entries(number: int, name: str, arguments: Entry, result: str) -> tuple[Entry, Entry]:
    call_id = f"call{number:05}"  # Mistral's templates demand nine letters and digits
    return (
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}},
        {"role": "tool", "tool_call_id": call_id, "name": name, "content": result},
    )


def _json_object(text: str) -> Entry:
    """Templates need an object, so any other text becomes the one value of an object."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text or "{}"), dict):
            return value
    return {"input": text}


def _with_system(entries: list[Entry], text: str) -> list[Entry]:
    """With `text` at the end of the system prompt."""
    has_one = entries[0]["role"] == "system"
    content = _joined([*entries[:has_one], {"content": text}], "content")
    return [{"role": "system", "content": content}, *entries[has_one:]]


def _joined(entries: Sequence[Entry], key: str) -> str:
    return "\n\n".join(filter(None, (entry.get(key) for entry in entries)))


def _spaced(lead: str, tag: str) -> str:
    """The tag, with the spaces that it was written with. No more of a stored lead is trusted."""
    return lead if lead.strip() == tag.strip() else tag
