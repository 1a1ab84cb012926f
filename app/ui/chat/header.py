"""The bar above the conversation: the model, its loading, and the window's main buttons."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QProgressBar, QWidget

from app.i18n import _
from app.ui.actions import Actions
from app.ui.chat.model_picker import ModelPicker
from app.ui.chat.preset_picker import PresetPicker
from app.ui.controls import STRETCH, ElidedLabel, IconButton, Label, column, row
from app.ui.state.local_api import LocalApi
from app.ui.state.model import ModelControl
from app.ui.state.notices import progress
from app.ui.theme import Themes

PROGRESS_STEPS = 1000


class LoadingProgress(QWidget):
    def __init__(self, themes: Themes, model: ModelControl) -> None:
        super().__init__()
        self._model = model
        self._stage = ElidedLabel(kind="caption")
        self._bar = QProgressBar()
        self._bar.setAccessibleName(_("Loading the model"))
        stop = IconButton(themes, "close", _("Stop loading"), size=14)
        stop.clicked.connect(self._model.stop_loading)
        status = column(STRETCH, self._stage, self._bar, STRETCH, spacing=4)
        self.setLayout(row(status, stop, spacing=6))
        self.setMaximumWidth(230)
        self.hide()
        self._model.changed.connect(self._show)
        self._model.progressed.connect(self._show)

    def _show(self) -> None:
        stage, fraction = self._model.progress
        self.setVisible(self._model.state == "loading")
        self._stage.setText(progress(stage, fraction))
        self._bar.setMaximum(0 if fraction is None and self.isVisible() else PROGRESS_STEPS)
        self._bar.setValue(round((fraction or 0) * PROGRESS_STEPS))


class Header(QWidget):
    def __init__(
        self,
        themes: Themes,
        actions: Actions,
        picker: ModelPicker,
        loading: LoadingProgress,
        preset: PresetPicker,
        api: LocalApi,
    ) -> None:
        super().__init__()
        self._themes, self._api = themes, api
        self.picker = picker
        self.picker.library_requested.connect(actions.library.trigger)
        preset.editing_requested.connect(actions.edit_presets.trigger)
        actions.choose_preset.triggered.connect(preset.choose)
        self._serving = Label(_("API on"), "badge")
        self._serving.hide()
        self.panel_button = self._button("panel", _("Show or hide the KFlash panel"), actions.panel)
        layout = row(
            self._button("sidebar", _("Show or hide the chats"), actions.sidebar),
            self.picker,
            loading,
            STRETCH,
            column(STRETCH, self._serving, STRETCH),
            preset,
            self._button("sliders", _("Chat options"), actions.chat_options),
            self.panel_button,
            spacing=4,
            margins=(10, 0, 10, 0),
        )
        layout.setStretchFactor(loading, 100)
        self.setLayout(layout)
        self.setFixedHeight(themes.current.header_height)
        preset.refresh()
        self._api.changed.connect(self._show_api)

    def _button(self, icon: str, label: str, action: QAction) -> IconButton:
        button = IconButton(self._themes, icon, label)
        button.clicked.connect(action.trigger)
        return button

    def _show_api(self) -> None:
        self._serving.setVisible(self._api.url is not None)
        tip = _("Other programs can use this model at {address}")
        self._serving.setToolTip(tip.format(address=self._api.url))
