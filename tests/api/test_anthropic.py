"""/v1/messages, through the anthropic client."""

import base64
import json
from typing import Literal

import anthropic
import pydantic
import pytest
from anthropic.types import Message, ModelInfo

from app.api.adapters.anthropic import MessagesBody
from app.engine.jobs import Unload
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
)

WEATHER = {"name": "weather", "input_schema": CITY, "cache_control": {"type": "ephemeral"}}
THINKING = {"type": "enabled", "budget_tokens": 1024}
USUAL = {"model": "any", "max_tokens": 400, "messages": HELLO}


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "Rome"]


def whole(api, **options):
    message = api.anthropic.messages.create(**USUAL | options)
    Message.model_validate(message.to_dict())  # the client itself does not validate
    return message


def assembled(api, **options):
    with api.anthropic.messages.stream(**USUAL | options) as stream:
        return stream.get_final_message()


@pytest.mark.parametrize("ask", [whole, assembled])
def test_a_round_of_parallel_calls(api, scripted, ask):
    scripted.wish, options = TWO_CALLS, {"tools": [WEATHER], "thinking": THINKING}
    message = ask(api, system="Be brief.", **options)
    thought, said, *calls = message.content
    assert (thought.thinking, said.text) == ("Two cities.", "I will look.")
    assert [call.input for call in calls] == [{"city": "Oslo"}, {"city": "Rome"}]
    assert message.stop_reason == "tool_use"
    assert "system\nBe brief." in scripted.prompt

    scripted.wish = "Go south."
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": result}
        for call, result in zip(calls, ["Cold", [{"type": "text", "text": "Warm"}]], strict=True)
    ]
    turns = [
        {"role": "assistant", "content": message.content},
        {"role": "user", "content": results},
    ]
    answer = ask(api, messages=[*HELLO, *turns], **options)
    assert scripted.prompt.endswith(TWO_RESULTS)
    assert (answer.content[0].text, answer.stop_reason) == ("Go south.", "end_turn")
    assert answer.usage.output_tokens == len("Go south.")


@pytest.mark.parametrize("ask", [whole, assembled])
def test_how_a_reply_ends_and_that_thinking_comes_only_if_asked(api, scripted, ask):
    scripted.wish = THOUGHT + "One, two; three"
    stopped = ask(api, stop_sequences=["never", "; t"])
    assert [block.text for block in stopped.content] == ["One, two"]
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "; t")
    assert scripted.job.prompt.thinking is False
    assert ask(api, max_tokens=3).stop_reason == "max_tokens"


@pytest.mark.parametrize("choice", [{"type": "any"}, {"type": "tool", "name": "weather"}])
def test_a_call_can_be_required_and_be_the_only_one(api, scripted, choice):
    scripted.wish = "X" + call_of("Oslo")[1:] + "\n" + call_of("Rome")
    message = whole(api, tools=[WEATHER], tool_choice=choice | {"disable_parallel_tool_use": True})
    assert [block.input for block in message.content] == [{"city": "Oslo"}]


def test_typed_output(api, scripted):
    scripted.wish = '{"city": "Rxxx" oops'
    message = api.anthropic.messages.parse(**USUAL, output_format=Place)
    assert message.parsed_output == Place(city="Rome")


def test_a_last_message_of_the_assistants_is_continued(api, scripted):
    scripted.wish = " two"
    message = whole(api, messages=[*HELLO, {"role": "assistant", "content": "One,"}])
    assert scripted.prompt.endswith("assistant\nOne,")
    assert message.content[0].text == " two"


def test_tokens_are_counted_as_a_reply_would_read_them(api):
    counted = api.anthropic.messages.count_tokens(model="any", messages=HELLO, tools=[WEATHER])
    whole(api, tools=[WEATHER])
    usage = whole(api, tools=[WEATHER]).usage
    assert usage.cache_read_input_tokens > 0
    assert counted.input_tokens == usage.input_tokens + usage.cache_read_input_tokens


def test_pictures_come_from_the_user_or_from_a_tool():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    call = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [image]}
    turns = zip(["user", "assistant", "user"], [image, call, result], strict=True)
    body = json.dumps({"messages": [{"role": role, "content": [block]} for role, block in turns]})
    first, _, last = MessagesBody.parse(body.encode()).to_request().prompt.messages
    assert first.attachments[0].data == last.attachments[0].data == base64.b64decode(PNG)


LINKED = {"type": "image", "source": {"type": "url", "url": "http://127.0.0.1:1/cat.png"}}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search_2025"),
        ({"messages": [{"role": "user", "content": [LINKED]}]}, "source.type: 'url' is not"),
        ({"messages": [{"role": "user", "content": [{"type": "document"}]}]}, "document"),
        ({"container": "c"}, "container"),
        ({"messages": [{"role": "user", "content": "long " * 1000}]}, "context"),
    ],
)
def test_refusals_have_anthropics_shape(api, options, named):
    with pytest.raises(anthropic.BadRequestError, match=named) as caught:
        whole(api, **options)
    body = caught.value.body
    assert (body["type"], body["error"]["type"]) == ("error", "invalid_request_error")


def test_its_own_key_header_its_list_of_models_and_a_stream_that_fails(dense_model):
    engine = Engine(dense_model)
    with Service(engine.worker, engine.name, key="secret") as service:
        (model,) = service.anthropic.models.list()
        assert ModelInfo.model_validate(model.to_dict()).id == engine.name
        with pytest.raises(anthropic.AuthenticationError, match="x-api-key"):
            service.anthropic.with_options(api_key="other").messages.create(**USUAL)
        stream = service.anthropic.messages.create(**USUAL | {"max_tokens": 2000}, stream=True)
        engine.worker.submit(Unload())
        with pytest.raises(anthropic.APIStatusError, match="cut off"):
            list(stream)
    engine.worker.close()
