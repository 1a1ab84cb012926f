import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlx_lm.utils import load_tokenizer

from app.engine.jobs import Prompt
from app.engine.text.prompt import Prompter
from app.engine.text.stream import TextStream
from app.engine.text.vocabulary import Vocabulary
from app.errors import TooLongError, UserError
from app.messages import Message


@pytest.fixture(scope="module")
def tokenizer(small_model):
    return load_tokenizer(small_model.path)


def chat(exchanges, words=30):
    turns = [Message.of("system", "Be brief.")]
    for n in range(exchanges):
        turns += [
            Message.of("user", f"question {n} " + "word " * words),
            Message.of("assistant", "Yes."),
        ]
    return Prompt((*turns, Message.of("user", "And now?")), drop_oldest=True)


@given(st.text() | st.text("a 我喜欢🦊é\n"))
def test_streamed_tokens_give_the_text_in_whole_characters(tokenizer, text):
    tokens = tokenizer.encode(text, add_special_tokens=False)
    vocabulary, stream = Vocabulary(tokenizer), TextStream()
    pieces = [stream.add(vocabulary.bytes_of(token)) for token in tokens]
    assert "".join(pieces) + stream.finish() == tokenizer.decode(tokens)


def test_half_a_character_is_a_label_but_never_text(tokenizer):
    vocabulary, stream = Vocabulary(tokenizer), TextStream()
    first = tokenizer.encode("🦊", add_special_tokens=False)[0]
    assert vocabulary.label(first).startswith("<0xF0>")
    assert stream.add(vocabulary.bytes_of(first)) + stream.finish() == ""


@given(st.lists(st.text("ab", max_size=3)), st.text("ab", min_size=1, max_size=4))
def test_no_part_of_a_stop_string_is_shown(chunks, stop):
    stream, shown = TextStream([stop]), ""
    for chunk in chunks:
        shown += "" if stream.stopped else stream.add(chunk.encode())
    assert shown + stream.finish() == "".join(chunks).partition(stop)[0]


def test_the_prompt_is_the_templates(tokenizer):
    prompt = chat(2)
    messages = [{"role": turn.role, "content": turn.text} for turn in prompt.messages]
    expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
    assert Prompter(tokenizer, 8192).for_reply(prompt).tokens == expected


@given(st.text("a <|>/_\nthinkmed", min_size=1).filter(str.strip) | st.just("<think>\n</think>x"))
def test_ordinary_text_is_tokenized_as_the_template_alone_would(tokenizer, text):
    expected = tokenizer.apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True
    )
    prompt = Prompt((Message.of("user", text),))
    assert Prompter(tokenizer, 8192).for_reply(prompt).tokens == expected


def test_continuing_leaves_the_reply_open(tokenizer):
    prompt = Prompt(
        (Message.of("user", "Count."), Message.of("assistant", "One, two")), continue_last=True
    )
    text = tokenizer.decode(Prompter(tokenizer, 8192).for_reply(prompt).tokens)
    assert text.endswith("<|im_start|>assistant\nOne, two")


def test_old_turns_leave_in_steps_and_the_system_prompt_stays(tokenizer):
    prompter = Prompter(tokenizer, 1024)
    rendered = [prompter.for_reply(chat(exchanges)) for exchanges in range(60)]
    dropped = [prompt.dropped for prompt in rendered]
    assert dropped == sorted(dropped)
    assert 2 < len(set(dropped)) < 12
    for prompt in rendered:
        text = tokenizer.decode(prompt.tokens)
        assert prompt.size <= 768
        assert text.startswith("<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n")


@pytest.mark.parametrize(("words", "size"), [(300, "takes 33"), (3_000_000, "takes about")])
def test_a_message_that_cannot_fit_is_refused_with_both_sizes(tokenizer, words, size):
    prompt = Prompt((Message.of("user", "word " * words),), drop_oldest=True)
    with pytest.raises(TooLongError, match=f"{size}.* holds 256"):
        Prompter(tokenizer, 256).for_reply(prompt)


def test_an_empty_prompt_is_refused(tokenizer):
    with pytest.raises(UserError, match="empty"):
        Prompter(tokenizer, 256).for_reply(
            Prompt((Message.of("system", "Hi"), Message.of("user", " \n")))
        )


def test_a_template_may_open_the_reasoning_or_refuse(small_model):
    tokenizer = load_tokenizer(small_model.path)
    tokenizer.chat_template = (
        "{% if messages[0].content == 'No' %}{{ raise_exception('not that') }}{% endif %}"
        "{{ messages[-1].content }}|{% if enable_thinking %}<think>\n{% endif %}"
    )
    prompter, turns = Prompter(tokenizer, 256), (Message.of("user", "What is <think>?"),)
    assert prompter.template.has_switch
    assert prompter.for_reply(Prompt(turns, thinking=True)).opened
    for part_of_the_tag in ("hi", "think", "<"):
        rendered = prompter.for_reply(Prompt((Message.of("user", part_of_the_tag),), thinking=True))
        assert rendered.opened
        assert max(rendered.snapshot_points) <= 1
    assert not prompter.for_reply(Prompt(turns, thinking=False)).opened
    with pytest.raises(UserError, match="not that"):
        prompter.for_reply(Prompt((Message.of("user", "No"),)))
