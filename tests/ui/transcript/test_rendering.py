from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from PySide6.QtCore import QObject, QPointF, Qt, QUrl, Slot
from PySide6.QtGui import QColor, QDesktopServices, QGuiApplication

from app.messages import Message, Reasoning, Text
from app.ui.transcript.entry import Entry
from tests.ui.finding import click, find
from tests.ui.transcript.helpers import (
    area_of,
    ink,
    on_screen,
    pixels,
    point_on,
    prompt,
    reply,
    shown,
    stream,
    texts_in_view,
)
from tests.ui.transcript.sources import chunked, long_soup, medley, tidy

LEFT = Qt.MouseButton.LeftButton


def colours(prose, word):
    image = prose.grab(area_of(prose, word).toAlignedRect()).toImage()
    return {image.pixel(x, y) for x in range(image.width()) for y in range(image.height())}


@pytest.fixture
def opened(qapp):
    class Browser(QObject):
        @Slot(QUrl)
        def open(self, url):
            urls.append(url.toString())

    urls, browser, schemes = [], Browser(), ("http", "https", "file")
    for scheme in schemes:
        QDesktopServices.setUrlHandler(scheme, browser, "open")
    yield urls
    for scheme in schemes:
        QDesktopServices.unsetUrlHandler(scheme)


def test_a_prompt_shows_as_typed_and_a_reply_as_markdown(open_transcript):
    text = "Use Map<K, V> with **care**"
    assert shown(open_transcript(prompt(text), reply(text))) == [text, "Use Map<K, V> with care"]


def test_lists_and_tables_copy_as_plain_text(open_transcript):
    transcript = open_transcript(reply("1. one\n   * two\n\n| a | b |\n|-|-|\n| c | d |"))
    assert shown(transcript) == ["1. one\n  - two\n\na\tb\nc\td"]


def test_code_is_coloured_and_its_button_copies_it_exactly(open_transcript, themes):
    code = "def f():\n\treturn '🎉 a\xa0b' if x < 1 else None  "
    transcript = open_transcript(
        reply(f"- Try:\n  ```python\n  {code.replace(chr(10), chr(10) + '  ')}\n  ```")
    )
    click(transcript, "Copy code")
    assert QGuiApplication.clipboard().text() == code
    [prose] = texts_in_view(transcript)
    assert colours(prose, "else") != colours(prose, "x <")
    assert any(QColor(each).red() - QColor(each).green() > 60 for each in colours(prose, "else"))


def test_a_formula_replaces_its_source_but_copies_as_it(open_transcript):
    text = "so $\\frac{\\alpha}{\\beta}$ holds"
    transcript = open_transcript(prompt(text), reply(text))
    typed, typeset = texts_in_view(transcript)
    assert area_of(typeset, "holds").left() < area_of(typed, "holds").left() / 2
    assert len(colours(typeset, "$\\frac{\\alpha}{\\beta}$")) > 1
    assert shown(transcript) == [text, text]


def test_a_formula_of_several_lines_in_a_quote_is_selected_whole(open_transcript, qtbot):
    [prose] = texts_in_view(open_transcript(reply("> $$\n> a +\n> b\n> $$")))
    qtbot.mouseDClick(prose, LEFT, pos=point_on(prose, "$$"))
    assert prose.selection == (2, len(prose.source))
    prose.copy()
    assert QGuiApplication.clipboard().text() == "$$\na +\nb\n$$"


def test_a_formula_that_cannot_be_typeset_shows_its_source(open_transcript):
    broken, escaped = texts_in_view(
        open_transcript(reply("$\\frac{a$"), reply("&#36;\\frac{a$", 3))
    )
    assert pixels(broken) == pixels(escaped)


def test_a_screen_reader_gets_formulas_in_words(open_transcript):
    [prose] = texts_in_view(open_transcript(reply(r"So $\frac{a}{b}$ is $\text{速度}$, $\oops$.")))
    assert prose.accessibleDescription() == r"So a over b is 速度, $\oops$."


def test_only_a_click_on_a_web_link_opens_it(open_transcript, qtbot, opened):
    transcript = open_transcript(reply("[site](https://example.com/a) or [disk](file:///tmp)"))
    [prose] = texts_in_view(transcript)
    qtbot.mouseMove(prose, point_on(prose, "site"))
    qtbot.mouseClick(prose, LEFT, pos=point_on(prose, "disk"))
    assert opened == []
    qtbot.mouseClick(prose, LEFT, pos=point_on(prose, "site"))
    assert opened == ["https://example.com/a"]


