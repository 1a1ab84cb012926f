"""The app's process is killed, crashes or is closed while it is busy."""

import random
import signal
import time

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from tests.endurance.app_process import play, running, tell
from tests.endurance.steps import ask_and_stop, is_writing, stored_chats

FULL_KILLS = 70  # tests/chats kills imports and migrations


def write_until_killed(user, question, question_before):
    user.wait_for_model()
    assert not user.banners
    if question_before:
        user.open_chat(question_before)
        user.until(lambda: "Interrupted" in user.text(user.window.page))
        user.press("Ctrl+N")
    user.send(question)
    shown = ""
    while True:
        text = user.messages[-1]
        tell(text[len(shown) :])
        shown = text
        user.until(lambda shown=shown: user.messages[-1] != shown)


def test_a_kill_at_any_moment_of_a_reply_loses_nothing_that_was_shown(full):
    moments, shown, question = random.Random(0), {}, None
    for kill in range(FULL_KILLS if full else 2):
        question, before = f"Question {kill}", question
        with running(write_until_killed, question, before) as app:
            pieces = [app.hear()]
            while kill % 2 and not any(pieces):  # the other kills may precede the first word
                pieces.append(app.hear())
            time.sleep(moments.random() ** 3)
            app.process.kill()
            shown[question] = "".join(pieces + app.ended(-signal.SIGKILL))
    chats = stored_chats()
    assert chats.keys() == shown.keys()
    for title, (question, reply) in chats.items():
        assert question.text == title
        assert reply.text.startswith(shown[title])
        assert reply.reply.ending == "interrupted"


def wait_for_the_engine_to_start(user):
    user.until(lambda: user.session.model.progress[0] not in ("", "Finding the model"))
    assert user.all("Stop loading")


def crash_while_loading(user):
    wait_for_the_engine_to_start(user)
    signal.raise_signal(signal.SIGKILL)


def load_anyway_and_quit_meanwhile(user):
    assert "closed while it was loading Endless" in user.banners
    assert not user.all("Stop loading")
    user.click("Load anyway")
    user.send("Sent while loading")
    wait_for_the_engine_to_start(user)


def test_a_crash_while_loading_is_not_repeated_and_quitting_is_not_taken_for_one(open_window):
    play(crash_while_loading, status=-signal.SIGKILL)
    play(load_anyway_and_quit_meanwhile)
    user = open_window()
    assert not user.banners
    user.open_chat("Sent while loading")
    ask_and_stop(user, "And now?")


def quit_while_reading_and_writing(user):
    user.send("Short")
    user.until(lambda: user.messages[-1])
    tell(user.messages[-1])
    user.press("Ctrl+N")
    user.editor.setPlainText("Long\n" + "Some more words.\n" * 3000)
    user.send("The end.")
    user.until(lambda: user.session.conversation.live.waiting[1])
    assert is_writing(user)
    from_the_system = QEvent(QEvent.Type.Quit)  # as the Dock or a logout sends it
    QApplication.sendEvent(QApplication.instance(), from_the_system)
    assert not from_the_system.isAccepted()
    user.click("Cancel", user.dialog())


def test_quitting_mid_reply_and_mid_prompt_is_clean_and_keeps_both_chats():
    [shown] = play(quit_while_reading_and_writing)
    chats = stored_chats()
    _, written = chats.pop("Short")
    [(long_question, unwritten)] = chats.values()
    assert written.text.startswith(shown)
    assert long_question.text.count("Some more words.") == 3000
    assert unwritten.text == ""
    assert written.reply.ending == unwritten.reply.ending == "cancelled"
