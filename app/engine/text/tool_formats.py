"""How each family of models writes a tool call, and how to read one back."""

import json
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from app.engine.text.splitting import CallParser
from app.messages import Tool, ToolCall

Json = dict[str, Any]

_PYTHON_TAG = "<|python_tag|>"  # Llama 3 may put this before a call
_BETWEEN_VALUES = re.compile(r"[\s;,]*")
_DEEPEST_ALTERNATIVE = 3


class Spelling(NamedTuple):
    """Calls read `opening head ARGUMENTS tail (separator head ARGUMENTS tail)* closing`.

    NAME in the head stands for the tool's name. The arguments are a JSON object, unless `pair`
    gives the text before and after each value, in which KEY stands for the argument's name.
    """

    opening: str
    head: str
    tail: str
    separator: str  # empty if a reply holds one call at most
    closing: str
    pair: tuple[str, str] | None = None


@dataclass(frozen=True)
class ToolFormat:
    start: str
    end: str  # empty if the calls run to the end of the message
    as_json: Spelling  # the family's own if it writes JSON, and else JSON inside its tags
    as_pairs: Spelling | None = None  # the family's own, if it writes each argument between tags
    parser: Callable[[str, list[Json]], Any] | None = None  # mlx-lm's
    bare: tuple[str, ...] = ()  # with no tags, a reply that begins with one of these is a call
    stop: tuple[str, ...] = ()  # where a model waits for the result, if it is no end token

    def parser_for(self, tools: Sequence[Tool]) -> CallParser:
        return CallParser(self.start, self.end, partial(self._parse, tools), self.bare)

    def write(self, calls: Sequence[Json]) -> str:
        """Calls as the model writes them, for a template that does not."""
        if self.start == "<|tool_call_start|>":
            return f"{self.start}[{', '.join(map(_as_python, calls))}]{self.end}"
        opening, head, tail, separator, closing, _ = self.as_json
        written = (head.replace("NAME", c["name"]) + to_json(c["arguments"]) + tail for c in calls)
        return opening + separator.join(written) + closing

    def _parse(self, tools: Sequence[Tool], written: str, recipient: str) -> list[ToolCall]:
        """Nothing, unless every call in the text is whole and names an offered tool."""
        names = {tool.name for tool in tools}
        try:
            calls = [
                (call["name"], _arguments_of(call))
                for call in self._read(tools, written.strip(), recipient)
            ]
            if all(name in names for name, _ in calls):
                return [ToolCall(f"call_{secrets.token_hex(12)}", *call) for call in calls]
        except Exception:  # noqa: BLE001 - mlx-lm's parsers refuse by raising anything
            pass
        return []

    def _read(self, tools: Sequence[Tool], written: str, recipient: str) -> list[Any]:
        body = written.removeprefix(self.start).removeprefix(_PYTHON_TAG).removesuffix(self.end)
        if values := _json_values(body):
            if recipient and not self.start:
                (arguments,) = values
                return [{"name": recipient.removeprefix("functions."), "arguments": arguments}]
            return values
        # Some parsers would take a call that was cut off, without its last arguments.
        if not (self.parser and written.endswith(self.end)):
            return []
        types = {tool.name: _argument_types(tool) for tool in tools if tool.name in body}
        found = self.parser(body.strip(), [_for_parser(*each) for each in types.items()])
        calls = found if isinstance(found, list) else [found]
        for call in calls if self.as_pairs else ():
            known = types[call["name"]]
            call["arguments"] = {k: _typed(v, known.get(k)) for k, v in call["arguments"].items()}
        return calls


_NAMED = '{"name": "NAME", "arguments": '


def _listed(start: str, end: str) -> ToolFormat:
    return ToolFormat(start, end, Spelling(f"{start}[", _NAMED, "}", ", ", f"]{end}"))


def _tagged(start: str, end: str, gap: str, head: str = _NAMED, tail: str = "}") -> Spelling:
    return Spelling(start + gap, head, tail, gap + end + gap + start + gap, gap + end)


# For a template that knows no tools. `instructions` and `as_user_text` go with it.
FALLBACK = _listed("<tool_call>", "</tool_call>")
_HERMES = replace(FALLBACK, as_json=_tagged(FALLBACK.start, FALLBACK.end, "\n"))
_LLAMA = ToolFormat(
    "", "", Spelling("", '{"name": "NAME", "parameters": ', "}", "", ""), bare=("{", _PYTHON_TAG)
)
_HARMONY_HEAD = "<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>"
_HARMONY = ToolFormat("", "", Spelling("", _HARMONY_HEAD, "", "", ""), stop=("<|call|>",))


