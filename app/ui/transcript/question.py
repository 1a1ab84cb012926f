"""The user's message: a bubble on the right, under its attachments."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.i18n import _
from app.ui.attachments.chips import Chip, Chips
from app.ui.transcript.entry import Entry
from app.ui.transcript.message import MARGIN, MessageView
from app.ui.transcript.parts import Disclosure
from app.ui.transcript.prose import Prose
from app.ui.transcript.shared import Shared

WIDEST_SHARE = 0.85
FOLDED_FROM, FOLDED_TO = 4000, 1500  # characters


class QuestionView(MessageView):
    def __init__(self, shared: Shared, entry: Entry, parent: QWidget) -> None:
        super().__init__(shared, entry, parent)
        self._chips = Chips(self.body, from_right=True)
        self._prose = Prose(shared, _("Your message"), self.body, verbatim=True)
        self._fold: Disclosure | None = None
        self._unfolded = False
        self._bubble = QRectF()
        self._fitted: object = None

    def focus_body(self) -> None:
        self._prose.setFocus()

    def show_body(self) -> None:
        self._show_chips()
        text = self.entry.text
        if len(text) > FOLDED_FROM:
            if self._fold is None:
                self._fold = Disclosure(self.shared.themes, self.body)
                self._fold.clicked.connect(self._toggle)
                self._fold.show()
            message = _("Show all {count:,} characters")
            label = _("Show less") if self._unfolded else message.format(count=len(text))
            self._fold.set_state(label, self._unfolded)
            text = text if self._unfolded else text[:FOLDED_TO] + "…"
        self._prose.set_text(text)
        self._prose.set_marks((), self.state.matches)
        self._prose.setAccessibleDescription(text)
        self._prose.setVisible(bool(text))

    def fit_body(self, width: int) -> int:
        look, prose = self.shared.look, self._prose
        self._chips.move(MARGIN, 0)
        y = self._chips.fit(width)
        if not prose.source:
            self._bubble = QRectF()
            return y
        y += 6 if y else 0
        across, down = look.ems(1.05), look.ems(0.65)
        widest = int(width * WIDEST_SHARE) - 2 * across
        if (fitted := (widest, prose.source, look)) != self._fitted:
            self._fitted = fitted
            prose.fit(widest)
            if self._fold is None:
                prose.fit(min(prose.natural_width(), widest))
        prose.move(MARGIN + width - across - prose.width(), y + down)
        bottom = prose.geometry().bottom() + 1
        if self._fold:
            self._fold.move(prose.x() - 4, bottom + 4)
            bottom += self._fold.height() + 4
        self._bubble = QRectF(prose.x() - across, y, prose.width() + 2 * across, bottom + down - y)
        return bottom + down

    def uncover(self, offset: int) -> None:
        if self._fold and not self._unfolded and offset >= FOLDED_TO:
            self._toggle()

    def height_of(self, offset: int) -> int:
        return self.body.y() + self._prose.y() + self._prose.sheet.height_of(offset)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.body.isVisible():
            radius = self.shared.look.ems(1.15)
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(self.shared.look.theme.bubble))
                painter.drawRoundedRect(self._bubble.translated(0, self.body.y()), radius, radius)

    def _show_chips(self) -> None:
        """Its own attachments, and the earlier documents from which passages were read for it."""
        own = self.entry.message.attachments
        wanted = dict.fromkeys(own) | dict(self.entry.excerpts)
        if list(wanted.items()) != [(chip.attachment, chip.excerpt) for chip in self._chips.chips]:
            chips = [
                Chip(self.shared.themes, each.name, each, wanted[each], repeated=each not in own)
                for each in wanted
            ]
            for chip in chips:
                chip.opened.connect(self.shared.attachment_opened)
            self._chips.set_chips(chips)

    def _toggle(self) -> None:
        self._unfolded = not self._unfolded
        self.show_body()
        self.shared.interacted.emit()
        self.shared.resized.emit()
        self.update()
