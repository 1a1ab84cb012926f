"""The right value of each reply in cases/, all of which were once drawn wrongly."""

import re

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

from app.ui.transcript.text.formulas import typeset
from tests.ui.transcript.helpers import (
    area_of,
    cells,
    formulas,
    ink,
    links,
    listings,
    on_screen,
    pixels,
    read,
    reply,
    shown,
    spans,
    stream,
    styled,
    texts_in_view,
    words,
)
from tests.ui.transcript.sources import CASES

every_case = pytest.mark.parametrize("text", CASES.values(), ids=CASES)


def test_bold_in_chinese_japanese_and_korean():
    text = CASES["cjk-bold"]
    assert styled(text, "strong") == ["提示：", "“慢炖”", "結論。", "「予備」", "우산(접이식)"]
    assert "*" not in words(text)


@pytest.mark.parametrize(
    ("name", "count", "last"),
    [
        ("bare-align", 2, r"\boxed{5}"),
        ("cjk-maths", 5, r"\text{速度} = \frac{\text{路程}}{\text{时间}}"),
        ("maths-common", 8, r"\text{Total} = \$4 \times 3 = \$12"),
        ("maths-garbled", 7, r"\text{Q\&A}"),
    ],
)
def test_every_formula_is_typeset(qapp, name, count, last):
    found = formulas(CASES[name])
    assert (len(found), found[-1]) == (count, last)
    assert all(typeset(tex, True, "#000000", qapp.font()) for tex in found)
    assert not re.search(
        r"[$\\]", "".join(span.text for span in spans(CASES[name]) if not span.tex)
    )


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("table-header-bar", [["Step", "|e_n|"], ["1", "0.5"]]),
        ("table-code-escaped-bar", [["Goal", "Command"], ["Count files", "ls | wc -l"]]),
        (
            "table-maths-bar",
            [
                ["Name", "Formula", "Note"],
                ["Chance of rain", "P(R|C)", "given clouds"],
                ["Gap", "|a - b|", "never negative"],
                ["Gap, escaped", "|a - b|", "the same"],
            ],
        ),
        (
            "table-br",
            [
                ["Day", "Jobs"],
                ["Monday", "Water the ferns\nSweep the porch"],
                ["Friday", "• Buy oats\n• Return the ladder"],
            ],
        ),
    ],
)
def test_tables(name, rows):
    assert cells(CASES[name]) == rows


def test_a_nested_fence_is_one_listing_and_then_prose():
    text = CASES["nested-fence"]
    assert listings(text) == [text[text.index("# Teapot") : text.rindex("\n```")]]
    last = read(text).blocks[-1]
    assert (last.kind, last.text) == ("paragraph", "Tell me if you want more.")


def test_tasks_get_check_boxes_and_copy_as_typed(open_transcript):
    transcript = open_transcript(reply(CASES["task-list"]))
    [prose] = texts_in_view(transcript)
    done, to_do = (area_of(prose, word).toRect() for word in ("Book", "Order"))
    drawn = ink(pixels(prose))[:, : done.left()]
    assert words(prose.source) == "Book the hallOrder the cake"
    assert drawn[: done.bottom()].sum() > 1.5 * drawn[to_do.top() :].sum() > 60
    assert shown(transcript) == [prose.source.strip()]


def test_entities_and_reference_links():
    text = CASES["entities"]
    assert words(text) == (
        "Salt & pepper, 5\xa0g, 20°C. H<sub>2</sub>O and m<sup>2</sup>. "
        "See the guide and note[^1].[^1]: A footnote."
    )
    assert links(text) == [("the guide", "https://example.com/guide")]


def test_paths_keep_their_backslashes_and_bold_may_touch_a_word():
    text = CASES["small"]
    assert words(text) == (
        r"The result is42. Open C:\Users\pat\.config or \\nas\share. This is important."
    )
    assert styled(text, "strong") == ["42", "important"]


def test_right_to_left_lists_tables_and_quotes_are_mirrored(open_transcript):
    [prose] = texts_in_view(open_transcript(reply(CASES["rtl"])))
    drawn = ink(pixels(prose))
    for word in ("اشترِ", "شغّل", "שלום"):
        area = area_of(prose, word).toRect()
        line = drawn[area.top() : area.bottom()]
        assert line[:, area.right() + 3 :].any()  # the number or the bar
        assert not line[:, : prose.width() // 2].any()
    assert area_of(prose, "Python").right() == pytest.approx(prose.width(), abs=1)
    assert area_of(prose, "الاسم").left() > area_of(prose, "العدد").right()


@every_case
def test_streaming_by_the_character_ends_in_the_same_picture(open_transcript, qapp, text):
    whole = open_transcript(reply(text, streaming=True))
    streamed = open_transcript(reply("", streaming=True))
    for character in text:
        stream(streamed, 2, [character])
        qapp.processEvents()
    assert on_screen(streamed) == on_screen(streamed, repainted=True)
    assert pixels(*texts_in_view(streamed)) == pixels(*texts_in_view(whole))
    assert links(text) == [
        (s.text, s.link) for s in texts_in_view(streamed)[0].sheet.spans() if s.link
    ]


@every_case
def test_a_click_gives_the_offset_and_a_formula_copies_as_its_source(open_transcript, qtbot, text):
    transcript = open_transcript(reply(text))
    [prose] = texts_in_view(transcript)
    clicks = []
    transcript.word_clicked.connect(lambda _, offset: clicks.append(offset))
    for box in prose.sheet.boxes:
        for passage in box.passages:
            for span in (span for span in passage.spans if not span.link):
                for word in re.finditer(r"(?s).+" if span.tex else r"\w+", span.text):
                    start, end = span.offset + word.start(), span.offset + word.end()
                    assert text[start:end] == word[0]
                    area = next(passage.areas(start, end)).translated(box.left, box.top)
                    point = area.center().toPoint()
                    qtbot.mouseClick(prose, Qt.MouseButton.LeftButton, pos=point)
                    assert start <= clicks.pop() < end
    prose.select_all()
    prose.copy()
    copied = QGuiApplication.clipboard().text()
    assert all(span.text in copied for span in spans(text))
