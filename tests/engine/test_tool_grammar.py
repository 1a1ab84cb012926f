"""Enforced calls: a model that writes noise still makes valid ones, in every family's format."""

import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import jsonschema
import mlx.core as mx
import numpy as np
import pytest

from app.engine.events import Failed
from app.engine.jobs import Generate, Prompt
from app.engine.scheduler import Scheduler
from app.errors import UserError
from app.messages import Message, Tool, ToolCall
from tests.engine.scripted import OFF, load, write
from tests.engine.test_tool_calls import (
    ARGUMENTS,
    CALL,
    QUESTION,
    RESULT,
    as_the_template_writes,
    calls_in,
)
from tests.engine.tiny_models import write_tiny_model
from tests.engine.tool_templates import ALL, CLOCK, OURS, WEATHER, tokenizer_for

FORMATS = [*OURS, "qwen3_8", "glm4_7", "glm4moe", "gemma4_v10", "gptoss", "muse_glimmer"]
FORMATS = [name for name in FORMATS if name in ALL and name != "escapes"]
THOUGHTS = {
    "headers": "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant",
    "gptoss": "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant",
    "muse_glimmer": " to=self<|message|>Hm<|eom|><|start|>assistant",
}
FINAL = dict.fromkeys(THOUGHTS, "<|channel|>final<|message|>")
FINAL["muse_glimmer"] = " to=user<|message|>"
STRICT = replace(WEATHER, strict=True)
CODE = {"type": "string", "pattern": "^[A-Z]{3}$"}
AIRPORT = Tool("fly", "", json.dumps({"properties": {"to": CODE}, "required": ["to"]}), True)


@pytest.fixture(scope="module")
def reply(tmp_path_factory):
    tiny = load(write_tiny_model("llama", tmp_path_factory.mktemp("tiny")), "none")

    @cache
    def scheduler_for(name):
        tokenizer, scores = tokenizer_for(name), []
        runner = SimpleNamespace(kinds=(), run=lambda _, layout: scores[-1](layout.positions))
        changes = {"tokenizer": tokenizer, "vocab_size": len(tokenizer), "context_limit": 9000}
        return Scheduler(replace(tiny, runner=runner, **changes)), scores

    def reply(name, wish, tools=(STRICT, CLOCK), noise=None, **options):
        """The model wants to write `wish` and to stop. With `noise`, to write at random."""
        (scheduler, scores), tokenizer = scheduler_for(name), tokenizer_for(name)
        prompt = Prompt((QUESTION,), thinking=False, tools=tools)
        start = scheduler.prompter.for_reply(prompt).size - 1
        wished = tokenizer.encode(THOUGHTS.get(name, "") + wish, add_special_tokens=False)
        logits = np.random.default_rng(noise).gumbel(size=(500, len(tokenizer)))
        logits[np.arange(len(wished)), wished] += 50
        logits[len(wished) :, tokenizer.eos_token_id] += 50
        logits[:, [*b'"]}', *tokenizer.added_tokens_decoder]] += 4  # so that values end
        if name in ("pairs", "qwen3_8", "muse_glimmer"):  # whose values end in plain text
            ending = b"</atem:parameter>" if "muse" in name else b"</parameter>"
            rows = np.arange(len(wished), 500)
            logits[rows, np.resize(list(ending), len(rows))] += 20
        scores.append(lambda at: mx.array(logits[np.maximum(np.array(at) - start, 0)])[None])
        return write(scheduler, Generate(prompt, speculation=OFF, max_tokens=500, **options))

    return reply


def message_of(written):
    assert written.finished.reason == "stop"
    return Message("assistant", written.finished.parts)


def own_call(name, call=CALL):
    if name in ("headers", "gptoss"):  # as the model writes it; its template has another order
        name = "headers"
    written = as_the_template_writes(name, call, RESULT)
    return written.rpartition("</think>")[2].lstrip("\n")


@pytest.mark.parametrize("name", [n for n in FORMATS if n not in ("gemma4_v10", "drops calls")])
def test_a_strict_call_in_the_familys_own_syntax_passes_unchanged(reply, name):
    message = message_of(reply(name, own_call(name)))
    assert message.text == THOUGHTS.get(name, "").lstrip() + own_call(name)
    assert calls_in(message) == [("get_weather", ARGUMENTS)]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("tool", "noise"), [(STRICT, 1), (AIRPORT, 2)], ids=["plain", "pattern"])
def test_a_required_call_is_valid_whatever_the_model_wants(reply, name, tool, noise):
    options = {"required_tools": (tool.name,), "parallel_calls": False}
    ((called, arguments),) = calls_in(message_of(reply(name, "", (CLOCK, tool), noise, **options)))
    assert called == tool.name
    jsonschema.validate(arguments, json.loads(tool.parameters))


@pytest.mark.parametrize("name", FORMATS)
def test_strict_tools_leave_an_answer_free_and_a_schema_binds_it(reply, name):
    final = FINAL.get(name, "")
    assert message_of(reply(name, final + "It is <warm>.")).answer == "It is <warm>."
    schema = json.dumps({"properties": {"name": {"const": "go"}}, "additionalProperties": False})
    typed = message_of(reply(name, final + '{"name": "no"} or so', schema=schema))
    assert typed.answer == '{"name": "go"}'


@pytest.mark.parametrize("name", ["no tools", "pairs", "bare", "headers"])
def test_a_schema_leaves_the_tools_callable(reply, name):
    written = reply(name, own_call(name), (WEATHER,), schema='{"type": "object"}')
    assert calls_in(message_of(written)) == [("get_weather", ARGUMENTS)]


@pytest.mark.parametrize("name", ["json", "no tools", "bare"])
def test_a_strict_call_cannot_leave_its_schema(reply, name):
    wrong = own_call(name).replace('"C"', '"K"')
    ((_, arguments),) = calls_in(message_of(reply(name, wrong, parallel_calls=False)))
    assert arguments["unit"] in "CF"


@pytest.mark.parametrize("name", ["json", "no tools", "no end tag"])
@pytest.mark.parametrize("tool", [WEATHER, STRICT], ids=["free", "strict"])
def test_parallel_calls_can_be_ruled_out(reply, name, tool):
    short = ToolCall("a", "get_weather", '{"city": "Oslo"}')
    twice = as_the_template_writes(name, short, short, RESULT, RESULT)
    assert len(calls_in(message_of(reply(name, twice, (tool,))))) == 2
    assert len(calls_in(message_of(reply(name, twice, (tool,), parallel_calls=False)))) == 1


def test_only_a_strict_tool_is_refused_for_its_schema(reply):
    odd = Tool("odd", "", '{"properties": {"a": {"uniqueItems": true}}}')
    call = '<tool_call>\n{"name": "odd", "arguments": {"a": [1]}}\n</tool_call>'
    assert calls_in(message_of(reply("json", call, (odd,), required_tools=("odd",))))
    (failed,) = reply("json", call, (replace(odd, strict=True),)).of(Failed)
    assert "odd" in failed.message
    assert "uniqueItems" in failed.message
    with pytest.raises(UserError, match="not among"):
        Generate(Prompt((QUESTION,), tools=(odd,)), required_tools=("even",))
