"""Reading and working a transcript as its user does."""

from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QAbstractScrollArea

from app.ui.transcript.entry import Entry
from app.ui.transcript.prose import Prose


def reply(text, id=2, **fields):
    return Entry(id, "assistant", text, **fields)


def prompt(text, id=1, **fields):
    return Entry(id, "user", text, **fields)


def long_chat(count):
    return [
        reply(f"Answer {n}\n\n" + "- point\n" * (n % 7), n, ending="stop")
        if n % 2
        else prompt(f"Question {n}", n)
        for n in range(count)
    ]


def texts_in_view(transcript):
    found = [p for p in transcript.findChildren(Prose) if not p.visibleRegion().isEmpty()]
    return sorted(found, key=lambda prose: prose.mapTo(transcript, QPoint()).y())


def shown(transcript):
    return [prose.shown_text() for prose in texts_in_view(transcript)]


def scroller(transcript):
    return transcript.findChild(QAbstractScrollArea)


def area_of(prose, word):
    start = prose.source.index(word)
    for box in prose.sheet.boxes:
        for passage in box.passages:
            for area in passage.areas(start, start + len(word)):
                return area.translated(box.left, box.top)
    raise AssertionError(f"{word!r} is not drawn")


def point_on(prose, word):
    """Just inside the word's first character."""
    area = area_of(prose, word)
    return QPoint(round(area.left()) + 2, round(area.center().y()))


def stream(transcript, id, chunks):
    for chunk in chunks:
        transcript.append_text(id, chunk)
        transcript.flush()


def pixels(widget):
    return widget.grab().toImage()
