"""The model's message: a block for each of its parts, then what it waits for or why it failed."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.assistant.turn import results_by_place
from app.i18n import _
from app.messages import Reasoning, Text, ToolCall
from app.ui.attachments.chips import Chip, Chips
from app.ui.transcript.cards import CallCard, PermissionCard
from app.ui.transcript.entry import Entry
from app.ui.transcript.message import MARGIN, MessageView
from app.ui.transcript.parts import Disclosure, FailureNote, Waiting
from app.ui.transcript.prose import Prose
from app.ui.transcript.shared import Shared

GAP, CARD_GAP = 8, 12
REASONING_INDENT = 20


class _Block:
    """The widgets of one part. Reasoning has a fold above its text."""

    def __init__(self, shared: Shared, parent: QWidget, is_reasoning: bool, is_json: bool) -> None:
        self.fold = Disclosure(shared.themes, parent) if is_reasoning else None
        if is_reasoning:
            self.prose = Prose(shared, _("Reasoning"), parent, ink="muted")
        else:
            self.prose = Prose(shared, _("Reply"), parent, verbatim=is_json)
        self.unfolded = not is_reasoning
        self.end = 0  # of its text, within the message's

    def show_text(self, text: str, start: int, is_growing: bool) -> None:
        self.end = start + len(text)
        if self.fold:
            self.fold.set_state(_("Thinking…") if is_growing else _("Reasoning"), self.unfolded)
            self.fold.setVisible(bool(text))
        if self.unfolded:
            self.prose.set_text(text, start)
        self.prose.setVisible(bool(text) and self.unfolded)

    def fit(self, y: int, width: int) -> int:
        """Returns where the next block begins."""
        if self.fold and not self.fold.isHidden():
            self.fold.move(2, y)
            y += self.fold.height() + GAP
        if not self.prose.isHidden():
            indent = REASONING_INDENT if self.fold else 0
            self.prose.move(MARGIN + indent, y)
            y += self.prose.fit(width - indent) + GAP + indent // 3
        return y

    def remove(self) -> None:
        for widget in filter(None, (self.fold, self.prose)):
            _remove(widget)


def _remove(widget: QWidget) -> None:
    widget.hide()
    widget.deleteLater()


class ReplyView(MessageView):
    def __init__(self, shared: Shared, entry: Entry, parent: QWidget) -> None:
        super().__init__(shared, entry, parent)
        self._blocks: list[_Block] = []
        self._cards: list[CallCard] = []
        self._order: list[_Block | CallCard] = []  # both kinds, as the message has them
        self._permission: PermissionCard | None = None
        self._waiting: Waiting | None = None
        self._error: FailureNote | None = None
        self._chips = self._make_chips() if entry.message.attachments else None
        for widget in (self, self.body):
            widget.setAttribute(Qt.WidgetAttribute.WA_StaticContents)

    def focus_body(self) -> None:
        if self._blocks:
            self._blocks[-1].prose.setFocus()

    def show_body(self) -> None:
        entry, state = self.entry, self.state
        written = entry.message.with_offsets()
        parts = [(part, start) for part, start in written if isinstance(part, Text | Reasoning)]
        self._keep_blocks([isinstance(part, Reasoning) for part, _ in parts])
        for block, (part, start) in zip(self._blocks, parts, strict=True):
            block.show_text(part.text, start, entry.streaming and part is entry.message.parts[-1])
            block.prose.set_marks(entry.drafted if state.tinted else (), state.matches)
            if not entry.streaming:
                block.prose.setAccessibleDescription(block.prose.source)
        self._show_calls()
        is_waiting = not entry.message.last_said or any(state.waiting)
        self._show_waiting(entry.streaming and is_waiting and not entry.asking)
        self._show_error()

    def fit_body(self, width: int) -> int:
        y = 0
        for item in filter(None, (*self._order, self._permission)):
            if isinstance(item, _Block):
                y = item.fit(y, width)
            elif not item.isHidden():
                item.move(MARGIN, y)
                y += item.fit(width) + CARD_GAP
        if self._chips:
            self._chips.move(MARGIN, y)
            y += self._chips.fit(width) + GAP
        for note in (self._waiting, self._error):
            if note and not note.isHidden():
                height = max(note.heightForWidth(width), note.minimumHeight())
                note.setGeometry(MARGIN, y, width, height)
                y += height + GAP
        if self._open_thoughts():
            self.update(MARGIN + 4, 0, 2, self.body.y() + y)  # the bar beside the reasoning
        return max(y - GAP, 0)

    def uncover(self, offset: int) -> None:
        if (block := self._block_at(offset)) and not block.unfolded:
            self._toggle(block)

    def height_of(self, offset: int) -> int:
        if (block := self._block_at(offset)) is None:
            return 0
        prose = block.prose
        return self.body.y() + prose.y() + prose.sheet.height_of(offset - prose.base)

    def paintEvent(self, event: QPaintEvent) -> None:
        for prose in self._open_thoughts():
            top, colour = self.body.y() + prose.y(), self.shared.look.theme.border
            with QPainter(self) as painter:
                painter.fillRect(MARGIN + 4, top, 2, prose.height(), QColor(colour))

    def _make_chips(self) -> Chips:
        """An imported reply may have pictures and files."""
        row, attached = Chips(self.body), self.entry.message.attachments
        row.set_chips([Chip(self.shared.themes, each.name, each) for each in attached])
        for chip in row.chips:
            chip.opened.connect(self.shared.attachment_opened)
        return row

    def _keep_blocks(self, kinds: list[bool]) -> None:
        """One block for each part; a kind is True for reasoning."""
        while [bool(block.fold) for block in self._blocks] != kinds[: len(self._blocks)]:
            self._blocks.pop().remove()
        typed = self.entry.typed
        for is_reasoning in kinds[len(self._blocks) :]:
            self._blocks.append(block := _Block(self.shared, self.body, is_reasoning, typed))
            block.prose.clicked.connect(self._report_click)
            if block.fold:
                block.fold.clicked.connect(self._toggle_sender)

    def _show_calls(self) -> None:
        entry, parts = self.entry, self.entry.message.parts
        results = results_by_place(parts)
        while len(self._cards) > len(results):
            _remove(self._cards.pop())
        self._cards += [
            CallCard(self.shared, self.body) for _place in list(results)[len(self._cards) :]
        ]
        blocks, cards = iter(self._blocks), iter(self._cards)
        self._order = []
        for place, part in enumerate(parts):
            if isinstance(part, Text | Reasoning):
                self._order.append(next(blocks))
            elif isinstance(part, ToolCall):
                self._order.append(card := next(cards))
                card.show_call(part, results[place], entry.streaming)
                # While one call is asked about, those that have yet to run would only distract.
                card.setVisible(bool(results[place] or not entry.asking))
        if self._permission and self._permission.asking is not entry.asking:
            _remove(self._permission)
            self._permission = None
        if entry.asking and not self._permission:
            self._permission = PermissionCard(self.shared, entry.asking, self.body)
            self._permission.show()

    def _block_at(self, offset: int) -> _Block | None:
        return next((block for block in self._blocks if offset < block.end), None)

    def _open_thoughts(self) -> list[Prose]:
        return [block.prose for block in self._blocks if block.fold and block.prose.isVisible()]

    def _show_waiting(self, shown: bool) -> None:
        if shown:
            self._waiting = self._waiting or Waiting(self.shared.themes, self.body)
            self._waiting.set_state(*self.state.waiting)
        if self._waiting:
            self._waiting.setVisible(shown)

    def _show_error(self) -> None:
        if self.entry.error:
            self._error = self._error or FailureNote(self.shared.themes, self.body)
            self._error.label.setText(self.entry.error)
        if self._error:
            self._error.setVisible(bool(self.entry.error))

    def _toggle_sender(self) -> None:
        self._toggle(next(block for block in self._blocks if block.fold is self.sender()))

    def _toggle(self, block: _Block) -> None:
        block.unfolded = not block.unfolded
        self.show_body()
        self.shared.interacted.emit()
        self.shared.resized.emit()
        self.update()

    def _report_click(self, offset: int) -> None:
        self.shared.word_clicked.emit(self.entry.id, offset)
