"""What the openai client gets is what the engine wrote."""

import base64
import json
from dataclasses import replace
from typing import Literal

import openai
import pydantic
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from app.api.adapters.chat import ChatBody
from app.engine.jobs import Generate, Prompt
from app.engine.options import Sampling
from app.messages import Message
from tests.api.harness import (
    CITY,
    HELLO,
    PNG,
    THOUGHT,
    TWO_CALLS,
    TWO_RESULTS,
    Engine,
    Service,
    call_of,
    joined,
)
from tests.engine.tiny_models import write_tiny_model

SEEDED = {"temperature": 1.0, "seed": 5, "max_tokens": 40}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": CITY}}
CLOCK = {"type": "function", "function": {"name": "clock"}}


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "Rome"]


def directly(engine, turns=None, max_tokens=12, **options):
    prompt = Prompt(turns or (Message.of("user", "Hello"),))
    job = Generate(prompt, Sampling(**options), max_tokens=max_tokens, ignore_eos=True)
    return engine.journal.wait(engine.worker.submit(job))


def text(completion):
    return completion.choices[0].message.content


def test_a_whole_reply(service, engine):
    completion, expected = service.ask(), directly(engine)
    ChatCompletion.model_validate(completion.to_dict())  # the client itself does not validate
    assert text(completion) == expected.text
    assert (completion.model, completion.choices[0].finish_reason) == (engine.name, "length")
    usage, prompt_tokens = completion.usage, expected.stats.prompt_tokens
    assert (usage.prompt_tokens, usage.completion_tokens) == (prompt_tokens, 12)
    assert usage.total_tokens == prompt_tokens + 12
    assert service.ask().usage.prompt_tokens_details.cached_tokens > 0


def test_a_streamed_reply(service):
    chunks = list(service.ask(stream=True, stream_options={"include_usage": True}, **SEEDED))
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict())
    assert joined(chunks) == text(service.ask(**SEEDED))
    assert len({chunk.id for chunk in chunks}) == 1
    *body, ending, usage = chunks
    assert body[0].choices[0].delta.role == "assistant"
    assert len(body) > 5
    assert all(not chunk.choices[0].finish_reason and not chunk.usage for chunk in body)
    assert ending.choices[0].finish_reason == "length"
    assert (usage.choices, usage.usage.completion_tokens) == ([], 40)


def test_a_stream_has_no_usage_unless_asked_and_ends_with_done(service):
    _, body = service.raw({"messages": HELLO, "stream": True})
    *events, done, rest = body.decode().split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    assert not any("usage" in json.loads(event.removeprefix("data: ")) for event in events)


def test_sampling_options_reach_the_engine(service, engine):
    standard = {"temperature": 1.5, "top_p": 0.9, "seed": 3}
    extra = {"top_k": 40, "min_p": 0.01, "repetition_penalty": 1.3}
    reply = text(service.ask(**standard, extra_body=extra))
    assert reply == directly(engine, **standard, **extra).text
    assert reply != text(service.ask(**standard | {"seed": 4}, extra_body=extra))


def test_what_a_request_leaves_out_comes_from_the_server(service, engine):
    service.served = replace(service.served, sampling=Sampling(1.0, seed=9), system_prompt="Be odd")
    turns = (Message.of("system", "Be odd"), Message.of("user", "Hello"))
    assert text(service.ask()) == directly(engine, turns, temperature=1.0, seed=9).text
    own = service.ask([{"role": "system", "content": "No"}, *HELLO], temperature=0)
    assert text(own) == directly(engine, (Message.of("system", "No"), turns[1])).text


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_both_names_for_the_token_limit(service, name):
    assert service.ask(**{name: 3}).usage.completion_tokens == 3


@pytest.mark.parametrize("form", [lambda stop: stop, lambda stop: ["never said", stop]])
def test_a_stop_string_ends_the_reply_and_is_left_out(service, form):
    whole = text(service.ask(**SEEDED))
    stop = next(char for char in whole[8:] if char.isascii())
    stopped = service.ask(stop=form(stop), **SEEDED)
    assert (text(stopped), stopped.choices[0].finish_reason) == (whole.split(stop)[0], "stop")
    assert joined(service.ask(stop=form(stop), stream=True, **SEEDED)) == text(stopped)


def test_text_parts_the_developer_role_and_a_reply_sent_back_whole(service, engine):
    earlier = service.ask().choices[0].message
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    messages = [{"role": "developer", "content": parts}, *HELLO, earlier.model_dump(), *HELLO]
    hello = Message.of("user", "Hello")
    turns = (
        Message.of("system", "One\nTwo"),
        hello,
        Message.of("assistant", earlier.content),
        hello,
    )
    assert text(service.ask(messages)) == directly(engine, turns).text


def test_options_that_ask_for_nothing_are_accepted(service):
    neutral = {"n": 1, "tools": [], "stop": None, "frequency_penalty": 0.0, "user": "me"}
    assert text(service.ask(response_format={"type": "text"}, **neutral)) == text(service.ask())


def test_reasoning_has_a_field_of_its_own(tmp_path):
    checkpoint = write_tiny_model("qwen3", tmp_path)
    settings = json.loads((tmp_path / "tokenizer_config.json").read_text())
    settings["chat_template"] += "{% if enable_thinking %}<think>\n{% endif %}"
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    engine = Engine(checkpoint)
    try:
        with Service(engine.worker, engine.name) as service:
            message = service.ask(reasoning_effort="high").choices[0].message
            written = engine.journal.wait(service.next_job()).text
            assert (message.reasoning_content, message.content) == (written.strip(), "")
            chunks = list(service.ask(reasoning_effort="high", stream=True))
            assert (joined(chunks, "reasoning_content"), joined(chunks)) == (written.strip(), "")
            plain = service.ask(reasoning_effort="none").choices[0].message
            assert plain.content
            assert not hasattr(plain, "reasoning_content")
    finally:
        engine.worker.close()


