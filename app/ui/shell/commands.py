"""What the menu's commands do, and when each is available."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from PySide6.QtCore import QObject, Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDialog, QWidget

from app import paths
from app.engine.events import Excerpt
from app.errors import UserError
from app.i18n import _
from app.messages import Attachment
from app.models.library import lm_studio_home
from app.ui import dialogs
from app.ui.actions import Actions
from app.ui.controls import bring_forward
from app.ui.shell import parts
from app.ui.state.session import Session

if TYPE_CHECKING:
    from app.ui.settings.dialog import SettingsDialog


class Commands(QObject):
    """Dialogs are imported when first asked for, which keeps the launch quick."""

    def __init__(self, session: Session, actions: Actions, window: QWidget) -> None:
        super().__init__(window)
        self._session, self._actions, self._window = session, actions, window
        self._conversation = session.conversation
        self._settings: SettingsDialog | None = None
        self._connect_chats()
        self._connect_model_and_view()
        for signal in (
            self._conversation.changed,
            session.chats.changed,
            session.undo.changed,
            session.model.changed,
            session.preferences.changed,
        ):
            signal.connect(self._update)
        self._update()

    def export(self, chats: list[int] | None, format_: Literal["json", "md"]) -> None:
        """All of them for None."""
        is_one = chats and len(chats) == 1
        title = self._session.store.chat(chats[0]).title if chats and is_one else _("KFlash chats")
        name = " ".join(re.findall(r"[\w'’-]+", title))[:60] or _("Chat")
        dialogs.choose_destination(
            self._window,
            _("Export"),
            f"{name}.{format_}",
            lambda path: self._session.transfer.export(path, format_, chats),
        )

    def show_attachment(self, attachment: Attachment, excerpt: Excerpt | None) -> None:
        from app.ui.attachments.viewer import AttachmentViewer

        viewer = AttachmentViewer(self._session.themes, attachment, excerpt, self._window)
        self._session.context.measured.connect(viewer.show_size)
        self._session.context.measure(attachment)
        viewer.open()

    def _connect_chats(self) -> None:
        actions, conversation, chats = self._actions, self._conversation, self._session.chats
        actions.import_files.triggered.connect(self._import_files)
        actions.import_folder.triggered.connect(self._import_folder)
        self._session.transfer.problems_wanted.connect(self._show_import_problems)
        actions.export_all_markdown.triggered.connect(lambda: self.export(None, "md"))
        actions.export_all_json.triggered.connect(lambda: self.export(None, "json"))
        actions.export_markdown.triggered.connect(lambda: self._export_open_chat("md"))
        actions.export_json.triggered.connect(lambda: self._export_open_chat("json"))
        actions.undo_delete.triggered.connect(self._session.undo.undo_deletion)
        actions.edit_presets.triggered.connect(self._show_presets)
        actions.stop.triggered.connect(conversation.stop)
        actions.regenerate.triggered.connect(self._regenerate)
        actions.chat_options.triggered.connect(self._show_chat_options)
        actions.pin.triggered.connect(lambda: self._on_open_chat(chats.toggle_pin))
        actions.delete.triggered.connect(lambda: self._on_open_chat(chats.delete))

    def _export_open_chat(self, format_: Literal["json", "md"]) -> None:
        self._on_open_chat(lambda chat: self.export([chat], format_))

    def _on_open_chat(self, act: Callable[[int], None]) -> None:
        if self._conversation.chat is not None:
            act(self._conversation.chat)

    def _connect_model_and_view(self) -> None:
        actions, preferences = self._actions, self._session.preferences
        actions.unload.triggered.connect(self._session.model.unload)
        actions.kflash.triggered.connect(lambda on: preferences.update_speculation(enabled=on))
        actions.compare.triggered.connect(self._compare)
        actions.tint.triggered.connect(lambda on: preferences.update(tint_drafted=on))
        actions.zoom_in.triggered.connect(preferences.zoom_in)
        actions.zoom_out.triggered.connect(preferences.zoom_out)
        actions.zoom_reset.triggered.connect(lambda: preferences.update(text_zoom=100))
        actions.settings.triggered.connect(self._show_settings)
        self._session.model.settings_wanted.connect(self._show_model_settings)
        self._session.library.network_settings_requested.connect(self._show_network_settings)
        actions.doctor.triggered.connect(self._show_doctor)
        actions.show_log.triggered.connect(self._show_log)
        actions.about.triggered.connect(self._show_about)

    def _update(self) -> None:
        actions, session, chat = self._actions, self._session, self._conversation.chat
        for action in (
            actions.rename,
            actions.pin,
            actions.move,
            actions.export_markdown,
            actions.export_json,
            actions.delete,
        ):
            action.setEnabled(chat is not None)
        writing = self._conversation.live is not None
        actions.pin.setChecked(chat is not None and session.chats.is_pinned(chat))
        actions.stop.setEnabled(writing)
        actions.regenerate.setEnabled(bool(self._conversation.messages) and not writing)
        actions.undo_delete.setEnabled(session.undo.has_deletions)
        for action in actions.find_next, actions.find_previous:
            action.setEnabled(bool(self._conversation.messages))
        actions.unload.setEnabled(session.model.state != "none")
        actions.kflash.setChecked(session.preferences.current.speculation.enabled)
        actions.tint.setChecked(session.preferences.current.tint_drafted)

    def _regenerate(self) -> None:
        self._conversation.regenerate(self._conversation.messages[-1].id)

    def _import_files(self) -> None:
        start = self._session.transfer.import_files
        filters = _("Exported chats") + " (*.json *.zip);;" + _("All files") + " (*)"
        dialogs.choose_files(self._window, _("Import chats"), filters, start)

    def _import_folder(self) -> None:
        start, likely = self._session.transfer.import_files, lm_studio_home() / "conversations"
        dialogs.choose_folder(self._window, _("Import a folder of chats"), start, likely)

    def _show_import_problems(self, problems: list[str]) -> None:
        from app.ui.shell.reports import ReportDialog

        dialog = ReportDialog(_("What was not imported"), "", self._session.themes, self._window)
        dialog.show_report("\n".join(problems))
        _open_once(dialog)

    def _show_settings(self) -> "SettingsDialog":
        self._settings = self._settings or parts.settings_dialog(self._session, self._window)
        bring_forward(self._settings)
        return self._settings

    def _show_model_settings(self) -> None:
        from app.ui.settings.kflash import KFlashPage

        self._show_settings().show_page(KFlashPage)

    def _show_presets(self) -> None:
        from app.ui.settings.presets import PresetsPage

        self._show_settings().show_page(PresetsPage)

    def _show_network_settings(self) -> None:
        from app.ui.settings.network import NetworkPage

        self._show_settings().show_page(NetworkPage)

    def _show_chat_options(self) -> None:
        from app.ui.settings.chat_options import ChatOptionsDialog

        session = self._session
        used = session.conversation, session.presets, session.prompts, session.preferences
        _open_once(ChatOptionsDialog(session.themes, *used, self._window))

    def _show_about(self) -> None:
        from app.ui.shell.reports import AboutDialog

        _open_once(AboutDialog(self._window))

    def _show_doctor(self) -> None:
        from app.ui.shell.reports import DoctorDialog

        session = self._session
        _open_once(DoctorDialog(session.themes, session.bridge, session.model, self._window))

    def _compare(self) -> None:
        from app.ui.panel.compare import CompareDialog

        session, conversation = self._session, self._conversation
        with session.notices.reporting():
            prompt = session.prompts.question(
                conversation.options, conversation.messages, conversation.draft
            )
            if session.model.state != "ready":
                raise UserError(
                    _("The comparison needs a loaded model. Choose one, or let it load.")
                )
            sampling = session.prompts.sampling(conversation.options)
            worker, settings = session.bridge.worker, session.preferences.current
            options = settings.speculation, settings.reduce_motion
            _open_once(
                CompareDialog(worker, session.themes, prompt, sampling, self._window, *options)
            )

    def _show_log(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(paths.log_file().parent))


def _open_once(dialog: QDialog) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    # Not open(): on a Mac that makes a sheet, which has no title bar to close it by.
    dialog.setModal(True)
    dialog.show()
