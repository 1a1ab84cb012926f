import time

from PySide6.QtWidgets import QApplication

from app.chats.store import ChatStore
from app.messages import Message


def fill(*titles):
    with ChatStore(print) as store:
        for title in titles:
            store.add_message(store.create_chat(), None, Message.of("user", title))


def test_chats_are_grouped_by_date_and_pinned_ones_lead(make_model, launch, monkeypatch):
    with monkeypatch.context() as patch:
        ten_days_ago = time.time() - 10 * 24 * 3600
        patch.setattr(time, "time", lambda: ten_days_ago)
        fill("Older", "Old")
    fill("Fresh")
    user = launch()
    assert user.sidebar == ["Today", "Fresh", "Previous 30 days", "Old", "Older"]
    user.click_row_button("Older")
    user.choose("Pin", QApplication.activePopupWidget())
    user.until(lambda: user.sidebar[:3] == ["Pinned", "Older", "Today"])


def test_rename(user):
    user.exchange("Hello", "Hi")
    user.row_area("Hello")
    user.press("F2")
    user.type("<b>Mine</b>")
    user.press("Return")
    user.until(lambda: user.sidebar == ["Today", "<b>Mine</b>"])
    assert QApplication.focusWidget() is user.editor


def test_delete_stops_the_reply_and_can_be_undone(user):
    reply = user.ask("Hello")
    reply.say("Hi")
    user.row_area("Hello")
    user.choose("Delete")
    user.until(lambda: user.sidebar == [])
    assert reply.over
    assert user.messages == []
    user.click("Undo")
    user.until(lambda: user.sidebar == ["Today", "Hello"] and user.messages == ["Hello", "Hi"])


def test_the_list_works_by_keyboard(make_model, launch):
    fill("A", "B", "C")
    user = launch()
    user.press("Ctrl+]")
    assert user.messages == ["C"]
    user.chat_list.setFocus()
    user.press("Down")
    assert user.messages == ["B"]
    user.press("Delete")
    user.until(lambda: user.sidebar == ["Today", "C", "A"])
    user.press("Ctrl+Shift+T")
    user.until(lambda: user.sidebar == ["Today", "C", "B", "A"])


def test_search_finds_as_you_type_and_jumps_to_another_branch(user):
    user.exchange("Animals", 'The "quick" fox OR dog')
    user.press("Ctrl+R")
    user.finish(user.worker.replies[-1], "A cat")
    user.press("Ctrl+N")
    user.exchange("Weather", "今天天气很好")
    user.press("Ctrl+K")
    user.type('"quick" fox OR')
    user.until(lambda: user.sidebar == ["Animals"])
    user.press("Return")
    assert user.messages == ["Animals", 'The "quick" fox OR dog']
    user.find("Search chats").setText("天气")
    user.until(lambda: user.sidebar == ["Weather"])
    user.type("zzz")
    user.until(lambda: "No chat matches" in user.text())
    user.press("Escape")
    assert user.sidebar == ["Today", "Weather", "Animals"]


def test_ending_a_search_takes_its_marks_out_of_the_chat(user):
    user.exchange("Animals", "A quick fox")
    plain = user.find("Reply").grab().toImage()
    user.press("Ctrl+K")
    user.type("fox")
    user.until(lambda: user.sidebar == ["Animals"])
    user.press("Down")
    assert user.find("Reply").grab().toImage() != plain
    user.press("Escape")
    assert user.find("Reply").grab().toImage() == plain


def test_down_goes_to_the_first_hit_even_if_its_chat_is_open(user):
    for title in "Older", "Newer":
        user.press("Ctrl+N")
        user.exchange(title, "A fox")
    user.press("Ctrl+K")
    user.type("fox")
    for title in user.until(lambda: len(user.sidebar) == 2 and user.sidebar):
        user.press("Down")
        assert user.messages[0] == title


def test_a_long_list_is_read_as_it_is_scrolled(make_model, launch):
    fill(*(f"Chat {number}" for number in range(450)))
    user = launch()
    assert "Chat 0" not in user.sidebar
    user.until(lambda: user.chat_list.scrollToBottom() or "Chat 0" in user.sidebar)
    assert user.sidebar[1:] == [f"Chat {number}" for number in reversed(range(450))]


def test_a_deleted_chat_is_named_even_if_its_title_has_no_spaces(user):
    user.exchange("Hello", "Hi")
    user.session.chats.rename(user.session.conversation.chat, "天空为什么是蓝色的" * 8)
    user.choose("Delete")
    assert "Deleted “天空为什么是蓝色的" in user.banners


def test_stepping_to_another_chat_from_an_edit_leaves_the_focus_in_the_composer(user):
    user.exchange("First", "one")
    user.press("Ctrl+N")
    user.exchange("Second", "two")
    user.row_area("Second")
    user.press("Up")
    user.press("Ctrl+[")  # there is no chat above
    assert user.find("Edited message").hasFocus()
    user.press("Ctrl+]")
    assert user.messages[0] == "First"
    assert user.editor.hasFocus()
