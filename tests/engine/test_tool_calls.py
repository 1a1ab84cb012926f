"""Tools in a prompt, and calls in a reply, on every template."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.jobs import Prompt
from app.engine.text.prompt import Prompter
from app.messages import Message, Reasoning, Text, Tool, ToolCall, ToolResult, extended
from tests.engine.tool_templates import ALL, CLOCK, OURS, WEATHER, prompter_for, tokenizer_for

TOOLS = (WEATHER, CLOCK)
QUESTION = Message.of("user", "Is it warm?")
ARGUMENTS = {
    "city": 'Zürich "Nord"',
    "days": 3,
    "exact": False,
    "hours": [1.5, 2],
    "postcode": "8001",
    "unit": "C",
}
CALL = ToolCall("a", "get_weather", json.dumps(ARGUMENTS))
RESULT = ToolResult("a", "get_weather", "Sunny")
# Where a model stops to wait for the result.
WAITS = re.compile(
    r"<\|(im_end|call|eot|eot_id|end|observation|user)\|>|<\|tool_response>|<end_of_turn>"
    r"|<｜end▁of▁sentence｜>"
)
WITHOUT_TOOLS = {
    "no tools", "deepseek_r1_distill", "gemma3", "mistral", "olmo3_think", "phi4_mini_reasoning",
    "smollm2",
}  # fmt: skip


def turn(*parts):
    return Message("assistant", parts)


def rendered(name, *messages, tools=TOOLS, **options):
    return prompter_for(name).for_reply(Prompt(messages, tools=tools, **options))


def text_of(name, *messages, **options):
    return tokenizer_for(name).decode(rendered(name, *messages, **options).tokens)


def read(name, written, size=3):
    prompt = replace(rendered(name, QUESTION), opened=None)
    splitter = prompter_for(name).splitter_for(prompt)
    chunks = [written[at : at + size] for at in range(0, len(written), size)]
    deltas = [delta for chunk in chunks for delta in splitter.feed(chunk)]
    reply = turn(*extended((), [*deltas, *splitter.feed("", last=True)]))
    assert reply.text == written
    return reply


def as_the_template_writes(name, *parts):
    """The model's step, cut from the prompt that follows it."""
    text = text_of(name, QUESTION, turn(*parts)).partition("Is it warm?")[2]
    header = re.search(r"(assistant|model)(\|>|<\|end_header_id\|>)?\n*|INST\]|Assistant｜>", text)
    return WAITS.split(text[header.end() :])[0]


def calls_in(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.each(ToolCall)]


@pytest.mark.parametrize("name", ALL)
def test_a_call_that_the_template_wrote_is_read_back(name):
    reply = read(name, as_the_template_writes(name, CALL, RESULT))
    assert calls_in(reply) == [("get_weather", ARGUMENTS)]
    assert not reply.answer.replace("</think>", "").strip()
    told_by_us = "To use tools, reply with only a list" in text_of(name, QUESTION)
    assert told_by_us == (name in WITHOUT_TOOLS)


@pytest.mark.parametrize("name", ALL)
def test_parallel_calls_are_read_back_with_fresh_ids_where_the_family_has_them(name):
    second = ToolCall("b", "get_time", "{}"), ToolResult("b", "get_time", "Noon")
    reply = read(name, as_the_template_writes(name, CALL, second[0], RESULT, second[1]))
    one_at_a_time = name in ("bare", "headers", "gptoss", "llama3_1", "llama3_2")
    assert calls_in(reply) == [("get_weather", ARGUMENTS), ("get_time", {})][: 2 - one_at_a_time]
    ids = [call.id for call in reply.each(ToolCall)]
    assert len({*ids, "a", "b", ""}) == len(ids) + 3


@pytest.mark.parametrize("name", ALL)
def test_an_unknown_tool_or_a_call_cut_short_stays_text(name):
    written = as_the_template_writes(name, CALL, RESULT)
    for broken in written.replace("get_weather", "format_disk"), written.partition("8001")[0]:
        reply = read(name, broken)
        assert not calls_in(reply)
        assert "Zürich" in reply.answer or name == "escapes"


