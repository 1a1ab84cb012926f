import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.text.splitting import FAMILIES, THINK, CallParser, Splitter, split
from app.messages import Message, Reasoning, Text, ToolCall, extended

ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"
MUSE = " to=self<|message|>hm<|eom|><|start|>assistant to=user<|message|>Yes"
CODE = "See:\n```html\n</think>\n```\nand `</think>`."


@pytest.mark.parametrize(
    ("text", "in_reasoning", "reasoning", "answer"),
    [
        (" plain ", False, "", " plain "),
        ("\n<think>\nhm\n</think>\n\nYes\n", False, "hm", "Yes\n"),
        ("hm\n</think>\n\nYes", True, "hm", "Yes"),
        ("<think>hm</think>Yes", True, "hm", "Yes"),
        ("<think>cut short </thi", False, "cut short </thi", ""),
        ("<thi", False, "", "<thi"),
        ("Write <think>x</think>", False, "", "Write <think>x</think>"),
        ("```\n<think>x</think>\n```", False, "", "```\n<think>x</think>\n```"),
        (f"<think>{CODE}</think>Yes", False, CODE, "Yes"),
        ("<think>\n```py\nnever closed\n</think>\n\nYes", False, "```py\nnever closed", "Yes"),
        ("<think></think>a</think>b", False, "", "a</think>b"),
        ("[THINK]Two and two make four.[/THINK]Four.", False, "Two and two make four.", "Four."),
        ("<|channel>thought\nhm<channel|>Yes", False, "hm", "Yes"),
        (f"{ANALYSIS}hm{NEXT}{FINAL}Yes", False, "hm", "Yes"),
        (f"{FINAL}Yes", False, "", "Yes"),
        (
            f"{ANALYSIS}hm{NEXT}<|channel|>commentary<|message|>So{NEXT}{FINAL}Y",
            False,
            "hm",
            "So\n\nY",
        ),
        (f"{ANALYSIS}hm{NEXT}<|chan", False, "hm", ""),
        (MUSE, False, "hm", "Yes"),
        (" to=user<|message|>Yes", False, "", "Yes"),
    ],
)
def test_whole_replies(text, in_reasoning, reasoning, answer):
    message = Message("assistant", split(text, in_reasoning))
    assert (message.reasoning, message.answer, message.text) == (reasoning, answer, text)


def test_another_familys_tags_stay_text():
    assert Splitter([THINK]).feed("[THINK]a[/THINK]b", last=True) == (Text("[THINK]a[/THINK]b"),)


def test_half_a_tag_is_never_shown_while_streaming():
    splitter = Splitter()
    assert [splitter.feed(chunk) for chunk in ["<th", "ink>a", " </th", "ink>", "\nb"]] == [
        (),
        (Reasoning("a", "<think>"),),
        (),
        (),
        (Text("b", " </think>\n"),),
    ]


def empty_calls(written, recipient):
    return [ToolCall("", recipient, "{}")] * (written.removesuffix("</call>") == "{}")


CALLS = CallParser("<call>", "</call>", empty_calls)
BARE = CallParser("", "", empty_calls, bare=("{", "<call>"))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (
            "a<call>{}</call>\n",
            (Text("a"), ToolCall("", "", "{}", "<call>{}</call>"), Text("", "\n")),
        ),
        ("a<call>{]</call>b", (Text("a<call>{]</call>b"),)),
        ("```\n<call>{}</call>\n```", (Text("```\n<call>{}</call>\n```"),)),
        (
            " to=functions.f<|message|>{}",
            (ToolCall("", "functions.f", "{}", " to=functions.f<|message|>{}"),),
        ),
    ],
)
def test_a_call_becomes_a_part_and_anything_else_stays_text(text, parts):
    assert Splitter(tools=CALLS).feed(text, last=True) == parts


PIECES = [*"<a \n`", "</", "think>", "```", "\n```", "<call>", "{}", "</call>", "to=", FINAL, NEXT]
TAGS = [tag for tags in FAMILIES[:3] + FAMILIES[-1:] for tag in tags[:2]]
texts = st.lists(st.sampled_from(PIECES + TAGS), max_size=10).map("".join)
ways = st.fixed_dictionaries(
    {"opened": st.sampled_from([None, THINK]), "tools": st.sampled_from([None, CALLS, BARE])}
)


@settings(max_examples=500)
@given(texts, st.integers(1, 9), ways)
def test_any_chunking_gives_the_parts_of_the_whole_and_they_give_back_the_text(text, size, way):
    splitter = Splitter(**way)
    deltas = [d for at in range(0, len(text), size) for d in splitter.feed(text[at : at + size])]
    parts = extended((), [*deltas, *splitter.feed("", last=True)])
    assert parts == Splitter(**way).feed(text, last=True)
    assert Message("assistant", parts).text == text


@settings(max_examples=300)
@given(texts, texts, ways)
def test_a_reply_that_is_continued_keeps_every_character_once(first, second, way):
    splitter = Splitter(**way)
    splitter.resume(first)
    parts = extended(Splitter(**way).feed(first, last=True), splitter.feed(second, last=True))
    assert Message("assistant", parts).text == first + second
