"""Where a message is written: its text, files, thinking switch, context meter and Send."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame

from app.chats.attachments import read_attachment
from app.errors import UserError
from app.messages import Attachment
from app.ui import file_dialogs
from app.ui.chat.attachments import AttachmentChips
from app.ui.chat.editor import MessageEditor
from app.ui.chat.meter import ContextMeter
from app.ui.chat.thinking import ThinkingButton
from app.ui.control.conversation import REMINDER_TOPIC
from app.ui.control.notices import Note
from app.ui.control.session import Session
from app.ui.controls import STRETCH, IconButton, column, row, styled


class Composer(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        styled(self, "composer")
        self._session, self._conversation = session, session.conversation
        self._reading: list[str] = []
        self._refusals: list[str] = []
        themes = session.themes
        self.editor = MessageEditor(themes)
        self._chips = AttachmentChips(themes)
        self._meter = ContextMeter(themes)
        self._attach = IconButton(themes, "attach", "Attach files")
        self._think = ThinkingButton(themes, session.conversation, session.model, session.prompts)
        self._send = styled(IconButton(themes, "arrow-up", "Send", colour="on_accent"), "primary")
        self._send.setFixedSize(32, 32)
        tools = row(self._attach, self._think, STRETCH, self._meter, 6, self._send, spacing=4)
        self.setLayout(column(self._chips, self.editor, tools, spacing=4, margins=(12, 10, 10, 9)))
        self.setFocusProxy(self.editor)
        self._connect()
        self._show_draft()
        self._think.refresh()

    def _connect(self) -> None:
        self.editor.installEventFilter(self)
        self.editor.textChanged.connect(self._take_text)
        self.editor.submitted.connect(self._submit)
        self.editor.files_given.connect(self.attach)
        self._chips.remove_requested.connect(self._detach)
        self._attach.clicked.connect(self.choose_files)
        self._send.clicked.connect(self._send_or_stop)
        self._conversation.opened.connect(self._drop_refusals)
        self._conversation.draft_changed.connect(self._show_draft)
        self._conversation.changed.connect(self._show_action)
        self._session.context.changed.connect(self._show_usage)

    def choose_files(self) -> None:
        file_dialogs.choose_files(self, "Attach documents, text or code", "", self.attach)

    def attach(self, files: Sequence[Path]) -> None:
        for file in files:
            self._reading.append(file.name)
            done = partial(self._add, self._conversation.chat, file)
            read = partial(read_attachment, file, self._session.background.is_closed)
            self._session.background.run(read, done, partial(self._refuse, file))
        self._show_draft()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            focused = event.type() == QEvent.Type.FocusIn
            styled(self, "composer-focused" if focused else "composer")
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.editor.setFocus()

    def _add(self, chat: int | None, file: Path, attachment: Attachment) -> None:
        self._reading.remove(file.name)
        self._conversation.attach(chat, attachment)
        self._show_draft()

    def _refuse(self, file: Path, error: UserError) -> None:
        self._reading.remove(file.name)
        self._session.notices.fail(error)
        self._refusals.append(str(error))
        self._show_draft()

    def _drop_refusals(self) -> None:
        """They were about a draft that has been sent or left."""
        for key in (*self._refusals, REMINDER_TOPIC):
            self._session.notices.dismiss(key)
        self._refusals.clear()

    def _detach(self, attachment: Attachment) -> None:
        draft = self._conversation.draft
        kept = tuple(each for each in draft.attachments if each != attachment)
        self._conversation.set_draft(replace(draft, attachments=kept))
        self.editor.setFocus()

    def _take_text(self) -> None:
        if not self._showing:
            self._conversation.set_draft(replace(self._conversation.draft, text=self.editor.text))

    def _submit(self) -> None:
        if problem := self._session.context.refusal:
            self._session.notices.post(Note(problem, "error", topic=REMINDER_TOPIC))
        elif not self._reading:
            self._drop_refusals()
            self._conversation.send()

    def _send_or_stop(self) -> None:
        if self._conversation.live:
            self._conversation.stop()
        else:
            self._submit()
        self.editor.setFocus()

    def _show_draft(self) -> None:
        draft = self._conversation.draft
        self._showing = True  # setPlainText reports the empty text that it passes through
        self.editor.set_text(draft.text)
        self._showing = False
        self._chips.show_files(draft.attachments, tuple(self._reading))
        self._show_action()

    def _show_action(self) -> None:
        draft, live = self._conversation.draft, self._conversation.live
        ready = bool(draft.text.strip() or draft.attachments) and not self._reading
        self._send.set_icon(*(("stop", "Stop") if live else ("arrow-up", "Send")))
        self._send.setEnabled(bool(live) or ready)

    def _show_usage(self) -> None:
        self._meter.show_usage(self._session.context.usage)
