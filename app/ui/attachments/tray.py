"""The attachments of a message that is being written: it reads, shows and removes them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer, QMimeData, Qt, QUrl, Signal
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent, QImage, QResizeEvent
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget
from shiboken6 import isValid

from app.chats.attachments import read_attachment
from app.engine.events import Excerpt
from app.errors import UserError
from app.i18n import _
from app.messages import Attachment, Image
from app.ui import dialogs
from app.ui.attachments.chips import GAP, Chip, Chips
from app.ui.background import Background
from app.ui.controls import IconButton, IconLabel, Label, row, styled
from app.ui.theme import Themes

TALLEST = 210  # beyond this it scrolls

Reader = Callable[[Callable[[], bool]], Attachment]  # takes a test of whether to stop


def local_files(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


def can_attach(data: QMimeData) -> bool:
    """Copied cells come with a picture of them, and a browser's picture with its address."""
    text = data.text().strip()
    is_address = QUrl(text).scheme() in ("http", "https", "data", "blob") and " " not in text
    return bool(local_files(data)) or (data.hasImage() and (not text or is_address))


@dataclass(eq=False)
class _Reading:
    name: str
    owner: object
    chip: Chip | None = None
    result: Attachment | UserError | None = None
    cancelled: bool = False


class AttachmentTray(QScrollArea):
    """`attachments` is what it holds. It is hidden while it has nothing to show.

    One tray can serve several drafts in turn, each under its own `owner`. A file that finishes
    reading after its draft has been left is not shown, and comes through `read_late`.
    """

    changed = Signal()  # the user has changed `attachments`, or `is_reading` has changed
    read_late = Signal(object, object)  # the owner and the attachment
    opened = Signal(object, object)  # a chip was clicked: its attachment and excerpt
    removed = Signal()  # a button that had the focus may be gone
    resized = Signal()

    def __init__(self, themes: Themes, background: Background) -> None:
        super().__init__()
        self._themes, self._background = themes, background
        self.attachments: tuple[Attachment, ...] = ()
        self._owner: object = None
        self._excerpts: Mapping[Attachment, Excerpt] = {}
        self._reading: list[_Reading] = []
        self._reasons: dict[str, dict[str, str]] = {}  # by their wording, then by the file's name
        self._content = QWidget()
        self._chips = Chips(self._content)
        self._refusals = Label(wrap=True)
        self._refusals.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        dismiss = IconButton(themes, "close", _("Dismiss"), size=14)
        dismiss.clicked.connect(self.forget_refusals)
        dismiss.clicked.connect(self.removed)
        line = row(
            IconLabel(themes, "error", "danger"), self._refusals, dismiss, margins=(10, 6, 4, 6)
        )
        line.setStretchFactor(self._refusals, 1)
        self._refused = styled(QFrame(self._content), "error")
        self._refused.setAccessibleName(_("Files that were not attached"))
        self._refused.setLayout(line)
        self.setWidget(self._content)
        self._content.setAutoFillBackground(False)
        self.viewport().setAutoFillBackground(False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.hide()

    @property
    def is_reading(self) -> bool:
        return any(each.owner == self._owner for each in self._reading)

    def set_attachments(self, attachments: Sequence[Attachment], owner: object = None) -> None:
        if (tuple(attachments), owner) != (self.attachments, self._owner):
            self.attachments, self._owner = tuple(attachments), owner
            self._show()

    def set_excerpts(self, excerpts: Mapping[Attachment, Excerpt]) -> None:
        """Marks the documents of which the model will get only passages."""
        self._excerpts = excerpts
        self._show()

    def choose_files(self) -> None:
        dialogs.choose_files(self, _("Attach documents or pictures"), "", self.read_files)

    def read_files(self, files: Sequence[Path]) -> None:
        self._read([(file.name, partial(read_attachment, file)) for file in files])

    def take(self, data: QMimeData) -> None:
        """What was dropped or pasted, if `can_attach` says yes to it."""
        if files := local_files(data):
            self.read_files(files)
        else:
            name, picture = _("Pasted picture"), QImage(data.imageData())
            self._read([(name, lambda cancelled: _from_clipboard(name, picture))])

    def forget_refusals(self) -> None:
        self._reasons.clear()
        self._refusals.clear()
        self._show()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _read(self, files: Sequence[tuple[str, Reader]]) -> None:
        for name, read in files:
            self._reading.append(reading := _Reading(name, self._owner))
            done = partial(self._finish, reading)
            self._background.run(partial(read, partial(self._is_unwanted, reading)), done, done)
        self._show()
        self.changed.emit()

    def _is_unwanted(self, reading: _Reading) -> bool:
        return reading.cancelled or self._background.is_closed()

    def _finish(self, reading: _Reading, result: Attachment | UserError) -> None:
        reading.result = result
        if isValid(self):  # an editor may have closed meanwhile
            self._release()

    def _release(self) -> None:
        """In the order in which they were given, so that "the first picture" is the first."""
        while self._reading and (result := self._reading[0].result):
            reading = self._reading.pop(0)
            if isinstance(result, UserError):
                self._refuse(reading.name, str(result))
            elif reading.owner != self._owner:
                self.read_late.emit(reading.owner, result)
            elif result not in self.attachments:
                self.attachments += (result,)
        self._show()
        self.changed.emit()

    def _refuse(self, name: str, reason: str) -> None:
        """A reason that several files share is given once."""
        self._reasons.setdefault(reason.replace(name, "", 1), {})[name] = reason
        lines = []
        for shared in self._reasons.values():
            first, *others = shared
            same = _("The same goes for {names}.").format(names=", ".join(others))
            lines.append(f"{shared[first]} {same}" if others else shared[first])
        self._refusals.setText("\n".join(lines))
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, reason))

    def _remove(self, chip: Chip) -> None:
        for reading in [each for each in self._reading if each.chip is chip]:
            reading.cancelled = True
            self._reading.remove(reading)
        self.attachments = tuple(each for each in self.attachments if each != chip.attachment)
        self.removed.emit()
        self._release()

    def _show(self) -> None:
        old = {(chip.attachment, chip.excerpt): chip for chip in self._chips.chips}
        wanted = [(each, self._excerpts.get(each)) for each in self.attachments]
        chips = [old.pop(key) if key in old else self._chip(key[0].name, *key) for key in wanted]
        for reading in self._reading:
            is_here = reading.owner == self._owner
            reading.chip = (reading.chip or self._chip(reading.name)) if is_here else None
            chips += filter(None, [reading.chip])
        self._chips.set_chips(chips)
        self._refused.setVisible(bool(self._refusals.text()))
        self.setVisible(bool(chips or self._refusals.text()))
        self._fit()

    def _chip(
        self, name: str, attachment: Attachment | None = None, excerpt: Excerpt | None = None
    ) -> Chip:
        chip = Chip(self._themes, name, attachment, excerpt, removable=True)
        chip.opened.connect(self.opened)
        chip.remove_requested.connect(self._remove)
        return chip

    def _fit(self) -> None:
        """Refusals come first, where scrolling cannot hide them."""
        for width in (self.width(), self.width() - self.verticalScrollBar().sizeHint().width()):
            y = 0
            if self._refusals.text():
                self._refused.resize(width, self._refused.heightForWidth(width))
                y = self._refused.height() + (GAP if self._chips.chips else 0)
            self._chips.move(0, y)
            if (height := y + self._chips.fit(width)) <= TALLEST:
                break
        self._content.resize(width, height)
        if min(height, TALLEST) != self.maximumHeight():
            self.setFixedHeight(min(height, TALLEST))
            self.resized.emit()


def _from_clipboard(name: str, picture: QImage) -> Image:
    from app import pictures

    if (area := picture.width() * picture.height()) > pictures.KEPT_PIXELS:
        width = max(1, int(picture.width() * math.sqrt(pictures.KEPT_PIXELS / area)))
        picture = picture.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)
    png = QBuffer()
    picture.save(png, "PNG", 80)  # type: ignore[call-overload]  # the stub wants bytes
    return pictures.normalised(name, bytes(png.data().data()))
