"""A model's chat template: what it accepts, found by trying it, and messages fitted to that."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from app.engine.options import EFFORTS, Effort
from app.engine.text.splitting import FAMILIES, THINK, Tags
from app.errors import UserError
from app.messages import File, Image, Message, Reasoning, Text, fenced

Entry = dict[str, Any]  # a message as templates take it

# Noncharacters, put after the first character of a tag in anyone's text but the template's. Both
# hide the tag from the template. At a CUT the text is also tokenized in two pieces.
_HIDE, _CUT = "\ufdd0", "\ufdd1"
_PLAIN_NAMES = {"system": "System", "user": "User", "assistant": "Assistant"}
_OPENING = {"role": "user", "content": "…"}  # for templates that need the user to speak first


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.exists = bool(tokenizer.has_chat_template)
        source = self._source = str(tokenizer.chat_template or "")
        added = {token.content: token for token in tokenizer.added_tokens_decoder.values()}
        # Any model may write <think>, which is also the one that edited and imported chats use.
        self.families = [t for t in FAMILIES if t.sign in source or t.sign in added or t is THINK]
        self._tags = {tag for t in self.families for tag in (t.opener.strip(), t.closer)}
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

    def opened_by(self, header: str) -> Tags | None:
        """The tags of the reasoning that a prompt opens, if it ends in `header`."""
        return next((t for t in self.families if header.rstrip().endswith(t.opener)), None)

    def render(
        self, messages: Sequence[Message], thinking: bool | None, effort: Effort | None
    ) -> str:
        """The prompt's text, for `encode`."""
        entries = self._fitted([self._entry(message) for message in messages])
        try:
            return self._apply(entries, self._switches(thinking, effort))
        except Exception as error:  # a template is a program, and may raise anything
            cause = " ".join(str(error).split())[:200]
            raise UserError(f"The model's chat template refused these messages: {cause}") from error

    def content(self, message: Message) -> str:
        """Files come first, so that the question is the last thing that the model reads."""
        pieces = [
            f"File: {part.name}\n{fenced(part.text)}"
            if isinstance(part, File)
            else f"[Picture: {part.name}]"
            for part in message.parts
            if isinstance(part, File | Image)
        ]
        return self.as_text("\n\n".join(filter(None, [*pieces, message.answer])))

    def as_text(self, text: str) -> str:
        """Marks every tag in it, so that none can become a control token or steer the template."""
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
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
            if merged and merged[-1]["role"] == entry["role"]:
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
        apply = self._tokenizer.apply_chat_template
        return str(apply(entries, tokenize=False, add_generation_prompt=True, **switches))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))


def without_marks(text: str) -> str:
    return text.replace(_HIDE, "").replace(_CUT, "")


def _joined(entries: Sequence[Entry], key: str) -> str:
    return "\n\n".join(filter(None, (entry.get(key) for entry in entries)))


def _spaced(lead: str, tag: str) -> str:
    """The tag, with the spaces that it was written with. No more of a stored lead is trusted."""
    return lead if lead.strip() == tag.strip() else tag
