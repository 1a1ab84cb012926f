"""The grammar of a reply whose tool calls are enforced, in llguidance's Lark.

Calls are spelled as the model's family spells them. Where a family's own syntax cannot hold the
arguments to their schema, its tags hold JSON instead, which `ToolFormat` reads too.
"""

import json
import re
from collections.abc import Mapping, Sequence

from app.engine.jobs import Generate
from app.engine.picking.schema import json_rule
from app.engine.text.splitting import HARMONY, MUSE, Tags
from app.engine.text.tool_formats import Json, Spelling, ToolFormat, alternatives, types_of
from app.errors import UserError
from app.i18n import _
from app.messages import Tool

_ANNOTATIONS = {"$schema", "title", "description", "default", "examples"}
_DEFINITIONS = ("$defs", "definitions")
_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties"}
_JSON_PIECE = re.compile(r'\{|"\w+"|[:,] ')
_OUTER_REFERENCE = re.compile(r'"\$ref": "(?!#/\$defs/|#/definitions/)')


def tool_grammar(
    job: Generate, tool_format: ToolFormat, may_open: Tags | None, controls: Mapping[str, int]
) -> str:
    """`may_open`: the reasoning that the reply may begin with. `controls`: tokens by text."""
    lark, headers = _Lark(controls), may_open if may_open in (HARMONY, MUSE) else None
    tools = [t for t in job.prompt.tools if t.name in job.required_tools or not job.required_tools]
    spelling, calls = _calls(lark, tools, tool_format)
    more = job.parallel_calls and spelling.separator
    repeated = f"({lark.text(spelling.separator)} call)*" if more else ""
    lark.rule("call", " | ".join(calls))
    lark.rule("calls", f"call {repeated} {lark.text(spelling.closing)}")
    call = f"{lark.text(spelling.opening)} calls"
    final = lark.text(headers.closer.partition("assistant")[2]) if headers else ""
    if job.required_tools:
        reply = call
    elif job.schema is not None:
        reply = f"{call} | {final} {lark.rule('answer', json_rule(job.schema))}"
    elif headers:
        reply = f"{call} | {final} TEXT"
    elif tool_format.bare:
        lark.rule("PROSE", r"TEXT & ~(/\s*\{/ TEXT)")
        reply = f"{call} | PROSE"
    else:
        rest = spelling.opening.removeprefix(tool_format.start)
        reply = f"{lark.without(tool_format.start)} | {lark.until(tool_format.start)}"
        reply += f" {lark.text(rest)} calls"
    before = lark.text("<|start|>assistant") if headers else ""
    if may_open and not headers and may_open.opener not in controls:
        # As plain text, "<think>" begins as "<tool_call>" does, and the picker would prefer a call.
        before = rf"({lark.text(may_open.opener)} {lark.until(may_open.closer)} /\n{{1,2}}/?)?"
    lark.rule("start", f"{before} ({reply})")
    return str(lark)


class _Lark:
    """Collects rules. A control token matches no text there, and has to be named by its id."""

    def __init__(self, controls: Mapping[str, int]) -> None:
        self._controls = controls
        longest_first = sorted(controls, key=len, reverse=True)
        self._control = re.compile("({})".format("|".join(map(re.escape, longest_first)) or "$^"))
        self._rules = {"TEXT": r"/(.|\n)*/"}

    def __str__(self) -> str:
        return "\n".join(f"{name}: {body}" for name, body in self._rules.items())

    def rule(self, name: str, body: str) -> str:
        self._rules[name] = body
        return name

    def numbered(self, name: str, body: str, option: str = "") -> str:
        name += str(len(self._rules))
        self._rules[name + option] = body
        return name

    def text(self, text: str, **names: str) -> str:
        """Exactly this text. What `names` puts into it is never a control token."""
        symbols = []
        for piece in filter(None, self._control.split(text)):
            if piece in self._controls:
                symbols.append(f"<[{self._controls[piece]}]>")
                continue
            for placeholder, name in names.items():
                piece = piece.replace(placeholder, name)
            symbols.append(json.dumps(piece, ensure_ascii=False))
        return " ".join(symbols)

    def without(self, tag: str) -> str:
        return self.numbered("FREE", f"TEXT & ~(TEXT {json.dumps(tag)} TEXT)")

    def until(self, tag: str) -> str:
        """Any text, and then the tag."""
        first, *rest = filter(None, self._control.split(tag))
        if first in self._controls:
            return f"{self.without(first)} {self.text(tag)}"
        head = self.numbered("until", f"TEXT {self.text(first)}", "[lazy]")
        return f"{head} {self.text(''.join(rest))}"


