"""/v1/responses, through the openai client."""

import base64
import json
from typing import Literal

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from app.api.adapters.responses import ResponsesBody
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

WEATHER = {"type": "function", "name": "weather", "parameters": CITY, "strict": True}
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


class Place(pydantic.BaseModel):
    city: Literal["Oslo", "Rome"]


def whole(api, **options):
    response = api.client.responses.create(model="any", **options)
    Response.model_validate(response.to_dict())  # the client itself does not validate
    return response


def assembled(api, **options):
    with api.client.responses.stream(model="any", **options) as stream:
        return stream.get_final_response()


@pytest.mark.parametrize("ask", [whole, assembled])
def test_a_round_of_parallel_calls(api, scripted, ask):
    scripted.wish = TWO_CALLS
    response = ask(api, input="Hello", instructions="Be brief.", tools=[WEATHER])
    thought, _, *calls = response.output
    assert (thought.content[0].text, response.output_text) == ("Two cities.", "I will look.")
    assert [json.loads(call.arguments)["city"] for call in calls] == ["Oslo", "Rome"]
    assert "system\nBe brief." in scripted.prompt

    scripted.wish = "Go south."
    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": result}
        for call, result in zip(calls, ["Cold", "Warm"], strict=True)
    ]
    answer = ask(api, input=[*HELLO, *response.output, *results], tools=[WEATHER])
    assert scripted.prompt.endswith(TWO_RESULTS)
    assert (answer.output_text, answer.status) == ("Go south.", "completed")
    assert answer.usage.output_tokens == len("Go south.")


def test_the_events_are_valid_numbered_and_add_up(api, scripted):
    scripted.wish = TWO_CALLS
    events = list(api.client.responses.create(input="Hi", tools=[WEATHER], stream=True))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    for event in {event.type: event for event in events}.values():
        EVENT.validate_python(event.to_dict())
    for item in events[-1].response.output:
        deltas = [e.delta for e in events if e.type.endswith("delta") and e.item_id == item.id]
        assert "".join(deltas) == (getattr(item, "arguments", "") or item.content[0].text)


def test_typed_output_and_a_named_tool(api, scripted):
    scripted.wish = THOUGHT.strip() + '{"city": "Rxxx" oops'
    parsed = api.client.responses.parse(input="Hi", text_format=Place, reasoning={"effort": "low"})
    assert parsed.output_parsed == Place(city="Rome")
    assert parsed.text.format.schema_["required"] == ["city"]
    assert (scripted.job.prompt.thinking, scripted.job.prompt.effort) == (True, "low")
    scripted.wish = "X" + call_of("Oslo")[1:]
    choice = {"type": "function", "name": "weather"}
    (call,) = whole(api, input="Hi", tools=[WEATHER], tool_choice=choice).output
    assert call.name == "weather"


def test_a_reply_that_is_cut_is_incomplete(api, scripted):
    scripted.wish = "More than four"
    response = whole(api, input="Hi", max_output_tokens=4, store=True, include=[])
    assert (response.status, response.output[0].status) == ("incomplete", "incomplete")
    assert response.incomplete_details.reason == "max_output_tokens"


def test_a_data_url_becomes_a_picture():
    picture = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "low"}
    body = json.dumps({"input": [{"role": "user", "content": [picture]}]}).encode()
    (message,) = ResponsesBody.parse(body).to_request().prompt.messages
    assert message.attachments[0].data == base64.b64decode(PNG)


def test_a_stream_that_fails_raises_in_the_client(dense_model):
    engine = Engine(dense_model)
    with Service(engine.worker, engine.name) as service:
        stream = service.client.responses.create(input="Hi", max_output_tokens=2000, stream=True)
        engine.worker.submit(Unload())
        with pytest.raises(openai.APIError, match="cut off"):
            list(stream)
    engine.worker.close()