def test_the_loaded_model_is_listed(service):
    service.served = replace(service.served, name="owner/model")
    assert [model.id for model in service.client.models.list()] == ["owner/model"]
    assert service.client.models.retrieve("owner/model").object == "model"
    with pytest.raises(openai.NotFoundError):
        service.client.models.retrieve("another")
    service.served = None
    assert list(service.client.models.list()) == []
    assert service.refusal({"messages": HELLO})[0] == 503


def assembled(api, **options):
    with api.client.chat.completions.stream(model="any", **options) as stream:
        for event in stream:
            if event.type == "chunk":
                ChatCompletionChunk.model_validate(event.chunk.to_dict())
        return stream.get_final_completion()


def calls_in(completion):
    calls = completion.choices[0].message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


@pytest.mark.parametrize("ask", [Service.ask, assembled])
def test_a_round_of_parallel_calls(api, scripted, ask):
    scripted.wish = TWO_CALLS
    completion = ask(api, messages=HELLO, tools=[WEATHER])
    ChatCompletion.model_validate(completion.to_dict())
    said = completion.choices[0].message
    assert calls_in(completion) == [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]
    assert (said.reasoning_content, said.content) == ("Two cities.", "I will look.")
    assert completion.choices[0].finish_reason == "tool_calls"
    assert json.dumps(CITY) in scripted.prompt

    scripted.wish = "Go south."
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": result}
        for call, result in zip(said.tool_calls, ["Cold", "Warm"], strict=True)
    ]
    answer = ask(api, messages=[*HELLO, said, *reversed(results)], tools=[WEATHER])
    assert scripted.prompt.endswith(TWO_RESULTS)
    assert (text(answer), answer.choices[0].finish_reason) == ("Go south.", "stop")


def only(name, mode):
    tools = [{"type": "function", "function": {"name": name}}]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


@pytest.mark.parametrize(
    ("wish", "options", "called"),
    [
        (call_of("Oslo"), {"tool_choice": "none"}, []),
        (call_of("Oslo"), {"tool_choice": only("clock", "auto")}, []),
        (call_of("Oslo", "other"), {}, []),
        (call_of("Oslo"), {"tool_choice": CLOCK}, ["clock"]),
        ("<tool_call>", {"tool_choice": only("clock", "required")}, ["clock"]),
        ("X" + call_of("Oslo")[1:], {"tool_choice": "required"}, ["weather"]),
        (TWO_CALLS, {"parallel_tool_calls": False}, ["weather"]),
    ],
)
def test_the_choice_of_tools(api, scripted, wish, options, called):
    scripted.wish = wish
    completion = api.ask(tools=[WEATHER, CLOCK], **options)
    assert [name for name, _ in calls_in(completion)] == called
    assert called or text(completion) == wish


def test_typed_output_beside_strict_tools(api, scripted):
    def parsed(wish, **options):
        scripted.wish, tools = wish, [openai.pydantic_function_tool(Place, name="weather")]
        parse = api.client.chat.completions.parse
        reply = parse(model="any", messages=HELLO, response_format=Place, tools=tools, **options)
        return reply.choices[0].message

    assert parsed(THOUGHT + '{"city": "Rxxx" oops').parsed == Place(city="Rome")
    assert parsed(call_of("Oxxx")).tool_calls[0].function.parsed_arguments == Place(city="Oslo")
    with pytest.raises(openai.LengthFinishReasonError):
        parsed("", max_tokens=5)


def test_json_object(api, scripted):
    scripted.wish = '{"a": 1} and more'
    assert text(api.ask(response_format={"type": "json_object"})) == '{"a": 1}'


def test_tags_never_reach_the_client_and_the_reasoning_is_counted(api, scripted):
    scripted.wish = THOUGHT + "Four <"
    chunks = list(api.ask(stream=True, stream_options={"include_usage": True}))
    assert (joined(chunks, "reasoning_content"), joined(chunks)) == ("Two cities.", "Four <")
    reasoned = chunks[-1].usage.completion_tokens_details.reasoning_tokens
    assert len("Two cities.") <= reasoned <= len(THOUGHT)


def test_minus_one_lifts_the_servers_limit(api, scripted):
    scripted.wish, api.served = "More than four", replace(api.served, max_tokens=4)
    assert (text(api.ask()), text(api.ask(max_tokens=-1))) == ("More", "More than four")


def test_a_data_url_becomes_a_picture():
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
    body = {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}, picture]}]}
    (message,) = ChatBody.parse(json.dumps(body).encode()).to_request().prompt.messages
    assert (message.answer, message.attachments[0].data) == ("Hi", base64.b64decode(PNG))


@pytest.mark.filterwarnings("ignore:deprecated")  # by OpenAI, though editors still use it
def test_a_raw_prompt_is_continued_with_no_template_and_no_splitting(api, scripted):
    scripted.wish, prompt = f" {THOUGHT}1\n\ndef", "<|im_start|>x ="
    options = {"model": "any", "prompt": prompt, "stop": "\n\nd"}
    whole = api.client.completions.create(**options)
    Completion.model_validate(whole.to_dict())
    assert (scripted.prompt, whole.usage.prompt_tokens) == (prompt, 4)
    assert (whole.choices[0].text, whole.choices[0].finish_reason) == (f" {THOUGHT}1", "stop")
    chunks = list(api.client.completions.create(**options | {"prompt": [prompt]}, stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole.choices[0].text
    assert chunks[-1].choices[0].finish_reason == "stop"
