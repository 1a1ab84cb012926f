"""Builds the window's parts, and gives each the controllers that it uses."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from app.ui.actions import Actions
from app.ui.chat.banners import Banners
from app.ui.chat.composer import Composer
from app.ui.chat.header import Header, LoadingProgress
from app.ui.chat.model_picker import ModelPicker
from app.ui.chat.page import ChatPage
from app.ui.chat.preset_picker import PresetPicker
from app.ui.chat.sight import CannotSeeNote
from app.ui.chat.thinking import ThinkingButton
from app.ui.chat.tools import ToolsButton
from app.ui.models.welcome import WelcomePage
from app.ui.sidebar.sidebar import Sidebar
from app.ui.state.session import Session

if TYPE_CHECKING:
    from app.ui.settings.dialog import SettingsDialog
    from app.ui.transcript.view import Transcript


def sidebar(session: Session, actions: Actions) -> Sidebar:
    return Sidebar(
        session.themes,
        actions,
        session.store,
        session.chats,
        session.conversation,
        session.replies,
        session.background,
        session.notices,
    )


def chat_page(session: Session, actions: Actions) -> ChatPage:
    themes, composer = session.themes, _composer(session)
    return ChatPage(
        themes,
        actions,
        session.conversation,
        session.last_chat,
        session.model,
        header=_header(session, actions),
        banners=Banners(themes, session.notices),
        welcome=WelcomePage(session.library, themes),
        composer=composer,
        make_transcript=partial(_transcript, session, composer),
    )


def settings_dialog(session: Session, parent: QWidget) -> "SettingsDialog":
    from app.ui.settings import api, appearance, dialog, kflash, network, presets, replies, tools

    themes, preferences = session.themes, session.preferences
    model, prompts = session.model, session.prompts
    pages = {
        "bolt": kflash.KFlashPage(themes, preferences, model, session.library),
        "chat": replies.RepliesPage(themes, preferences, model, prompts),
        "preset": presets.PresetsPage(
            themes, session.presets, session.conversation, prompts, preferences, model
        ),
        "tool": tools.ToolsPage(themes, session.tools),
        "image": appearance.AppearancePage(themes, preferences),
        "download": network.NetworkPage(preferences),
        "server": api.ApiPage(themes, preferences, session.api),
    }
    return dialog.SettingsDialog(themes, pages, parent)


def _header(session: Session, actions: Actions) -> Header:
    themes, model = session.themes, session.model
    picker = ModelPicker(themes, model, session.library)
    preset = PresetPicker(themes, session.presets, session.conversation)
    return Header(themes, actions, picker, LoadingProgress(themes, model), preset, session.api)


def _composer(session: Session) -> Composer:
    themes, conversation = session.themes, session.conversation
    cannot_see = CannotSeeNote(themes, session.model, session.library)
    options = (
        ThinkingButton(themes, conversation, session.model, session.prompts),
        ToolsButton(themes, conversation, session.tools),
    )
    notices, background = session.notices, session.background
    return Composer(themes, conversation, session.context, notices, background, cannot_see, options)


def _transcript(session: Session, composer: Composer) -> "Transcript":
    from app.ui.chat.messages import MessagesPresenter
    from app.ui.transcript.view import Transcript

    transcript = Transcript(session.themes, session.background)
    presenter = MessagesPresenter(
        transcript, session.conversation, session.replies, session.context, session.preferences
    )
    composer.editor.edit_last_requested.connect(presenter.edit_last_question)
    transcript.word_clicked.connect(session.watching.pick)
    return transcript