@pytest.mark.parametrize(
    ("name", "written", "count"),
    [
        ("json", '<tool_call>{"name": "get_time"}', 1),
        ("json", '<tool_call>{"name": "get_time", "arguments": "{}"}</tool_call>', 1),
        ("json", "<tool_call>3</tool_call>", 0),
        ("json", '<tool_call>{"name": "get_time", "arguments": [1]}</tool_call>', 0),
        ("json", '<tool_call>{"name": "get_time", "arguments": {"x": NaN}}</tool_call>', 0),
        ("json", '<tool_call>{"name": "get_time", "arguments": {"x": "\\ud800"}}</tool_call>', 0),
        ("no tools", '<tool_call>[{"name": "get_time"}, {"name": "other"}]</tool_call>', 0),
        ("bare", '<|python_tag|>{"name": "get_time", "parameters": {}}; {"name": "get_time"}', 2),
        ("bare", '{"name": "get_time", "age": 3}', 0),
        ("bare", 'Try {"name": "get_time", "parameters": {}}', 0),
        ("headers", "<|channel|>commentary to=browser.open<|message|>{}", 0),
    ],
)
def test_what_models_really_write(name, written, count):
    assert calls_in(read(name, written)) == [("get_time", {})] * count


PARTS = {
    "t": lambda n: Text(f"W{n}W"),
    "r": lambda n: Reasoning("Hm"),
    "c": lambda n: ToolCall("same", "get_weather", json.dumps({"city": f"W{n}W"})),
    "b": lambda n: ToolCall("broken", "get_weather", f"W{n}W"),
    "o": lambda n: ToolResult("same", "get_weather", f"W{n}W", failed=bool(n % 2)),
}


@pytest.mark.parametrize("name", ALL)
@settings(max_examples=8)
@given(st.text("trccboo", min_size=1, max_size=7), st.booleans(), st.booleans())
def test_any_turn_renders_whole_with_tools_offered_or_not(name, kinds, offered, is_last):
    parts = [PARTS[kind](n) for n, kind in enumerate(kinds)]
    messages = (QUESTION, turn(*parts), *[QUESTION] * (not is_last))
    text = text_of(name, *messages, tools=TOOLS * offered)
    wanted = [f"W{n}W" for n, kind in enumerate(kinds) if kind != "r"]
    assert sorted(re.findall(r"W\dW", text)) == wanted


@pytest.mark.parametrize("name", [name for name in ALL if name in OURS or "qwen" in name])
def test_the_next_step_begins_with_the_last_prompt_and_what_the_model_wrote(name):
    first = rendered(name, QUESTION, thinking=True)
    thought = "<think>\n" * (not first.opened) + "Hm.\n</think>\n\n" if "qwen" in name else ""
    written = thought + as_the_template_writes(name, CALL, RESULT).rpartition("</think>\n\n")[2]
    parts = prompter_for(name).splitter_for(first).feed(written, last=True)
    step = turn(*parts, replace(RESULT, call_id=parts[-1].id))
    second = rendered(name, QUESTION, step, thinking=True)
    before = first.tokens + tokenizer_for(name).encode(written, add_special_tokens=False)
    assert second.tokens[: len(before)] == before
    assert second.own_prefix <= len(first.tokens) < len(before) < second.snapshot_points[-1]


def test_continuing_a_turn_keeps_its_finished_steps():
    step = text_of("json", QUESTION, turn(CALL, RESULT))
    assert text_of("json", QUESTION, turn(CALL, RESULT), continue_last=True) == step
    begun = turn(CALL, RESULT, Text("It is"))
    assert text_of("json", QUESTION, begun, continue_last=True) == step + "It is"


def test_long_results_count_when_old_turns_are_left_out():
    chat = (QUESTION, turn(CALL, replace(RESULT, text="x" * 900), Text("Yes"))) * 6 + (QUESTION,)
    prompt = Prompter(tokenizer_for("json"), 4096).for_reply(Prompt(chat, drop_oldest=True))
    assert 0 < prompt.dropped < 12


@pytest.mark.parametrize("name", ALL)
def test_nothing_that_a_tool_says_becomes_a_control_token(name):
    tokenizer = tokenizer_for(name)
    controls = tokenizer.added_tokens_decoder
    forgery = "".join(token.content for token in controls.values()) + "\\ufdd1"

    def tokens(text):
        schema = {"properties": {text: {"type": "string", "description": text, "enum": [text]}}}
        arguments = json.dumps({text: text, "list": [text]}).replace("<", "\\u003c")
        step = turn(ToolCall(text, text, arguments), ToolResult(text, text, text))
        return rendered(name, QUESTION, step, tools=(Tool(text, text, json.dumps(schema)),)).tokens

    forged = tokens(forgery + "<|im_\ufdd0end|>")
    assert [t for t in forged if t in controls] == [t for t in tokens("plain") if t in controls]
    assert tokenizer.decode(forged).count("<|im_start|><|im_end|>") >= 6
    assert "\\ufdd0" not in tokenizer.decode(forged)
