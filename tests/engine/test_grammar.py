"""Typed output, against fresh matchers and the jsonschema package."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import mlx.core as mx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llguidance import LLMatcher
from mlx_lm.utils import load_tokenizer

from app.engine.drafters.draft_model import DraftModel
from app.engine.events import Failed
from app.engine.jobs import Generate, Prompt
from app.engine.options import Sampling, Speculation
from app.engine.picking.grammar import Grammars, Masks
from app.engine.picking.schema import MAX_SCHEMA_CHARS, check_schema, schema_grammar
from app.engine.scheduler import Scheduler
from app.errors import UserError
from app.messages import Message
from tests.engine.scripted import OFF, ask, load, write, write_together
from tests.engine.tiny_models import TEMPLATE, write_tiny_model

leaves = st.sampled_from(
    [
        {"type": "boolean"},
        {"type": "integer", "minimum": -5, "maximum": 120},
        {"type": "string", "maxLength": 4},
        {"type": "string", "pattern": "^[a-c]{2}$"},
        {"enum": ["quick", "quiet", "é", None, 3]},
    ]
)


def record(fields):
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields)[:2],
        "additionalProperties": False,
    }


schemas = st.recursive(
    leaves,
    lambda inner: (
        st.dictionaries(st.sampled_from(["name", "qa", "名"]), inner, max_size=3).map(record)
        | inner.map(lambda items: {"type": "array", "items": items, "maxItems": 2})
        | st.lists(inner, min_size=2, max_size=2).map(lambda either: {"anyOf": either})
    ),
    max_leaves=4,
)
PERSON = record({"name": {"type": "string", "maxLength": 6}, "is_member": {"type": "boolean"}})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load(write_tiny_model("qwen3", tmp_path_factory.mktemp("tiny")), "none")


@pytest.fixture(scope="module")
def words(model):
    return Grammars(model).words


def typed(schema, **options):
    return ask("hi", schema=json.dumps(schema), **{"max_tokens": 400} | options)


def answer(reply):
    return Message("assistant", reply.finished.parts).answer


@settings(max_examples=25)
@given(schemas | st.just({"type": "object"}), st.data())
def test_each_rows_mask_is_a_fresh_matchers(words, schema, data):
    grammar = schema_grammar(json.dumps(schema))
    masks, written, paths = Masks(words, grammar), [], [()]
    for _ in range(25):
        path = data.draw(st.sampled_from(paths))
        fresh = LLMatcher(words, grammar)
        assert fresh.consume_tokens([*written, *path])
        assert masks.after(path) == fresh.compute_bitmask()
        allowed = [token for token in range(256) if masks.allows(path, token)]
        if allowed:
            paths.append((*path, data.draw(st.sampled_from(allowed))))
        if paths[-1] and data.draw(st.integers(0, 7)) == 0:
            written.append(paths[-1][0])
            masks.take(written[-1])
            paths = [each[1:] for each in paths if each[:1] == (written[-1],)]


@settings(max_examples=20)
@given(schemas, st.integers(0, 99))
def test_every_reply_validates_and_is_the_same_on_and_off_alone_or_not(model, schema, seed):
    job = typed(schema, sampling=Sampling(1.0, seed=seed))
    plain = write(Scheduler(model), replace(job, speculation=OFF))
    assert plain.finished.reason == "stop"
    jsonschema.validate(json.loads(plain.finished.text), schema)
    jobs = [job, replace(job, speculation=Speculation(rows=12)), ask("other", max_tokens=9)]
    *ours, _ = write_together(Scheduler(model, DraftModel(model, model.vocab_size)), jobs)
    assert [reply.tokens for reply in ours] == [plain.tokens] * 2


def test_forced_tokens_are_certain_guesses_and_no_illegal_guess_takes_a_row(model):
    reply = write(Scheduler(model), typed(PERSON, speculation=Speculation(rows=32)))
    first = reply.rounds[0]
    assert first.text.startswith('{"name": "')
    assert {(node.source, node.p) for node in first.nodes[1:11]} == {("grammar", 1.0)}
    matcher = LLMatcher(Grammars(model).words, schema_grammar(json.dumps(PERSON)))
    for each in reply.rounds:
        paths = [[]]
        for node in each.nodes[1:]:
            paths.append([*paths[node.parent], node.token])
            assert matcher.validate_tokens(paths[-1]) == len(paths[-1])
        matcher.consume_tokens(list(each.tokens))


@pytest.mark.parametrize(
    ("schema", "text", "is_allowed"),
    [
        ({"type": "object"}, '{\n  "name": "a",\n  "b": [1, 2]\n}', True),
        ({"type": "array", "items": {"type": "object"}}, '[\n  {\n    "name"', True),
        ({"type": "object"}, "{\n\n", False),
        ({"type": "object"}, "{\n" + " " * 50, False),
        (PERSON, "{\n", False),
    ],
)
def test_a_model_may_indent_only_where_any_key_can_come_first(words, schema, text, is_allowed):
    matcher, tokens = LLMatcher(words, schema_grammar(json.dumps(schema))), list(text.encode())
    assert (matcher.validate_tokens(tokens) == len(tokens)) == is_allowed


@pytest.mark.parametrize("cut", [{"max_tokens": 5}, {"stop": ("is_",)}])
def test_a_reply_that_is_cut_says_so(model, cut):
    assert write(Scheduler(model), typed(PERSON, **cut)).finished.reason == "length"


def writing(model, wish, template):
    """A model that wants to write `wish`, and then to end the reply."""
    tokenizer = load_tokenizer(Path(model.tokenizer.name_or_path), {"chat_template": template})
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": "hi"}], add_generation_prompt=True
    )
    script = mx.array(prompt[1:] + list(wish.encode()) + [tokenizer.eos_token_id] * 500)
    runner = SimpleNamespace(
        kinds=(), run=lambda _, layout: mx.eye(model.vocab_size)[script[layout.positions]][None]
    )
    return Scheduler(replace(model, runner=runner, tokenizer=tokenizer))


ANALYSIS = "<|channel|>analysis<|message|>"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"


@pytest.mark.parametrize("speculation", [OFF, Speculation(rows=8)])
@pytest.mark.parametrize(
    ("template", "wish", "reasoning"),
    [
        (TEMPLATE + "<think>", "Not JSON.</think>\ntrue", "Not JSON."),
        (TEMPLATE + "{# <think> #}", "<think>Not JSON.</think>true", "Not JSON."),
        (TEMPLATE + "{# <think> #}", "true", ""),
        (TEMPLATE + "{# <|channel|> #}", f"{ANALYSIS}Not JSON.{FINAL}true", "Not JSON."),
    ],
    ids=["opened", "opens", "does not think", "channels"],
)
def test_a_model_thinks_freely_and_then_follows_the_schema(
    model, template, wish, reasoning, speculation
):
    scheduler = writing(model, wish + " and more", template)
    finished = write(scheduler, typed({"type": "boolean"}, speculation=speculation)).finished
    message = Message("assistant", finished.parts)
    assert (message.reasoning, message.answer, finished.reason) == (reasoning, "true", "stop")


def test_a_reply_cannot_end_while_it_thinks(model):
    reply = write(writing(model, "Hm", TEMPLATE + "<think>"), typed(PERSON, max_tokens=20))
    assert reply.finished.reason == "length"


def test_a_typed_reply_can_be_continued_unless_it_has_left_the_schema(model):
    def continued(text):
        messages = Message.of("user", "hi"), Message.of("assistant", text)
        job = Generate(Prompt(messages, continue_last=True), schema=json.dumps(PERSON))
        return write(Scheduler(model), job)

    jsonschema.validate(json.loads('{"name": "A' + answer(continued('{"name": "A'))), PERSON)
    assert "does not follow the schema" in continued("Hello").of(Failed)[0].message


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ("{", "not valid JSON"),
        ("[]", "JSON object"),
        ('{"const": NaN}', "not valid JSON"),
        ('{"type": "thing"}', "type"),
        ('{"properties": {"a": {"required": 3}}}', "properties/a/required"),
        ('{"type": "array", "uniqueItems": true}', "uniqueItems"),
        ('{"not": {"type": "null"}}', "not"),
        ('{"if": {}, "x-guidance": {"lenient": true}}', "if"),
        ('{"type": "string", "format": "colour"}', "format"),
        ('{"type": "string", "pattern": "(?=a)"}', "pattern"),
        ('{"$ref": "other.json"}', "other.json"),
        ('{"type": "integer", "minimum": 2, "maximum": 1}', "minimum"),
        ('{"items":' * 3000 + "{}" + "}" * 3000, "nested too deeply"),
        ('{"items":' * 150 + "{}" + "}" * 150, "nested too deeply"),
        (json.dumps({"enum": ["x" * MAX_SCHEMA_CHARS]}), "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_schema_is_refused_by_name(model, schema, named):
    with pytest.raises(UserError, match=named):
        check_schema(schema)
    assert named in write(Scheduler(model), ask("hi", schema=schema)).of(Failed)[0].message
