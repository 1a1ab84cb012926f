"""Kills a forked copy of itself at random moments, and checks the store after each kill.

Usage: python -m tests.chats.killing reply|import|migration KILLS FOLDER
"""

import itertools
import os
import random
import shutil
import signal
import sqlite3
import sys
import time
import traceback
from contextlib import closing
from pathlib import Path

from app.chats.exchange.importing import import_files
from app.chats.store import ChatStore, search
from app.messages import Message, Text
from tests.chats.samples import exported, long_chatgpt_chat, write_json

RANDOM = random.Random(0)


def no_notice(notice):
    raise AssertionError(notice)


def killed(work, within):
    """What `work` had confirmed, a line at a time, when it was killed."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.write(writer, b"\n")
            work(lambda line: os.write(writer, f"{line}\n".encode()))
            signal.pause()
        except BaseException:  # noqa: BLE001  (the copy must never return into the caller)
            traceback.print_exc()
        os._exit(1)
    os.close(writer)
    with os.fdopen(reader) as lines:
        lines.readline()
        time.sleep(RANDOM.uniform(0, within))
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        return lines.read().splitlines()


def timed(work):
    start = time.monotonic()
    work(lambda line: None)
    return time.monotonic() - start


def assert_sound(store):
    with store.database.writing() as db:
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        db.execute("INSERT INTO message_index (message_index) VALUES ('integrity-check')")


def kill_replies(kills, root):
    words = [f"word{number} " for number in range(40)]

    def work(confirm):
        with ChatStore(no_notice, folder) as store:
            for _ in itertools.count():
                chat = store.create_chat()
                question = store.add_message(chat, None, Message.of("user", "Question"))
                confirm(f"{chat} 0")
                writer = store.start_reply(chat, question, "model")
                for count, word in enumerate(words, 1):
                    writer.append([Text(word)])
                    confirm(f"{chat} {count}")
                writer.end("stop").save()

    for kill in range(kills):
        folder = root / str(kill // 4)  # so that some kills come as the store is first made
        confirmed = dict(map(int, line.split()) for line in killed(work, 0.1 * (1 + kill % 4)))
        with ChatStore(no_notice, folder) as store:
            assert_sound(store)
            for chat, count in confirmed.items():
                question, *replies = store.branch(chat)
                assert question.text == "Question"
                assert replies or not count
                for reply in replies:
                    assert reply.text.startswith("".join(words[:count]))
                    assert "".join(words).startswith(reply.text)
                    whole = reply.text == "".join(words) and reply.reply.ending == "stop"
                    assert whole or reply.reply.ending == "interrupted"


def kill_imports(kills, root):
    source = write_json(root / "chats.json", [long_chatgpt_chat(number) for number in range(80)])
    folder = root / "store"

    def work(confirm):
        with ChatStore(no_notice, folder) as store:
            import_files(store, [source])

    duration = timed(work)
    with ChatStore(no_notice, folder) as store:
        whole = exported(store)
    for _ in range(kills):
        shutil.rmtree(folder)
        killed(work, duration)
        with ChatStore(no_notice, folder) as store:
            assert_sound(store)
            assert all(len(store.branch(chat.id)) == 20 for chat in store.chats())
            import_files(store, [source])
            assert exported(store) == whole


def kill_migrations(kills, root):
    """From a store that the first release wrote, made larger by copying its messages."""

    def work(confirm):
        ChatStore(no_notice, folder).close()

    (root / "old").mkdir()
    shutil.copy(Path(__file__).parents[1] / "fixtures/v1-reasoning/chats.db", root / "old")
    with closing(sqlite3.connect(root / "old/chats.db")) as db, db:
        for copy in range(7):
            db.execute(
                "INSERT INTO messages (chat, uid, parent, role, created, reply, text, attachments)"
                " SELECT chat, uid || ?, parent, role, created, reply, text, attachments"
                " FROM messages",
                (f"-{copy}",),
            )
        db.execute("INSERT INTO message_index (message_index) VALUES ('delete-all')")
        for row in db.execute("SELECT id, text FROM messages").fetchall():
            search.add(db, "message_index", *row)
    folder = shutil.copytree(root / "old", root / "store")
    duration = timed(work)
    with ChatStore(no_notice, folder) as store:
        whole = exported(store)
    for _ in range(kills):
        shutil.rmtree(folder)
        shutil.copytree(root / "old", folder)
        killed(work, duration)
        with ChatStore(no_notice, folder) as store:
            assert_sound(store)
            assert exported(store) == whole


if __name__ == "__main__":
    scenario = {"reply": kill_replies, "import": kill_imports, "migration": kill_migrations}
    scenario[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3]))
