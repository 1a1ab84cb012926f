"""The chat store at scale: opening, searching, saving a reply, and growth with the input."""

import itertools
import json
import random
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from app.chats.exchange.exporting import export_to_file
from app.chats.exchange.importing import import_files
from app.chats.records import PortableChat, PortableMessage
from app.chats.store import ChatStore, transfer
from app.messages import Message, Text

CHATS, MESSAGES_EACH = 10_000, 20
COMMON = ["the", "of", "and", "to", "a", "in", "is", "that", "for", "it", "with", "this", "c"]
HANZI = "的一是不了人我在有他" + "".join(map(chr, range(0x4E00, 0x5900)))
QUERIES = ("t", "th", "the", "that", "stan", "the of and to a", "zzzz", "c++", "++", '"a OR b"')
CJK_QUERIES = ("的", "的一", "我在有他", "的的的的的的的的")


class Writer:
    """Text with the word frequencies of real prose. One message in five is Chinese."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        letters = partial(self._random.choices, "eeettaaooiinnsshrdlcumwfgypb")
        self._words = COMMON + ["".join(letters(k=3 + n % 8)) for n in range(50_000)]
        self._weights = list(itertools.accumulate(1 / n for n in range(1, len(self._words) + 1)))

    def text(self, words: int) -> str:
        if self._random.random() < 0.2:
            weights = self._weights[: len(HANZI)]
            return "".join(self._random.choices(HANZI, cum_weights=weights, k=words * 2))
        return " ".join(self._random.choices(self._words, cum_weights=self._weights, k=words))

    def chat(self, number: int, length: int = MESSAGES_EACH) -> PortableChat:
        when = 1.7e9 + number * 3000
        messages = tuple(
            PortableMessage(
                id=str(place),
                parent=str(place - 1) if place else None,
                role="assistant" if place % 2 else "user",
                parts=(Text(self.text(150 if place % 2 else 20)),),
                created=when,
            )
            for place in range(length)
        )
        return PortableChat(str(number), self.text(5), when, when, messages, messages[-1].id)


def fill(folder: Path, chats: int) -> None:
    """`chats` chats of 20 messages, and the latest with 1,000. A filled folder is left as it is."""
    writer = Writer()
    with ChatStore(print, folder) as store:
        if store.chats(limit=1):
            return
        with store.database.writing() as db:
            for number in range(chats):
                transfer.merge(db, writer.chat(number))
            transfer.merge(db, writer.chat(chats, 1000))


def median_ms(action: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def launch_ms(folder: Path) -> float:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        with ChatStore(print, folder) as store:
            store.chats()
            times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def at_scale(root: Path) -> None:
    for chats in (200, CHATS):
        fill(root / str(chats), chats)
        print(f"open and list, {chats:,} chats: {launch_ms(root / str(chats)):.1f} ms")
    with ChatStore(print, root / str(CHATS)) as store:
        print(f"store: {store.database.path.stat().st_size / 1e6:.0f} MB")
        for query in QUERIES + CJK_QUERIES:
            print(f"search {query}: {median_ms(partial(store.search, query)):.1f} ms")
        longest = store.chats(limit=1)[0].id
        print(f"read a 1,000-message chat: {median_ms(partial(store.branch, longest)):.1f} ms")
        chat = store.create_chat()
        reply = store.start_reply(chat, None, "model")
        times = [median_ms(partial(reply.append, [Text("ten chars ")]), 1) for _ in range(5000)]
        first, last = statistics.median(times[:500]), statistics.median(times[-500:])
        print(f"save a round: {first:.2f} ms at first, {last:.2f} ms at 50,000 characters")
        print(f"slowest of those saves: {max(times):.1f} ms")
        reply.end("stop").save()
        store.delete(chat)


def chatgpt_export(path: Path, chats: int) -> Path:
    writer = Writer()

    def node(message: PortableMessage) -> dict[str, object]:
        body = {"author": {"role": message.role}, "content": {"parts": [message.text]}}
        return {"parent": message.parent, "message": body}

    items = [
        {"id": chat.id, "title": chat.title, "mapping": {m.id: node(m) for m in chat.messages}}
        for chat in map(writer.chat, range(chats))
    ]
    path.write_text(json.dumps(items))
    return path


def report(what: str, action: Callable[[], object]) -> None:
    """Times one run, and traces Python's memory in another, since tracing is slow."""
    start = time.process_time()
    action()
    milliseconds = (time.process_time() - start) * 1000
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"{what}: {milliseconds:,.0f} ms of CPU time, {peak:.1f} MB")
    tracemalloc.stop()


def growth(root: Path, scale: int) -> None:
    def into_new_store(action: Callable[[ChatStore], object]) -> None:
        with ChatStore(print, Path(tempfile.mkdtemp(dir=root))) as store:
            action(store)

    chats, size = 200 * scale, 500_000 * scale
    source = chatgpt_export(root / "conversations.json", chats)
    importing = partial(import_files, paths=[source])
    report(f"import {chats:,} chats", partial(into_new_store, importing))
    with ChatStore(print, root / f"export-{scale}") as store:
        importing(store)
        report(f"export {chats:,} chats", partial(export_to_file, store, "json", root / "out.json"))
    text = ("Un café et une crème brûlée.\n" * size)[:size]
    with ChatStore(print, root / f"message-{scale}") as store:
        saving = partial(store.add_message, store.create_chat(), None, Message.of("user", text))
        report(f"save a message of {size:,} characters", saving)


def main(
    part: Annotated[str, typer.Argument(help="scale, growth or all.")] = "all",
    keep: Annotated[Path | None, typer.Option(help="Keep the large store here to reuse.")] = None,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if part != "growth":
            at_scale(keep or Path(scratch))
        for scale in (1, 10) if part != "scale" else ():
            growth(Path(scratch), scale)


if __name__ == "__main__":
    typer.run(main)
