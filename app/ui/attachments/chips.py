"""Attachments as chips: buttons that name a file and say what the model will not get of it."""

from collections.abc import Sequence
from textwrap import shorten

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QPushButton, QWidget

from app import wording
from app.engine.events import Excerpt
from app.i18n import _, ngettext
from app.messages import Attachment, Image
from app.ui.attachments.thumbnail import Thumbnail, picture_size
from app.ui.controls import (
    ElidedLabel,
    IconButton,
    IconLabel,
    Label,
    column,
    plain_tip,
    row,
    styled,
)
from app.ui.theme import Themes

GAP = 6
WIDEST = 240
WIDEST_WITH_NOTE = 340
LONGEST_NOTE = 140  # characters; the viewer shows all of it
MOST_PAGES = 5  # more are counted; the tool tip and the viewer list them
SMALL_PICTURE, LARGE_PICTURE = QSize(32, 32), QSize(240, 180)


def left_out(attachment: Attachment, excerpt: Excerpt | None) -> list[str]:
    """What the model does not get of it, in sentences."""
    cut = [wording.only_part(attachment.name, excerpt)] if excerpt else []
    return [*cut, *attachment.notices]


class Chip(QPushButton):
    """`attachment` is None while the file is being read."""

    opened = Signal(object, object)  # the attachment and its excerpt
    remove_requested = Signal(object)  # the chip

    def __init__(
        self,
        themes: Themes,
        name: str,
        attachment: Attachment | None = None,
        excerpt: Excerpt | None = None,
        *,
        removable: bool = False,
        repeated: bool = False,  # an earlier chip has shown its notices
    ) -> None:
        super().__init__()
        styled(self, "attachment")
        self.attachment, self.excerpt = attachment, excerpt
        self.setAutoDefault(False)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAccessibleName(_("Attachment {name}").format(name=name))
        self.clicked.connect(self._open)
        notices = attachment.notices if attachment and not repeated else ()
        told = left_out(attachment, excerpt) if attachment else []
        self.setAccessibleDescription(" ".join(told))
        self.setToolTip(plain_tip("\n".join([name, *told])))
        if attachment:
            self.setCursor(Qt.CursorShape.PointingHandCursor)

        radius = themes.current.radius
        size = picture_size(attachment) if isinstance(attachment, Image) else None
        if isinstance(attachment, Image) and size and not removable:
            size.scale(size.boundedTo(LARGE_PICTURE), Qt.AspectRatioMode.KeepAspectRatio)
            picture = Thumbnail(attachment, size.expandedTo(SMALL_PICTURE), radius)
            self._row, self._widest = row(picture, margins=2), picture.width() + 4
            self.setLayout(self._row)
            return

        icon: QWidget = IconLabel(themes, "file", size=16)
        if isinstance(attachment, Image) and size:
            icon = Thumbnail(attachment, SMALL_PICTURE, radius - 3)
        elif notices:
            icon = IconLabel(themes, "warning", "warning", size=16)
        lines = column(spacing=1)
        lines.addStretch()
        lines.addWidget(ElidedLabel(name if attachment else _("Reading {name}…").format(name=name)))
        for note in filter(None, [_passages(excerpt) if excerpt else "", " ".join(notices)]):
            lines.addWidget(
                Label(shorten(note, LONGEST_NOTE, placeholder="…"), "caption", wrap=True)
            )
        lines.addStretch()
        self._widest = WIDEST_WITH_NOTE if told else WIDEST
        self._row = row(icon, lines, margins=(6 if size else 10, 6, 4 if removable else 12, 6))
        self._row.setStretchFactor(lines, 1)
        if removable:
            remove = IconButton(themes, "close", _("Remove"), size=12)
            action = _("Remove {name}") if attachment else _("Stop reading {name}")
            remove.setAccessibleName(action.format(name=name))
            remove.clicked.connect(self._remove)
            self._row.addWidget(remove)
        self.setLayout(self._row)

    def size_within(self, width: int) -> QSize:
        self.ensurePolished()
        size = self._row.sizeHint()
        notes = [each for each in self.findChildren(Label) if each.wordWrap()]
        unwrapped = (each.fontMetrics().horizontalAdvance(each.text()) for each in notes)
        longest = max((each.sizeHint().width() for each in self.findChildren(Label)), default=0)
        wanted = size.width() + max(0, max(unwrapped, default=0) + 2 - longest)
        width = min(wanted, self._widest, width)
        return QSize(width, self._row.heightForWidth(width) if notes else size.height())

    def _open(self) -> None:
        if self.attachment:
            self.opened.emit(self.attachment, self.excerpt)

    def _remove(self) -> None:
        self.remove_requested.emit(self)


class Chips(QWidget):
    """Sets chips in rows, like words."""

    def __init__(self, parent: QWidget | None = None, *, from_right: bool = False) -> None:
        super().__init__(parent)
        self.chips: list[Chip] = []
        self._from_right = from_right

    def set_chips(self, chips: Sequence[Chip]) -> None:
        for chip in self.chips:
            if chip not in chips:
                chip.hide()
                chip.deleteLater()
        self.chips = list(chips)
        for chip in chips:
            if chip.parent() is not self:
                chip.setParent(self)
                chip.show()

    def fit(self, width: int) -> int:
        """Lays them out for this width, and returns the height."""
        rows: list[list[tuple[Chip, QSize]]] = []
        used = width
        for chip in self.chips:
            size = chip.size_within(width)
            if used + GAP + size.width() > width:
                rows.append([])
                used = -GAP
            rows[-1].append((chip, size))
            used += GAP + size.width()
        y = 0
        for line in rows:
            spare = width + GAP - sum(size.width() + GAP for chip, size in line)
            x, height = spare if self._from_right else 0, max(size.height() for chip, size in line)
            for chip, size in line:
                tall = size.height() if self._from_right else height
                chip.setGeometry(x, y + height - tall, size.width(), tall)
                x += size.width() + GAP
            y += height + GAP
        self.resize(width, max(y - GAP, 0))
        return self.height()


def _passages(excerpt: Excerpt) -> str:
    count, pages = len(excerpt.spans), wording.page_list(excerpt.pages)
    if not count:
        return _("Left out: no room in the context")
    if len(excerpt.pages) > MOST_PAGES:
        count = len(excerpt.pages)
        text = ngettext(
            "Only passages from {count} page are read",
            "Only passages from {count} pages are read",
            count,
        )
    elif pages:
        text = ngettext(
            "Only part is read: page {pages}",
            "Only part is read: pages {pages}",
            len(excerpt.pages),
        )
    else:
        text = ngettext(
            "Only part is read: {count} passage", "Only part is read: {count} passages", count
        )
    return text.format(pages=pages, count=count)
