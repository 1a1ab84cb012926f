from dataclasses import replace

from PySide6.QtCore import Qt

from app.chats.recording import Recording
from app.chats.store import ChatStore
from app.engine.events import Notice, Problem
from tests.ui.window.scripted_worker import make_round


def stored_messages():
    with ChatStore(print) as store:
        return store.branch(store.chats()[0].id)


def test_the_question_is_saved_first_and_the_reply_as_it_grows(user):
    reply = user.ask("Hello")
    assert stored_messages()[0].text == "Hello"
    reply.say("Hi", " there")
    user.until(lambda: user.messages == ["Hello", "Hi there"])
    partial = stored_messages()[1]
    assert (partial.text, partial.reply.ending) == ("Hi there", "interrupted")
    user.finish(reply, "!")
    last = user.entries[-1]
    assert (last.text, last.model, last.ending) == ("Hi there!", "Alpha", "stop")
    assert round(last.speed) == 109  # each round is one token in 9.2 ms
    assert len(Recording.unpack(user.session.store.rounds(last.id))) == 3


def test_stop_and_continue(user):
    user.ask("Count").say("1 2")
    user.click("Stop")
    user.wait_for_reply()
    assert user.entries[-1].ending == "cancelled"
    user.find("Continue").setFocus()
    user.press("Space")
    assert user.editor.hasFocus()  # the button has gone
    rest = user.worker.replies[-1]
    assert rest.job.prompt.continue_last
    assert rest.turns[-1] == ("assistant", "1 2")
    user.finish(rest, " 3")
    assert user.messages == ["Count", "1 2 3"]
    assert len(user.panel.player.recording) == 2


def test_the_footer_of_a_continued_reply_agrees_with_the_panel(user):
    user.ask("Count").say("1", " 2", " 3")  # 9.2 ms each
    user.click("Stop")
    user.wait_for_reply()
    user.click("Continue")
    rest = user.worker.replies[-1]
    rest.start()
    user.worker.post(replace(make_round(rest.id, 0, " 4", 0), verify_ms=72.2))
    user.finish(rest)
    assert "40.0 tok/s" in user.text(user.window)  # four tokens in 100 ms
    user.until(lambda: "40.0 tokens a second" in user.panel.accessibleDescription())


def test_escape_stops(user):
    reply = user.ask("Count")
    user.press("Escape")
    assert reply.over


def test_regenerating_and_editing_make_branches_and_overwrite_nothing(user):
    user.exchange("Colour?", "Red")
    user.click("Regenerate")
    user.finish(user.worker.replies[-1], "Blue")
    assert (user.entries[1].version, user.entries[1].versions) == (2, 2)
    user.click("Previous version")
    assert user.messages == ["Colour?", "Red"]

    user.editor.setFocus()
    user.press("Up")
    user.find("Edited message").setFocus()
    user.press("Ctrl+A")
    user.type("Shape?")
    user.press("Return")
    assert user.worker.replies[-1].turns == [("user", "Shape?")]
    user.finish(user.worker.replies[-1], "Round")
    assert user.messages == ["Shape?", "Round"]
    user.click("Previous version")
    assert user.messages[0] == "Colour?"
    assert user.entries[1].versions == 2


def test_an_edited_reply_is_what_the_model_reads_next(user):
    user.exchange("Colour?", "Red")
    user.click("Edit message")
    user.find("Edited message").setFocus()
    user.press("Ctrl+A")
    user.type("Green")
    user.press("Return")
    assert user.ask("Why?").turns[1] == ("assistant", "Green")


def test_a_failed_reply_says_why_and_the_next_one_works(user):
    user.ask("Hello").fail("The computer ran out of memory.")
    user.until(lambda: "ran out of memory" in user.text())
    user.press("Ctrl+R")
    user.finish(user.worker.replies[-1], "Hi")
    assert user.messages == ["Hello", "Hi"]


def test_a_message_refused_as_too_long_is_kept_and_does_not_block_the_chat(user):
    user.exchange("Hello", "Hi")
    user.ask("Enormous").fail("It takes 9,000 tokens of 1,000.", "too_long")
    user.until(lambda: "9,000 tokens of 1,000" in user.text())
    reply = user.ask("Short")
    assert [content for _, content in reply.turns] == ["Hello", "Hi", "Short"]
    user.finish(reply, "Yes")
    user.click("Previous version")
    assert user.messages[2] == "Enormous"


def test_chats_are_answered_at_once_each_with_its_own_stop(user):
    first = user.ask("First")
    user.press("Ctrl+N")
    second = user.ask("Second")
    first.say("one", "two")
    second.say("uno")
    user.until(lambda: user.messages == ["Second", "uno"])
    assert len(user.panel.player.recording) == 1
    user.open_chat("First")
    assert user.messages == ["First", "onetwo"]
    assert len(user.panel.player.recording) == 2

    def marks():
        indexes = (user.chat_list.model().index(place) for place in (1, 2))
        role = Qt.ItemDataRole.AccessibleDescriptionRole
        return {index.data(): index.data(role) for index in indexes}

    assert marks() == {"First": "Writing a reply", "Second": "Writing a reply"}
    user.click_row_button("Second")
    user.until(lambda: marks() == {"First": "Writing a reply", "Second": None})
    assert (first.over, second.over) == (False, True)


def test_closing_mid_reply_keeps_the_text_and_its_rounds(user, launch):
    user.ask("Story").say("Once", " upon")
    user.quit()
    again = launch()
    again.open_chat("Story")
    assert again.messages == ["Story", "Once upon"]
    assert len(again.panel.player.recording) == 2


def test_left_out_turns_are_marked(user):
    user.exchange("Old", "Reply")
    user.ask("New").start(dropped=2)
    user.until(lambda: "left out" in user.text())


def test_reasoning_that_the_template_opened_is_remembered(user):
    reply = user.ask("Think")
    reply.start(in_reasoning=True)
    user.finish(reply, "hm</think>", "Done")
    assert stored_messages()[-1].reply.in_reasoning


def test_a_word_of_an_old_reply_shows_its_round_and_drafts_are_tinted(user):
    reply = user.ask("Old")
    reply.say("aa ")
    reply.say("bb ", drafted=True)
    user.finish(reply, "cc")
    user.exchange("New", "dd")
    user.window.page.transcript.word_clicked.emit(user.entries[1].id, 4)
    player = user.panel.player
    assert player.recording[player.place].text == "bb "
    user.choose("Tint Drafted Text")
    assert user.entries[1].drafted == ((3, 6),)


def test_a_burst_of_rounds_arrives_whole_and_in_order(user):
    words = [f"{number} " for number in range(600)]
    user.finish(user.ask("Count"), *words)
    assert user.messages[-1] == "".join(words)


def test_the_engines_notices_are_shown_as_text_until_dismissed(user):
    user.worker.post(Notice(0, Problem("kernels", detail="The drafter <b>failed</b>.")))
    user.until(lambda: "The drafter <b>failed</b>." in user.banners)
    user.click("Dismiss")
    assert user.banners == ""
