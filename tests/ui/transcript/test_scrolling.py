from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QApplication

from app.ui.transcript.prose import Prose
from tests.ui.finding import click, find
from tests.ui.transcript.helpers import (
    area_of,
    long_chat,
    point_on,
    prompt,
    reply,
    scroller,
    shown,
    stream,
    texts_in_view,
)

LEFT = Qt.MouseButton.LeftButton
LINES = [f"line {n}\n\n" for n in range(40)]


def in_view(prose, word):
    return prose.visibleRegion().contains(point_on(prose, word))


def top_of(prose):
    return prose.mapTo(prose.window(), QPoint()).y()


def test_a_long_chat_opens_at_its_end_with_few_widgets(open_transcript, qtbot):
    transcript = open_transcript(*long_chat(1000))
    assert shown(transcript)[-1].startswith("Answer 999")
    assert len(transcript.findChildren(Prose)) < 30
    qtbot.keyClick(scroller(transcript), Qt.Key.Key_Home)
    assert shown(transcript)[0] == "Question 0"
    click(transcript, "Scroll to the end")
    assert shown(transcript)[-1].startswith("Answer 999")


def test_scrolling_up_into_unmeasured_messages_never_jumps(open_transcript, qtbot):
    transcript = open_transcript(*long_chat(300))
    step = scroller(transcript).verticalScrollBar().singleStep()
    for _ in range(200):
        prose = texts_in_view(transcript)[0]
        before = top_of(prose)
        qtbot.keyClick(scroller(transcript), Qt.Key.Key_Up)
        assert top_of(prose) == before + step


def test_scrolling_up_stops_the_following_and_the_bottom_resumes_it(open_transcript, qtbot):
    transcript = open_transcript(prompt("Go"), reply("", streaming=True))
    stream(transcript, 2, LINES)
    [prose] = texts_in_view(transcript)
    assert in_view(prose, "line 39")
    qtbot.keyClick(scroller(transcript), Qt.Key.Key_Up)
    held = top_of(prose)
    stream(transcript, 2, [*LINES, "unseen\n\n"])
    assert top_of(prose) == held
    for _ in range(5):
        qtbot.keyClick(scroller(transcript), Qt.Key.Key_PageDown)
    stream(transcript, 2, [*LINES, "newest"])
    assert in_view(prose, "newest")


def test_a_selection_survives_streaming_and_new_markup(open_transcript, qtbot):
    transcript = open_transcript(reply("Intro\n\none **two three four", streaming=True))
    [prose] = texts_in_view(transcript)
    qtbot.mousePress(prose, LEFT, pos=point_on(prose, "two"))
    qtbot.mouseMove(prose, point_on(prose, "four"))
    with qtbot.assertNotEmitted(transcript.word_clicked):
        qtbot.mouseRelease(prose, LEFT, pos=point_on(prose, "four"))
    stream(transcript, 2, ["** five\n\n", *LINES])
    transcript.set_entries([reply(transcript.entries[0].text, ending="stop")], keep_position=True)
    qtbot.keySequence(prose, QKeySequence.StandardKey.Copy)
    assert QGuiApplication.clipboard().text() == "two three "
    assert in_view(prose, "two")


def test_a_double_click_selects_a_word_and_select_all_the_message(open_transcript, qtbot):
    [prose] = texts_in_view(open_transcript(reply("# One\ntwo three")))
    qtbot.mouseDClick(prose, LEFT, pos=point_on(prose, "three"))
    qtbot.keySequence(prose, QKeySequence.StandardKey.Copy)
    assert QGuiApplication.clipboard().text() == "three"
    qtbot.keySequence(prose, QKeySequence.StandardKey.SelectAll)
    qtbot.keySequence(prose, QKeySequence.StandardKey.Copy)
    assert QGuiApplication.clipboard().text() == "One\n\ntwo three"


def test_a_search_match_is_brought_into_view_and_highlighted(open_transcript, themes):
    entries = long_chat(400)
    entries[101] = reply(f"<think>{''.join(LINES)}a (Needle*) here</think>Done", 101)
    transcript = open_transcript(*entries)
    transcript.reveal(101, "(needle*)")
    prose = next(each for each in texts_in_view(transcript) if "Needle" in each.source)
    assert in_view(prose, "Needle")
    image = prose.grab(area_of(prose, "Needle").toRect()).toImage()
    row = {image.pixel(x, image.height() // 2) for x in range(image.width())}
    assert QColor(themes.current.highlight).rgb() in row


def test_switching_a_version_leaves_the_message_where_it_is(open_transcript):
    entries = long_chat(60)
    transcript = open_transcript(*entries)
    transcript.reveal(30)
    prose = texts_in_view(transcript)[0]
    held = top_of(prose)
    transcript.set_entries([*entries[:31], reply("".join(LINES), 999)], keep_position=True)
    assert top_of(prose) == held
    assert shown(transcript)[-1].startswith("line 0")


def test_editing_a_prompt_above_the_view_brings_it_all_into_view(open_transcript):
    transcript = open_transcript(*long_chat(8), prompt("Go", 8), reply("".join(LINES), 9))
    transcript.edit(8)
    for name in ("Edited message", "Send"):
        widget = find(transcript, name)
        assert widget.visibleRegion().boundingRect() == widget.rect()


def test_an_open_editor_outlives_scrolling_away(open_transcript, qtbot):
    transcript = open_transcript(*long_chat(200))
    transcript.edit(198)
    qtbot.keyClicks(QApplication.focusWidget(), " and more")
    for _ in range(15):
        qtbot.keyClick(scroller(transcript), Qt.Key.Key_PageUp)
    qtbot.keyClick(scroller(transcript), Qt.Key.Key_End)
    assert find(transcript, "Edited message").toPlainText() == "Question 198 and more"


def test_shift_tab_scrolls_back_through_the_chat(open_transcript, qtbot):
    transcript = open_transcript(*long_chat(100))
    texts_in_view(transcript)[-1].setFocus()
    for _ in range(45):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Backtab)
        assert not QApplication.focusWidget().visibleRegion().isEmpty()
    assert QApplication.focusWidget().shown_text().startswith("Answer 89")
