import re
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.text.passages import Passage, best_passages
from app.messages import File

FILLER = "This is one of the days on which the harbour was calm, and what came in went out. "


def words(text):
    return len(text.split())


def book(facts, filler=FILLER * 20, length=100):
    """`facts` maps a page's number to a sentence in the middle of it."""
    pages = [f"{filler}{facts.get(page, '')}{filler}\n\n" for page in range(1, length + 1)]
    return File("book", "".join(pages), pages=(0, *accumulate(map(len, pages[:-1]))))


def pages_with(text, passages):
    return [passage.page for passage in passages if text in passage.text]


def test_the_answers_come_in_order_with_their_pages_and_the_opening():
    facts = {83: "The boiler was serviced by Ines. ", 37: "Servicing boilers costs 90 pounds. "}
    passages = best_passages(book(facts), "Who services the boiler?", 1500, words)
    assert pages_with("by Ines", passages) == [83]
    assert pages_with("90 pounds", passages) == [37]
    assert passages[0].start == 0


def test_the_best_match_wins_a_small_budget():
    facts = dict.fromkeys(range(1, 60), "The crane is red. ") | {71: "The crane lifts 40 tonnes. "}
    passages = best_passages(book(facts), "What can the crane lift?", 40, words)
    assert pages_with("40 tonnes", passages) == [71]


@pytest.mark.parametrize(
    ("filler", "fact", "question"),
    [
        ("今天港口很平静，船只照常进出。", "锅炉将在三月检修。", "锅炉什么时候检修？"),
        ("今天港口很平静，船只照常进出。", "猫睡在仓库。", "猫在哪里"),
        ("今日も港は静かで、船が出入りした。", "ボイラーの点検は三月です。", "ﾎﾞｲﾗｰはいつですか"),
        ("今日も港は静かで、船が出入りした。", "猫が倉庫にいた。", "猫はどこですか？"),
        ("오늘도 항구는 조용했다. ", "보일러는 삼월에 점검한다. ", "보일러를 언제 고치나요?"),
        (FILLER, "The café takes order ZX-4471. ", "cafe zx-4471"),
    ],
)
def test_a_question_finds_its_answer_in_any_script(filler, fact, question):
    passages = best_passages(book({58: fact}, filler * 20), question, 600, len)
    assert pages_with(fact.strip(), passages) == [58]


@pytest.mark.parametrize(
    "question",
    ["Summarise this", "What is this document about?", "", "zebra", "请总结一下这篇文章"],
)
def test_a_question_that_matches_nothing_gets_the_opening_and_an_even_spread(question):
    document = book({3: "This document is a summary. 这篇文章。"})
    passages = best_passages(document, question, 2000, words)
    assert passages == best_passages(document, "", 2000, words)
    assert (passages[0].start, passages[-1].page) == (0, 100)
    assert max(b.page - a.page for a, b in pairwise(passages)) <= 2 * 100 / (len(passages) - 1)
    assert sum(words(passage.text) for passage in passages) > 1800


def test_a_word_that_is_everywhere_leaves_room_for_the_spread():
    passages = best_passages(book({}), "harbour", 4000, words)
    assert {(passage.page - 1) // 25 for passage in passages} == {0, 1, 2, 3}


@pytest.mark.parametrize(
    "question",
    [
        '"boiler',
        "NOT boiler",
        "boiler NEAR(",
        "text: ^boiler*",
        "boiler＂ + \0 \ud800",
        "x " * 9999 + "boiler",
    ],
    ids=lambda question: ascii(question[:20]),
)
def test_the_question_stays_text(question):
    passages = best_passages(book({58: "The boiler leaks. "}), question, 400, words)
    assert pages_with("leaks", passages) == [58]


def test_a_document_that_fits_comes_whole():
    text = (FILLER * 50).strip()
    whole = Passage(0, len(text), text, None)
    assert best_passages(File("a", text), "calm", 5000, words) == [whole]


@given(
    st.lists(st.text("ab 猫.\n", max_size=300), min_size=1, max_size=8),
    st.text(max_size=20) | st.text("ab 猫", max_size=5),
    st.integers(-5, 600),
    st.integers(0, 9),
)
def test_passages_are_ordered_ranges_of_one_page_within_the_budget(pages, question, budget, label):
    def count(text):  # more for a long text than for its parts
        return label + len(text) ** 2 // 100 + len(re.findall(r"\S", text))

    starts = (0, *accumulate(map(len, pages)))
    document = File("a", "".join(pages), pages=starts[:-1])
    passages = best_passages(document, question, budget, count)
    assert sum(count(passage.text) for passage in passages) <= max(0, budget)
    assert all(a.end <= b.start for a, b in pairwise(passages))
    for passage in passages:
        assert passage.text == document.text[passage.start : passage.end] != ""
        assert starts[passage.page - 1] <= passage.start < passage.end <= starts[passage.page]


def test_offsets_from_a_damaged_import_do_no_harm():
    document = File("a", "one two", pages=(99, -3, 4))
    assert [passage.text for passage in best_passages(document, "", 50, words)] == ["one", "two"]


def test_the_budget_holds_when_joined_pieces_cost_more_than_they_did_apart():
    def count(text):
        return words(text) + 100 * (words(text) > 300)

    passages = best_passages(File("a", FILLER * 50), "", 950, count)
    assert 0 < sum(count(passage.text) for passage in passages) <= 950