def test_the_keyboard_opens_a_link(open_transcript, qtbot, opened):
    [prose] = texts_in_view(open_transcript(reply("See [site](https://example.com/a)")))
    for key in (Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Return):
        qtbot.keyClick(prose, key)
    assert opened == ["https://example.com/a"]


@pytest.mark.parametrize("word", ["pondering", "Title", "bold", "code", "cell", "print", "last"])
def test_a_click_gives_the_offset_in_the_source(open_transcript, qtbot, word):
    text = (
        "<think>\n🎉 pondering</think>\n\n# Title\n> - 🎉 \\* **bold** [x](http://a.b) `` code ``"
        "\n\na | b\n-|-\n🎉 | cell\n\n```py\n'🎉'; print(1)\n```\n" + "filler " * 120 + "last"
    )
    transcript = open_transcript(reply(text))
    click(transcript, "Reasoning")
    prose = next(each for each in texts_in_view(transcript) if word in each.source)
    with qtbot.waitSignal(transcript.word_clicked) as signal:
        qtbot.mouseClick(prose, LEFT, pos=point_on(prose, word))
    assert signal.args == [2, text.index(word)]


def test_reasoning_is_folded(open_transcript):
    transcript = open_transcript(reply("<think>Hmm.", streaming=True))
    assert shown(transcript) == []
    assert find(transcript, "Thinking…")
    transcript.append(2, [Text("Yes.", "</think>")])
    transcript.flush()
    assert shown(transcript) == ["Yes."]
    click(transcript, "Reasoning")
    assert shown(transcript) == ["Hmm.", "Yes."]


def test_each_of_several_thoughts_has_its_own_fold_and_a_users_tags_stay_text(open_transcript):
    parts = Reasoning("One"), Text("First"), Reasoning("Two"), Text("Second")
    transcript = open_transcript(prompt("<think>a</think>"), Entry(2, Message("assistant", parts)))
    assert shown(transcript) == ["<think>a</think>", "First", "Second"]
    transcript.reveal(2, "Two")
    assert shown(transcript) == ["<think>a</think>", "First", "Two", "Second"]


def test_drafted_text_is_tinted_and_underlined_on_request(open_transcript, themes):
    transcript = open_transcript(reply("<think>a</think>own ", streaming=True))
    transcript.append(2, [Text("guess mine")], drafted=(20, 25))
    transcript.flush()
    [prose] = texts_in_view(transcript)
    wash, plain = QColor(themes.current.accent_soft).rgb(), colours(prose, "guess")
    transcript.set_tint_drafted(True)
    assert wash in colours(prose, "guess") - plain - colours(prose, "mine")
    assert any(QColor(c).blue() - QColor(c).red() > 60 for c in colours(prose, "guess") - plain)


def test_zoom_and_theme_apply_to_what_is_shown(open_transcript, themes):
    transcript = open_transcript(reply("Some words"))
    [prose] = texts_in_view(transcript)
    width = area_of(prose, "words").width()
    themes.set_zoom(2)
    assert area_of(prose, "words").width() == pytest.approx(2 * width, rel=0.1)
    themes.set_mode("dark")
    assert QColor(themes.current.text).rgb() in colours(prose, "words")


def test_the_pieces_of_a_long_paragraph_run_on_in_full_lines(open_transcript):
    [prose] = texts_in_view(open_transcript(reply("".join(f"w{n:04} " for n in range(600)))))
    areas = [area_of(prose, f"w{n:04}") for n in range(600)]
    assert len(prose.sheet.boxes) > 3
    for before, after in pairwise(areas):
        if after.top() == before.top():
            assert 0 < after.left() - before.right() < 10
        else:
            assert (after.left(), after.top()) == (0, before.bottom())
            assert before.right() > prose.width() - 70


def test_right_to_left_prose_starts_at_the_right_but_code_does_not(open_transcript):
    [prose] = texts_in_view(open_transcript(reply("שלום עולם\n```\nמילה = 1\n```")))
    assert area_of(prose, "שלום").right() == pytest.approx(prose.width(), abs=2)
    assert area_of(prose, "מילה").right() < prose.width() / 2


