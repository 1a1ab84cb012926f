import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.reasoning import ReasoningStream, split_reasoning

HARMONY = "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Yes"


@pytest.mark.parametrize(
    ("text", "in_reasoning", "expected"),
    [
        (" plain ", False, ("", " plain ", False)),
        ("\n<think>\nhm\n</think>\n\nYes\n", False, ("hm", "Yes\n", False)),
        ("hm\n</think>\n\nYes", True, ("hm", "Yes", False)),
        ("<think>hm</think>Yes", True, ("hm", "Yes", False)),
        ("<think>cut short </thi", False, ("cut short </thi", "", True)),
        ("<thi", False, ("", "<thi", False)),
        ("Write <think>x</think>", False, ("", "Write <think>x</think>", False)),
        ("<think></think>a</think>b", False, ("", "a</think>b", False)),
        ("<|channel>thought\nhm<channel|>Yes", False, ("hm", "Yes", False)),
        (HARMONY, False, ("hm", "Yes", False)),
    ],
)
def test_whole_replies(text, in_reasoning, expected):
    assert split_reasoning(text, in_reasoning) == expected


def test_half_a_tag_is_never_shown_while_streaming():
    stream = ReasoningStream()
    chunks = ["<th", "ink>a", " </th", "ink>", "\nb"]
    assert [stream.feed(chunk) for chunk in chunks] == [
        ("", "", False),
        ("a", "", True),
        ("", "", True),
        ("", "", False),
        ("", "b", False),
    ]


PIECES = st.sampled_from(["<think>", "</think>", "<", "</", "think", ">", " ", "\n", "a", HARMONY])


@settings(max_examples=300)
@given(st.lists(PIECES, max_size=8).map("".join), st.integers(1, 9), st.booleans())
def test_any_chunking_gives_the_split_of_the_whole(text, size, in_reasoning):
    stream = ReasoningStream(in_reasoning)
    parts = [stream.feed(text[at : at + size]) for at in range(0, len(text), size)]
    parts.append(stream.feed("", last=True))
    whole = split_reasoning(text, in_reasoning)
    assert "".join(part.reasoning for part in parts) == whole.reasoning
    assert "".join(part.answer for part in parts) == whole.answer
    assert text.endswith(whole.answer)
