"""Small templates of our own for each way of calling tools, and the model makers' if at hand."""

import json
import re
import tempfile
from functools import cache
from pathlib import Path

from mlx_lm.utils import load_tokenizer

from app.engine.text.prompt import Prompter
from app.messages import Tool
from tests.engine.tiny_models import TEMPLATE, _write_tokenizer

PUBLISHED = Path(__file__).parents[3] / "shared" / "templates"


def _ours(call, before_calls="{{ m.content }}", remark=""):
    return (
        "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% if m.tool_calls %}" + before_calls + "{% else %}{{ m.content }}{% endif %}"
        "{% for each in m.tool_calls %}{% set tool_call = each.function %}" + call + "{% endfor %}"
        "<|im_end|>\n{% endfor %}<|im_start|>assistant\n{# " + remark + " #}"
    )


_NAME, _ARGUMENTS = "{{ tool_call.name }}", "{{ tool_call.arguments | tojson }}"
_ONLY_ONE = "{{ raise_exception('one call') if m.tool_calls | length > 1 else '' }}"
OURS = {
    "no tools": TEMPLATE,
    "json": _ours(
        "{{ '\\n' if not loop.first }}"
        f'<tool_call>\n{{"name": "{_NAME}", "arguments": {_ARGUMENTS}}}\n</tool_call>'
    ),
    "pairs": _ours(
        "{{ '\\n' if not loop.first }}"
        f"<tool_call>\n<function={_NAME}>\n{{% for k, v in tool_call.arguments.items() %}}"
        "<parameter={{ k }}>\n{{ v if v is string else v | tojson }}\n</parameter>\n{% endfor %}"
        "</function>\n</tool_call>"
    ),
    "no end tag": _ours(f"[TOOL_CALLS]{_NAME}[ARGS]{_ARGUMENTS}"),
    "drops calls": _ours("", remark="<|tool_list_start|>"),
    "bare": _ours(f'{{"name": "{_NAME}", "parameters": {_ARGUMENTS}}}', _ONLY_ONE, "ipython"),
    "headers": _ours(
        f"<|channel|>commentary to=functions.{_NAME} <|constrain|>json<|message|>{_ARGUMENTS}",
        _ONLY_ONE,
        "<|start|><|end|><|call|>",
    ),
    "escapes": _ours(
        f'<tool_call>\n{{"name": "{_NAME}", "arguments": '
        "{{ tool_call.arguments | tojson(ensure_ascii=true) }}}\n</tool_call>"
    ),
}
ALL = OURS | {path.stem: path.read_text() for path in sorted(PUBLISHED.glob("*.jinja"))}

_CONTROL = re.compile(
    r"<[|｜][^ <>]{1,30}>|<\w+\|>|\[/?[A-Z_]{3,}\]|</?(?:think|tool_call|tool_response|arg_\w+)>"
)
_WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Where"},
        "days": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "exact": {"type": "boolean"},
        "hours": {"type": "array", "items": {"type": "number"}},
        "postcode": {"type": "string"},
        "unit": {"$ref": "#/$defs/unit"},
    },
    "required": ["city"],
    "additionalProperties": False,
    "$defs": {"unit": {"enum": ["C", "F"]}},
}
WEATHER = Tool("get_weather", "The forecast", json.dumps(_WEATHER))
CLOCK = Tool("get_time", "", '{"type": "object", "properties": {}, "additionalProperties": false}')


@cache
def tokenizer_for(name):
    """One token a byte, and a control token for each tag that the real tokenizer has one for."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_tokenizer(folder)
        (folder / "chat_template.jinja").write_text(ALL[name])
        tokenizer = load_tokenizer(folder)
    tokenizer.bos_token = "<|endoftext|>"
    tokenizer.add_tokens(sorted(set(_CONTROL.findall(ALL[name]))), special_tokens=True)
    return tokenizer


@cache
def prompter_for(name):
    return Prompter(tokenizer_for(name), 100_000)
