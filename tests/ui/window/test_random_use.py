"""Whatever is done in whatever order, the window shows what the store holds."""

import random

from PySide6.QtWidgets import QApplication

from app.chats.records import Draft


def test_random_use_keeps_the_window_and_the_store_in_step(user, make_model, full):
    chance = random.Random(0)
    session, conversation = user.session, user.session.conversation
    models = make_model("Alpha"), make_model("Beta")

    folder = session.store.folders.create("Work")

    def any_of(items, act):
        return items and act(chance.choice(items))

    def on_reply(act):
        return lambda: any_of([reply for reply in user.worker.replies if not reply.over], act)

    def on_message(act):
        return lambda: any_of(user.entries, lambda entry: act(entry.id))

    def on_chat(act):
        return lambda: any_of(session.store.chats(), lambda chat: act(chat.id))

    def send():
        conversation.set_draft(Draft(f"question {chance.random()}"))
        conversation.send()

    def resume():
        if user.entries and user.entries[-1].ending in ("cancelled", "failed"):
            conversation.resume(user.entries[-1].id)

    steps = [
        *[send] * 3,
        *[on_reply(lambda reply: reply.say("some ", "words ", drafted=chance.random() < 0.5))] * 4,
        *[on_reply(lambda reply: reply.finish())] * 2,
        on_reply(lambda reply: reply.fail("It broke.")),
        on_message(conversation.regenerate),
        on_message(lambda message: conversation.edit(message, Draft("edited"))),
        on_message(lambda message: conversation.switch_version(message, chance.choice((-1, 1)))),
        on_chat(conversation.open),
        on_chat(session.chats.delete),
        on_chat(session.chats.toggle_pin),
        on_chat(lambda chat: session.chats.move([chat], chance.choice((folder, None)))),
        on_message(conversation.delete_message),
        on_message(conversation.fork),
        on_message(lambda message: user.window.page.transcript.edit(message)),
        *[session.undo.undo_deletion] * 2,
        conversation.stop,
        resume,
        user.window.menu.new_chat.trigger,
        user.window.menu.tint.trigger,
        lambda: session.model.load(chance.choice(models)),
    ]
    for _ in range(5000 if full else 200):
        chance.choice(steps)()
        if chance.random() < 0.3:
            user.qtbot.wait(1)
        QApplication.processEvents()
        stored = session.store.branch(conversation.chat) if conversation.chat else []
        assert user.messages == [message.text for message in stored]
    assert len(user.worker.replies) > 5
    assert [note for note in session.notices.current.values() if note.level != "info"] == []
