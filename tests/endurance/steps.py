"""What a user does with a model whose replies may not end by themselves."""

from app.chats.store import ChatStore
from tests.chats.killing import assert_sound, no_notice


def is_writing(user):
    return user.session.conversation.live is not None


def watch_it_write(user, characters=20):
    """Returns once the reply has grown by this much, or has ended."""
    goal = len(user.messages[-1]) + characters
    user.until(lambda: len(user.messages[-1]) >= goal or not is_writing(user))


def stop(user):
    if is_writing(user):
        user.click("Stop")
    user.until(lambda: not is_writing(user))


def ask_and_stop(user, question):
    user.send(question)
    watch_it_write(user)
    stop(user)
    assert user.messages[-2] == question
    assert user.messages[-1]
    assert user.entries[-1].ending == "cancelled"


def stored_chats():
    """The messages of each chat by its title, from a store that must open without a notice."""
    with ChatStore(no_notice) as store:
        assert_sound(store)
        return {chat.title: store.branch(chat.id) for chat in store.chats(limit=1000)}
