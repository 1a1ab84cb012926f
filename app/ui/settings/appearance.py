"""Settings of how the window looks."""

from app.i18n import NAMES, _
from app.ui.controls import Switch
from app.ui.settings.form import Dropdown, SettingRow, SettingsPage, card
from app.ui.state.preferences import ZOOM_STEPS, Preferences
from app.ui.theme import Themes


class AppearancePage(SettingsPage):
    def __init__(self, themes: Themes, preferences: Preferences) -> None:
        super().__init__()
        self._preferences = preferences
        modes = {"system": _("Follow the system"), "light": _("Light"), "dark": _("Dark")}
        self._theme = Dropdown(modes, lambda theme: preferences.update(theme=theme))
        languages = dict([("system", _("Follow the system")), *NAMES.items()])
        self._language = Dropdown(languages, lambda language: preferences.update(language=language))
        language_hint = _(
            "Applies the next time KFlash Chat opens. The Chinese translation was made by a "
            "language model."
        )
        sizes = {step: f"{step}%" for step in ZOOM_STEPS}
        self._zoom = Dropdown(sizes, lambda zoom: preferences.update(text_zoom=zoom))
        self._tint = Switch(themes, _("Tint drafted text"))
        self._tint.clicked.connect(lambda on: preferences.update(tint_drafted=on))
        self._motion = Switch(themes, _("Reduce motion"))
        self._motion.clicked.connect(lambda on: preferences.update(reduce_motion=on))
        tint_hint = _(
            "Marks the words of a reply that KFlash guessed ahead and the model accepted."
        )
        motion_hint = _("The KFlash panel shows each round whole, and for longer.")
        settings = card(
            SettingRow(_("Theme"), "", self._theme),
            SettingRow(_("Language"), language_hint, self._language),
            SettingRow(_("Text size"), _("Of the conversation and of what you type."), self._zoom),
            SettingRow(_("Tint drafted text"), tint_hint, self._tint),
            SettingRow(_("Reduce motion"), motion_hint, self._motion),
        )
        self.fill(_("Appearance"), settings)
        preferences.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        now = self._preferences.current
        self._theme.show_value(now.theme)
        self._language.show_value(now.language)
        self._zoom.show_value(now.text_zoom)
        self._tint.setChecked(now.tint_drafted)
        self._motion.setChecked(now.reduce_motion)
