"""What cannot be honoured is refused in OpenAI's error shape, and the server carries on."""

import json
from contextlib import closing, suppress

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.api.adapters.anthropic import MessagesBody
from app.api.adapters.chat import ChatBody
from app.api.adapters.completions import CompletionsBody
from app.api.adapters.responses import ResponsesBody
from app.api.errors import ApiError
from app.api.request import Served
from app.engine.options import Sampling
from app.errors import UserError
from app.settings import parse_origin
from tests.api.harness import HELLO, Service

TOOL = {"type": "function", "function": {"name": "f"}}
CHAT, RAW, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/responses"
SMALLEST = {CHAT: {"messages": HELLO}, RAW: {"prompt": "x"}, RESPONSES: {"input": "x"}}
LINK = "http://127.0.0.1:1/cat.png"


def saying(part):
    return {"messages": [{"role": "user", "content": [part]}]}


def picture(url):
    return saying({"type": "image_url", "image_url": {"url": url}})


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        (CHAT, {"n": 2}, "n"),
        (CHAT, {"logprobs": True}, "logprobs"),
        (CHAT, {"logit_bias": {"1": 5}}, "logit_bias"),
        (CHAT, {"mirostat": 2}, "mirostat"),
        (CHAT, {"functions": [{"name": "f"}]}, "functions"),
        (CHAT, {"tools": [{"type": "custom", "custom": {}}]}, "tools[0].type"),
        (CHAT, {"response_format": {"type": "grammar"}}, "response_format"),
        (CHAT, saying({"type": "input_audio"}), "messages[0].content[0]"),
        (CHAT, picture(LINK), "messages[0].content[0].image_url.url"),
        (CHAT, {"messages": [{"role": "function", "content": "4"}]}, "messages[0]"),
        (RAW, {"suffix": "end"}, "suffix"),
        (RAW, {"echo": True}, "echo"),
        (RAW, {"prompt": [1, 2]}, "prompt"),
        (RESPONSES, {"previous_response_id": "resp_1"}, "previous_response_id"),
        (RESPONSES, {"background": True}, "background"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "a"}]}, "input[0]"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "tools[0].type"),
        (RESPONSES, {"tools": [{"type": "mcp", "server_url": LINK}]}, "tools[0].type"),
        (RESPONSES, {"include": ["message.output_text.logprobs"]}, "include[0]"),
    ],
)
def test_unsupported_features(service, path, fields, param):
    status, error = service.refusal(SMALLEST[path] | fields, path=path)
    assert (status, error["param"], error["code"]) == (400, param, "unsupported_parameter")
    assert "not supported" in error["message"]


def typed(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tool_choice": "required"}, "no tools"),
        ({"tools": [TOOL], "tool_choice": TOOL | {"function": {"name": "g"}}}, "named g"),
        ({"tools": [TOOL, TOOL]}, "Two tools"),
        ({"tools": [TOOL | {"function": {"name": "a b"}}]}, "tools[0].function.name"),
        ({"messages": [*HELLO, {"role": "tool", "tool_call_id": "c9", "content": "4"}]}, "c9"),
        (picture("data:image/png;base64,?"), "base 64"),
        (picture("data:text/html;base64,AAAA"), "text/html"),
        (typed({"uniqueItems": True}) | {"stream": True}, "uniqueItems"),
    ],
)
def test_a_mistake_is_named(service, fields, named):
    status, error = service.refusal({"messages": HELLO} | fields)
    assert status == 400
    assert named in error["message"]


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


KEYS = ["role", "content", "type", "text", "name", "id", "function", "source", "format", "schema"]
WORDS = st.sampled_from([*KEYS, "user", "assistant", "tool", "tool_result", "image", "json_schema"])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("kind", "path"),
    [(ChatBody, CHAT), (MessagesBody, CHAT), (CompletionsBody, RAW), (ResponsesBody, RESPONSES)],
)
@settings(max_examples=60)
@given(st.data(), JUNK)
def test_any_value_gives_a_job_or_a_refusal(kind, path, data, value):
    key = data.draw(st.sampled_from([*kind.model_fields, *kind.neutral]))
    with suppress(ApiError, UserError):
        body = kind.parse(json.dumps(SMALLEST[path] | {key: value}).encode())
        prompt = body.to_request().to_job(Served("model", Sampling())).prompt
        assert prompt.messages or prompt.raw is not None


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


def test_only_an_allowed_page_may_call_and_read(engine):
    page, other = "https://chat.example", "https://chat.example:8443"

    def answer(body, method="POST", **headers):
        with closing(service.send(body, headers, method)) as connection:
            response = connection.getresponse()
            response.read()
            return response.status, response.headers

    origins = (parse_origin(" HTTPS://Chat.Example:443/"),)
    with Service(engine.worker, engine.name, "secret", origins) as service:
        asks = {"Access-Control-Request-Headers": "authorization, x-api-key"}
        status, headers = answer(None, "OPTIONS", Origin=page, **asks)
        assert (status, headers["Access-Control-Allow-Headers"]) == (204, *asks.values())
        body, key = {"messages": HELLO, "stream": True}, {"Authorization": "Bearer secret"}
        for (status, headers), expected in [
            (answer(body, Origin=page, **key), (200, page)),
            (answer(body, Origin=page), (401, page)),
            (answer(body, Origin=other, **key), (403, None)),
            (answer(None, "OPTIONS", Origin=other), (403, None)),
            (answer(body, **key), (200, None)),
        ]:
            assert (status, headers["Access-Control-Allow-Origin"]) == expected


@pytest.mark.parametrize("text", ["*", "null", "localhost:3000", "https://*.example", "http://a/b"])
def test_an_origin_is_one_site(text):
    with pytest.raises(UserError, match="one site"):
        parse_origin(text)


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
    body = ChatBody.parse(json.dumps({"messages": [said], **asked}).encode())
    job = body.to_request().to_job(served)
    assert job.sampling == expected
    assert (job.prompt.messages[0].reasoning, job.prompt.messages[0].answer) == ("Hm", "Yes")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"temperature": 9}, "The temperature must be between 0 and 5"),
        ({"messages": [{"role": "user", "content": " "}]}, "The prompt is empty."),
        ({"messages": [{"role": "user", "content": "long " * 9000}]}, "The prompt takes"),
        (picture("data:image/png;base64,AAAA"), "cannot see pictures"),
    ],
)
def test_refusals_stay_english_when_the_window_is_chinese(chinese, service, fields, words):
    _, error = service.refusal({"messages": HELLO, **fields})
    assert words in error["message"]