def _calls(
    lark: _Lark, tools: Sequence[Tool], tool_format: ToolFormat
) -> tuple[Spelling, list[str]]:
    """The spelling that suits all of these tools, and one call of each."""
    schemas = [_enforceable(tool) for tool in tools]
    spelling = tool_format.as_pairs
    if spelling and all(map(_fits_pairs, tools, schemas)):
        arguments = [_pairs(lark, schema, spelling) for schema in schemas]
    else:
        spelling = tool_format.as_json
        arguments = [lark.numbered("json", json_rule(json.dumps(schema))) for schema in schemas]
    # A bare call begins as an answer in JSON may. The lexer never goes back, so it can keep both
    # open only if they are cut into the same pieces.
    pieces = _JSON_PIECE.findall(spelling.head) if tool_format.bare else [spelling.head]
    heads = [" ".join(lark.text(piece, NAME=tool.name) for piece in pieces) for tool in tools]
    tail = lark.text(spelling.tail)
    return spelling, [f"{head} {each} {tail}" for head, each in zip(heads, arguments, strict=True)]


def _enforceable(tool: Tool) -> Json:
    """Its schema, closed to arguments that it does not list. Failing that, any object."""
    try:
        json_rule(tool.parameters)
    except UserError as error:
        if tool.strict:
            text = _("The tool {name} is strict. {error}")
            raise UserError(text.format(name=tool.name, error=error)) from error
        return {"type": "object"}
    schema: Json = json.loads(tool.parameters) | {"type": "object"}
    is_listed = "properties" in schema and {*schema.get("required", ())} <= {*schema["properties"]}
    return {"additionalProperties": False} | schema if is_listed and _is_plain(schema) else schema


def _is_plain(schema: Json) -> bool:
    return not schema.keys() - _PLAIN_OBJECT - _ANNOTATIONS - {*_DEFINITIONS}


def _fits_pairs(tool: Tool, schema: Json) -> bool:
    """A string between tags has no quotes, so it can be held to a list but not to a pattern."""
    if not _is_plain(schema) or schema.get("additionalProperties") is not False:
        return False
    if _OUTER_REFERENCE.search(json.dumps(schema)):
        return False
    return not tool.strict or all(
        _is_json(choices) or all(map(_is_plain_string, choices))
        for choices in alternatives(schema).values()
    )


def _is_json(choices: list[Json]) -> bool:
    return bool(types := types_of(choices)) and "string" not in types


def _is_plain_string(schema: Json) -> bool:
    is_simple = not schema.keys() - _ANNOTATIONS - {"type", "enum", "const"}
    return is_simple and set() < types_of([schema]) <= {"string", "null"}


def _pairs(lark: _Lark, schema: Json, spelling: Spelling) -> str:
    assert spelling.pair
    before, after = spelling.pair
    definitions = {key: schema[key] for key in _DEFINITIONS if key in schema}
    pairs = []
    for key, choices in alternatives(schema).items():
        if _is_json(choices):
            value = json_rule(json.dumps(schema["properties"][key] | definitions))
            value = f"{lark.numbered('json', value)} {lark.text(after)}"
        elif words := _words(choices):
            value = f"({' | '.join(lark.text('WORD' + after, WORD=word) for word in words)})"
        else:
            value = f"{lark.until(after.strip())} {lark.text(after[len(after.rstrip()) :])}"
        pair = f"{lark.text(before, KEY=key)} {value}"
        pairs.append(pair if key in schema.get("required", ()) else f"({pair})?")
    return " ".join(pairs)


def _words(choices: list[Json]) -> list[str]:
    """Every value that an argument can have, as it is written. Nothing if they are not listed."""
    values = []
    for choice in choices:
        if not (choice.keys() & {"enum", "const"} or choice.get("type") == "null"):
            return []
        values += choice.get("enum", [choice.get("const")])
    return [value if isinstance(value, str) else json.dumps(value) for value in values]
