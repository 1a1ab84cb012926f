"""What cannot be honoured is refused in OpenAI's error shape, and the server carries on."""

import json
from contextlib import suppress

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.api.errors import ApiError
from app.api.request import ChatRequest, Served, parse_request
from app.engine.options import Sampling
from app.errors import UserError
from tests.api.harness import HELLO, Service

TOOL = {"type": "function", "function": {"name": "f", "arguments": "{}"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
SCHEMA = {"type": "json_schema", "json_schema": {"name": "x", "schema": {}}}


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"tools": [TOOL]}, "tools"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"n": 2}, "n"),
        ({"response_format": SCHEMA}, "response_format"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"logprobs": True}, "logprobs"),
        ({"logit_bias": {"1": 5}}, "logit_bias"),
        ({"extra_body": {"mirostat": 2}}, "mirostat"),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "messages[0].content"),
        ({"messages": [{"role": "tool", "content": "4"}]}, "messages[0].role"),
        ({"messages": [{"role": "assistant", "tool_calls": [TOOL]}]}, "messages[0].tool_calls"),
    ],
)
def test_unsupported_features(service, options, param):
    with pytest.raises(openai.BadRequestError, match="not supported") as caught:
        service.ask(**options)
    assert (caught.value.param, caught.value.code) == (param, "unsupported_parameter")


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b'{"messages": [',
        b"[]",
        b"\xff\xfe",
        pytest.param(b"[" * 5000, id="deep"),
        b'{"messages": [{"role": "user", "content": "\\ud800"}]}',
        b'{"messages": [{"role": "user", "content": "x"}], "temperature": NaN}',
        {"messages": []},
        {"messages": [{"role": "user"}]},
        {"messages": [{"role": "user", "content": [3]}]},
        {"messages": HELLO, "temperature": -1},
        {"messages": HELLO, "stream": "yes"},
        {"messages": HELLO, "max_tokens": 0},
        {"messages": HELLO, "seed": 2**70},
        {"messages": HELLO, "stop": [""]},
    ],
)
def test_malformed_requests(service, body):
    status, error = service.refusal(body)
    assert (status, error["type"]) == (400, "invalid_request_error")


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["role", "content", "type", "text"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=150)
@given(st.sampled_from([*ChatRequest.model_fields, *ChatRequest.neutral]), JUNK)
def test_any_value_gives_a_job_or_a_refusal(key, value):
    with suppress(ApiError, UserError):
        body = json.dumps({"messages": HELLO, key: value}).encode()
        assert parse_request(body).to_job(Served("model", Sampling())).prompt.messages


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_that_is_too_long(service, stream):
    with pytest.raises(openai.BadRequestError) as caught:
        service.ask([{"role": "user", "content": "long " * 1000}], stream=stream)
    assert caught.value.code == "context_length_exceeded"
    assert service.ask().choices


def test_the_limit_on_a_body_is_8_mb(service):
    body = json.dumps({"messages": HELLO}).encode()
    assert service.raw(body.ljust(8 * 2**20))[0] == 200
    assert service.refusal(body.ljust(8 * 2**20 + 1))[0] == 413


def test_other_routes(service):
    assert service.refusal({}, path="/v1/embeddings")[0] == 404
    assert service.refusal(method="GET")[0] == 405


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "localhost.example.com:80"},
        {"Origin": "https://example.com"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
    ],
)
def test_a_web_page_cannot_use_it(service, headers):
    assert service.refusal({"messages": HELLO}, headers)[0] == 403
    assert service.refusal(None, headers, "GET", "/v1/models")[0] == 403


def test_the_servers_own_names_are_not_foreign(service):
    own = {"Host": f"LocalHost:{service.port}", "Origin": f"http://127.0.0.1:{service.port}"}
    assert service.raw({"messages": HELLO}, own)[0] == 200


def test_a_key_is_demanded_once_there_is_one(engine):
    with Service(engine.worker, engine.name, key="secret") as service:
        assert service.ask().choices
        assert service.refusal({"messages": HELLO})[0] == 401
        assert service.refusal({"messages": HELLO}, {"Authorization": "Bearer é"})[0] == 401
        with pytest.raises(openai.AuthenticationError):
            service.client.with_options(api_key="secre").models.list()


@pytest.mark.parametrize(
    ("asked", "flags", "expected"),
    [
        ({}, {}, Sampling(1.0, presence_penalty=1.5)),
        ({"seed": 1}, {}, Sampling(1.0, seed=1, presence_penalty=1.5)),
        ({"reasoning_effort": "none"}, {}, Sampling(0.7, presence_penalty=1.0)),
        ({"temperature": 0.0}, {}, Sampling()),
        ({"frequency_penalty": 0.5}, {}, Sampling(1.0, frequency_penalty=0.5)),
        ({"top_k": 5}, {"presence_penalty": 0.2}, Sampling(1.0, top_k=5, presence_penalty=0.2)),
    ],
)
def test_a_request_that_names_its_sampling_gets_no_penalty_unasked(asked, flags, expected):
    thinking = Sampling(1.0, presence_penalty=1.5)
    served = Served(
        "m", Sampling(0.7, presence_penalty=1.0), thinking_sampling=thinking, flags=flags
    )
    said = {"role": "assistant", "content": "Yes", "reasoning_content": "Hm"}
    job = parse_request(json.dumps({"messages": [said], **asked}).encode()).to_job(served)
    assert job.sampling == expected
    assert (job.prompt.messages[0].reasoning, job.prompt.messages[0].answer) == ("Hm", "Yes")