def format_of(tokenizer: Any, source: str) -> ToolFormat | None:
    """The format that goes with a template's source. None if we know of none."""
    if "<|channel|>" in source and "functions." in source:
        return _HARMONY
    if not tokenizer.tool_parser:
        is_llama = "ipython" in source and '"parameters": ' in source
        return _LLAMA if is_llama else _HERMES if FALLBACK.start in source else None
    start, end, parser = tokenizer.tool_call_start, tokenizer.tool_call_end, tokenizer.tool_parser
    found = replace(_listed(start, end), parser=parser)
    match parser.__module__.rpartition(".")[2]:
        case "json_tools":
            return replace(_HERMES, parser=parser)
        case "mistral" if "[ARGS]" in source:
            return replace(found, as_json=Spelling(start, "NAME[ARGS]", "", start, ""))
        case "qwen3_coder":
            own = _tagged(start, end, "\n", "<function=NAME>\n", "</function>")
            own = own._replace(pair=("<parameter=KEY>\n", "\n</parameter>\n"))
            return replace(found, as_json=_HERMES.as_json, as_pairs=own)
        case "glm47":
            gap = "\n" * ("</arg_key>\n" in source)
            own = _tagged(start, end, "", f"NAME{gap}", "")
            pair = (f"<arg_key>KEY</arg_key>{gap}<arg_value>", f"</arg_value>{gap}")
            return replace(found, as_pairs=own._replace(pair=pair))
        case "muse_spark":
            header, more = f" to=NAME<|message|>{start}\n", "<|eom|><|start|>assistant"
            own = Spelling(
                "", f'{header}<atem:invoke name="NAME">\n', f"</atem:invoke>\n{end}", more, ""
            )._replace(pair=('<atem:parameter name="KEY">', "</atem:parameter>\n"))
            as_json = Spelling("", header + _NAMED, f"}}\n{end}", more, "")
            return replace(found, as_json=as_json, as_pairs=own)
    return found


def instructions(tools: Sequence[Json]) -> str:
    """The fallback's system prompt."""
    return (
        f"You are a helpful assistant with these tools:\n<tools>{to_json(tools)}</tools>\n\n"
        "To use tools, reply with only a list of calls:\n"
        '<tool_call>[{"name": "tool_name", "arguments": {"argument": "value"}}]</tool_call>\n'
        "If no tool is needed, answer in plain text."
    )


def as_user_text(results: Sequence[Json]) -> str:
    """The fallback's results. Given them under the role "tool", SmolLM2 only calls again."""
    lines = [f"{result['name']} returned: {result['content']}\n" for result in results]
    which = "this result" if len(results) == 1 else "these results"
    return f"{''.join(lines)}Answer my question in plain words, using {which}."


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def alternatives(parameters: Json) -> dict[str, list[Json]]:
    """For each argument, the schemas of which it must match one, with anyOf and $ref undone."""

    def undone(schema: object, depth: int) -> list[Json]:
        if not isinstance(schema, dict) or depth > _DEEPEST_ALTERNATIVE:
            return [{}]
        inner = schema.get("anyOf") or schema.get("oneOf")
        if reference := re.fullmatch(r"#/(\$defs|definitions)/(.+)", str(schema.get("$ref"))):
            inner = [parameters.get(reference[1], {}).get(reference[2])]
        if not inner:
            return [schema]
        beside = {key: schema[key] for key in schema.keys() - {"anyOf", "oneOf", "$ref"}}
        return [beside | choice for each in inner for choice in undone(each, depth + 1)]

    return {key: undone(schema, 0) for key, schema in parameters.get("properties", {}).items()}


def types_of(choices: Sequence[Json]) -> set[str]:
    """The JSON types that these alternatives allow. Empty if that is not known."""
    types: set[str] = set()
    for choice in choices:
        values = choice.get("enum", [choice.get("const", 0)])
        if named := choice.get("type"):
            types |= {named} if isinstance(named, str) else set(named)
        elif all(isinstance(value, str | None) for value in values):
            types |= {"null" if value is None else "string" for value in values}
        else:
            return set()
    return types


def _argument_types(tool: Tool) -> dict[str, set[str]]:
    return {key: types_of(each) for key, each in alternatives(json.loads(tool.parameters)).items()}


def _for_parser(name: str, types: dict[str, set[str]]) -> Json:
    """mlx-lm's parsers know neither anyOf nor $ref. They read any JSON where told "object".

    https://github.com/ml-explore/mlx-lm/issues/1907
    """
    properties = {
        key: {"type": "string" if "string" in each else "object"} for key, each in types.items()
    }
    return {"function": {"name": name, "parameters": {"properties": properties}}}


def _typed(value: object, types: set[str] | None) -> object:
    """Between tags a string has no quotes, so only its schema tells "null" or "12" from JSON."""
    if types and "null" in types and value in (None, "null"):
        return None
    if types and types <= {"string", "null"} and not isinstance(value, str):
        return to_json(value)
    return value


def _json_values(text: str) -> list[Any]:
    """The values in a list or in a row. Nothing if the text is anything else."""
    decoder, values, at = json.JSONDecoder(strict=False), [], 0
    text = text.strip()
    while at < len(text):
        try:
            value, at = decoder.raw_decode(text, at)
        except ValueError:
            return []
        values += value if isinstance(value, list) else [value]
        at = gap.end() if (gap := _BETWEEN_VALUES.match(text, at)) else at
    return values


def _arguments_of(call: Json) -> str:
    """Raises unless they are a JSON object that can be stored and sent."""
    if call.keys() - {"name", "arguments", "parameters", "type", "id"}:
        raise ValueError("This is data that has a name.")
    arguments = call.get("arguments", call.get("parameters")) or {}
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(arguments, dict):
        raise ValueError("The arguments are not an object.")
    return json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode().decode()


def _as_python(call: Json) -> str:
    pairs = (f"{key}={to_json(value)}" for key, value in call["arguments"].items())
    return f"{call['name']}({', '.join(pairs)})"
