import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.chats import titles
from app.engine import events, jobs
from app.engine.options import ModelSpec
from app.engine.worker import Worker
from app.messages import File, Message
from tests.engine.tiny_models import write_tiny_model


@pytest.mark.parametrize(
    ("message", "title"),
    [
        ("  Why is the\nsky blue?", "Why is the sky blue?"),
        ("Hi! My bread is dense. Could you please explain how yeast works?", "How yeast works"),
        ("You are a chef. Write a menu for a winter wedding.", "Menu for a winter wedding"),
        ("hey, pandas hits a KeyError\n```\nTraceback\n```\nany ideas?", "Pandas hits a KeyError"),
        ("Compare Rust with Go, concentrating especially upon tooling", "Compare Rust with Go"),
        ("你好！我下周去日本。请帮我安排京都三天的行程。", "安排京都三天的行程"),
        ("你是一名律师，请解释一下什么是不可抗力条款", "什么是不可抗力条款"),
        ("Ich friere. Wie funktioniert eine Wärmepumpe?", "Wie funktioniert eine Wärmepumpe?"),
        ("```python\ndef f(): pass\n```", "def f(): pass"),
        ("word " * 30, "word " * 8 + "word…"),
        ("字" * 60, "字" * 24 + "…"),
        ("", "notes.txt"),
    ],
)
def test_the_first_message_gives_the_title(store, message, title):
    chat = store.create_chat()
    first = store.add_message(chat, None, Message.of("user", message, [File("notes.txt", "x")]))
    store.add_message(chat, first, Message.of("user", "Later"))
    assert store.chat(chat).title == title


@given(st.lists(st.sampled_from([*"a字 ,.?：\n#-", "```", "please ", "Hi, ", "请", "you are "])))
def test_any_message_gets_a_short_title_of_one_line(pieces):
    title = titles.key_phrase(text := "".join(pieces * 3))
    assert bool(title) == bool(text.strip())
    assert "\n" not in title
    assert len(title) <= titles.WIDEST + 1


@pytest.mark.parametrize(
    ("written", "title"),
    [
        (' "Dice Roll Probability".', "Dice Roll Probability"),
        ("Probability of `dice` rolls", "Probability of dice rolls"),
        ("骰子的概率", "骰子的概率"),
        ("Three days in Kyoto", ""),
        ("Dice dice dice dice", ""),
        ("When rolling two dice the probability of that roll is thirty-five in thirty-six", ""),
        ("骰子\ufffd", ""),
        ("The probability of rolling 3 is 1 in 18", ""),
        ("", ""),
    ],
)
def test_only_a_short_title_about_the_message_is_taken_from_the_model(written, title):
    message = "When rolling two dice, what is the probability of 3? 两个骰子的概率"
    assert titles.usable(written, message) == title


def test_naming_gives_way_to_a_reply_and_leaves_the_prefix_cache_alone(tmp_path):
    worker = Worker()

    def run(job, on_event=lambda event: None):
        heard, ended = [], threading.Event()

        def hear(event):
            heard.append(event)
            on_event(event)
            if isinstance(event, events.FinalEvent):
                ended.set()

        worker.submit(job, hear)
        assert ended.wait(120)
        return heard

    question = Message.of("user", "What is the area of a triangle with sides of 3, 4 and 5?")
    ask = jobs.Generate(jobs.Prompt((question,)), max_tokens=1)
    naming = titles.naming_task(question)

    def cached(scheduler, report):
        return [list(each.tokens) for each in scheduler._cache._sequences]

    try:
        run(jobs.Load(ModelSpec(write_tiny_model("llama", tmp_path / "model"), bits="none")))
        run(ask)
        before = run(jobs.Task(cached))[-1].result
        assert isinstance(run(naming)[-1].result, str)
        assert run(jobs.Task(cached))[-1].result == before != []
        interrupted = run(naming, lambda event: worker.submit(ask))
        assert [type(each) for each in interrupted] == [events.Progress, events.Cancelled]
    finally:
        worker.close()
