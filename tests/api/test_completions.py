"""What the openai client gets is what the engine wrote."""

import json
from dataclasses import replace

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from app.engine.jobs import Generate, Prompt
from app.engine.options import Sampling
from app.messages import Message
from tests.api.harness import HELLO, Engine, Service, joined
from tests.engine.tiny_models import write_tiny_model

SEEDED = {"temperature": 1.0, "seed": 5, "max_tokens": 40}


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