@pytest.mark.parametrize(
    ("text", "word", "mirrored"),
    [
        ("API הוא ממשק לתוכניות", "API", True),
        ("שלום means peace in Hebrew", "שלום", False),
        ("اللغات:\n\n- Python\n- لغة أخرى", "Python", True),
        ("اللغات:\n\n| Model | Size |\n|-|-|\n| صغير | 3 |", "Model", True),
        ("قال:\n\n> This is quoted in English", "This", False),
        ("Words:\n\n- peace\n- שלום", "שלום", False),
        ("`git commit --amend --no-edit` يعدّل", "يعدّل", True),
    ],
)
def test_direction_follows_the_words_and_holds_through_a_list(
    open_transcript, text, word, mirrored
):
    [prose] = texts_in_view(open_transcript(reply(text)))
    assert (area_of(prose, word).left() > prose.width() / 2) == mirrored


def test_code_and_formulas_keep_their_place_in_right_to_left_text(open_transcript):
    [prose] = texts_in_view(open_transcript(reply("אחת `f()` שתיים $x+y$, $z$ שלוש $$w$$")))
    order = ["אחת", "()", "f", "שתיים", "$x+y$", "$z$", "שלוש"]
    areas = [area_of(prose, word) for word in order]
    assert all(right.left() >= left.right() - 1 for right, left in pairwise(areas))
    assert areas[0].right() == pytest.approx(prose.width(), abs=1)
    assert len(colours(prose, "$x+y$")) > 1
    assert area_of(prose, "$$w$$").center().x() == pytest.approx(prose.width() / 2, abs=3)


def test_the_pieces_of_a_long_right_to_left_paragraph_run_on(open_transcript):
    names = ["".join(name) for name in product("אבגדהוזח", repeat=3)]
    [prose] = texts_in_view(open_transcript(reply(" ".join(names))))
    assert len(prose.sheet.boxes) > 3
    for before, after in pairwise(area_of(prose, name) for name in names):
        if after.top() == before.top():
            assert 2 < before.left() - after.right() < 7
        else:
            assert before.left() < 50
            assert after.right() == pytest.approx(prose.width(), abs=1)


@pytest.mark.parametrize("first", [58, 998])
@pytest.mark.parametrize("zoom", [1, 2])
def test_list_numbers_are_not_clipped(open_transcript, themes, first, zoom):
    themes.set_zoom(zoom)
    text = "".join(f"{first + n}. item\n" for n in range(3))
    [prose] = texts_in_view(open_transcript(reply(text)))
    assert not ink(pixels(prose))[:, 0].any()


def test_a_long_line_of_code_wraps_under_its_own_indent(open_transcript):
    code = "if x:\n    total = " + "".join(f"v{n:02} + " for n in range(40)) + "1\nend"
    [prose] = texts_in_view(open_transcript(reply(f"```\n{code}\n```")))
    first = area_of(prose, "total")
    names = [area_of(prose, f"v{n:02}") for n in range(40)]
    assert names[-1].top() > first.top()
    assert min(name.left() for name in names) > first.left()
    assert area_of(prose, "end").left() == area_of(prose, "if").left()


def test_any_chunks_look_like_the_whole(open_transcript, qapp, full):
    streamed, whole = open_transcript(), open_transcript()

    @settings(max_examples=500 if full else 40)
    @given(chunked(long_soup | tidy | medley))
    def check(chunks):
        for transcript, text in ((streamed, ""), (whole, "".join(chunks))):
            transcript.set_entries([])
            transcript.set_entries([reply(text, streaming=True)])
        for chunk in chunks:
            stream(streamed, 2, [chunk])
            qapp.processEvents()
        assert shown(streamed) == shown(whole)
        assert [*map(pixels, texts_in_view(streamed))] == [*map(pixels, texts_in_view(whole))]
        assert on_screen(streamed) == on_screen(streamed, repainted=True)

    check()


def test_fuzzed_markdown_draws_and_answers_the_pointer(open_transcript, full):
    transcript = open_transcript()

    @settings(max_examples=2000 if full else 40)
    @given(long_soup | medley)
    def check(text):
        transcript.set_entries([prompt(text), reply(text)])
        assert not pixels(transcript).isNull()
        for prose in texts_in_view(transcript):
            for y in range(-10, prose.height() + 30, 37):
                assert 0 <= prose.sheet.offset_near(QPointF(y % 700, y)) <= len(text)

    check()
