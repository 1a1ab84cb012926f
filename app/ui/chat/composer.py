"""Where a message is written: its text, files, thinking switch, context meter and Send."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame

from app.i18n import _
from app.messages import Image
from app.ui.attachments.tray import AttachmentTray
from app.ui.background import Background
from app.ui.chat.editor import MessageEditor
from app.ui.chat.meter import ContextMeter
from app.ui.chat.sight import CannotSeeNote
from app.ui.chat.thinking import ThinkingButton
from app.ui.chat.tools import ToolsButton
from app.ui.controls import STRETCH, IconButton, column, row, styled
from app.ui.state.context import ContextUse
from app.ui.state.conversation import REMINDER_TOPIC, Conversation
from app.ui.state.notices import Note, Notices
from app.ui.theme import Themes


class Composer(QFrame):
    def __init__(
        self,
        themes: Themes,
        conversation: Conversation,
        context: ContextUse,
        notices: Notices,
        background: Background,
        cannot_see: CannotSeeNote,
        options: Sequence[ThinkingButton | ToolsButton],
    ) -> None:
        super().__init__()
        styled(self, "composer")
        self._conversation, self._context, self._notices = conversation, context, notices
        self.editor = MessageEditor(themes)
        self.tray = AttachmentTray(themes, background)
        self._cannot_see = cannot_see
        self._meter = ContextMeter(themes)
        self._attach = IconButton(themes, "attach", _("Attach files"))
        send = IconButton(themes, "arrow-up", _("Send"), colour="on_accent")
        self._send = styled(send, "primary")
        self._send.setFixedSize(32, 32)
        buttons = row(self._attach, *options, STRETCH, self._meter, 6, self._send, spacing=4)
        parts = self.tray, self._cannot_see, self.editor, buttons
        self.setLayout(column(*parts, spacing=6, margins=(12, 10, 10, 9)))
        self.setFocusProxy(self.editor)
        self._connect()
        self._show_draft()
        for option in options:
            option.refresh()  # not sooner: shown with no parent, it would be a window

    def _connect(self) -> None:
        self.editor.installEventFilter(self)
        self.editor.textChanged.connect(self._take_text)
        self.editor.submitted.connect(self._submit)
        self.editor.files_given.connect(self.tray.take)
        self.tray.changed.connect(self._take_attachments)
        self.tray.read_late.connect(self._conversation.attach)
        self.tray.removed.connect(self.editor.setFocus)
        self._attach.clicked.connect(self.choose_files)
        self._send.clicked.connect(self._send_or_stop)
        self._conversation.opened.connect(self._drop_refusals)
        self._conversation.opened.connect(self._show_draft)
        self._conversation.draft_changed.connect(self._show_draft)
        self._conversation.changed.connect(self._show_action)
        self._cannot_see.changed.connect(self._show_action)
        self._context.changed.connect(self._show_usage)

    def choose_files(self) -> None:
        self.tray.choose_files()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            focused = event.type() == QEvent.Type.FocusIn
            styled(self, "composer-focused" if focused else "composer")
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.editor.setFocus()

    @property
    def _must_wait(self) -> bool:
        return self.tray.is_reading or self._cannot_see.applies

    def _drop_refusals(self) -> None:
        """They were about a draft that has been sent or left."""
        self._notices.dismiss(REMINDER_TOPIC)
        self.tray.forget_refusals()

    def _take_attachments(self) -> None:
        draft = self._conversation.draft
        self._conversation.set_draft(replace(draft, attachments=self.tray.attachments))
        self._show_action()

    def _take_text(self) -> None:
        if not self._showing:
            self._conversation.set_draft(replace(self._conversation.draft, text=self.editor.text))

    def _submit(self) -> None:
        if problem := self._context.refusal:
            self._notices.post(Note(problem, "error", topic=REMINDER_TOPIC))
        elif not self._must_wait:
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
        self.tray.set_attachments(draft.attachments, self._conversation.chat)
        self._cannot_see.set_has_pictures(
            any(isinstance(each, Image) for each in draft.attachments)
        )
        self._show_action()

    def _show_action(self) -> None:
        draft, live = self._conversation.draft, self._conversation.live
        ready = bool(draft.text.strip() or draft.attachments) and not self._must_wait
        self._send.set_icon(*(("stop", _("Stop")) if live else ("arrow-up", _("Send"))))
        self._send.setEnabled(bool(live) or ready)

    def _show_usage(self) -> None:
        usage = self._context.usage
        self._meter.show_usage(usage)
        self.tray.set_excerpts(dict(usage.excerpts) if usage else {})
