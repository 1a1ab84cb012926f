"""Reading Markdown, and working a transcript as its user does."""

from itertools import groupby

import numpy as np
from PySide6.QtCore import QPoint
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QAbstractScrollArea

from app.engine.text.splitting import split
from app.messages import File, Message, Text
from app.ui.transcript.entry import Entry
from app.ui.transcript.markdown.document import Document
from app.ui.transcript.prose import Prose


def read(text, verbatim=False):
    document = Document(verbatim)
    document.set_text(text)
    return document


def spans_of(document, block):
    if block.kind == "row":
        return [span for cell in document.cells(block) for span in cell]
    return document.spans(block)


def spans(text):
    document = read(text)
    return [span for block in document.blocks for span in spans_of(document, block)]


def words(text):
    return "".join(span.text for span in spans(text))


def formulas(text):
    return [span.tex for span in spans(text) if span.tex]


def links(text):
    return [(span.text, span.link) for span in spans(text) if span.link]


def styled(text, style):
    runs = groupby(spans(text), key=lambda span: style in span.styles)
    return ["".join(span.text for span in run) for marked, run in runs if marked]


def cells(text):
    """Each row's cells, with a formula as its LaTeX."""
    document = read(text)
    rows = (document.cells(block) for block in document.blocks if block.kind == "row")
    return [["".join(span.tex or span.text for span in cell) for cell in row] for row in rows]


def listings(text):
    document = read(text)
    starts = [n for n, b in enumerate(document.blocks) if b.kind == "code" and not b.joined]
    return [document.listing(start) for start in starts]


def reply(text, id=2, **fields):
    return Entry(id, Message("assistant", split(text)), **fields)


def prompt(text, id=1, attachments=(), **fields):
    return Entry(id, Message.of("user", text, [File(name, "") for name in attachments]), **fields)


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
        transcript.append(id, [Text(chunk)])
        transcript.flush()


def pixels(widget):
    return widget.grab().toImage()


def on_screen(transcript, repainted=False):
    """Unlike `grab`, this shows pixels that were left stale."""
    window = transcript.window()
    if repainted:
        window.repaint()
    return window.screen().grabWindow(window.winId()).toImage()


def ink(image):
    """Which pixels are darker than a light background, by row and column."""
    grey = image.convertToFormat(QImage.Format.Format_Grayscale8)
    rows = np.array(grey.constBits()).reshape(grey.height(), grey.bytesPerLine())
    return rows[:, : grey.width()] < 220
