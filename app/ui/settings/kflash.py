"""Settings of KFlash and of the engine under it."""

from app.engine.options import MAX_ROWS
from app.i18n import _
from app.ui.controls import Label, Switch
from app.ui.models.library import Library
from app.ui.settings.form import Dropdown, SettingRow, SettingsPage, card, heading
from app.ui.settings.model import ModelSettings
from app.ui.state.model import ModelControl
from app.ui.state.preferences import Preferences
from app.ui.theme import Themes


class KFlashPage(SettingsPage):
    def __init__(
        self, themes: Themes, preferences: Preferences, model: ModelControl, library: Library
    ) -> None:
        super().__init__()
        self._preferences = preferences
        self._enabled = Switch(themes, _("Use KFlash"))
        self._enabled.clicked.connect(lambda on: preferences.update_speculation(enabled=on))
        sizes: dict[int | None, str] = {None: _("Automatic")}
        sizes |= {rows: _("{rows} rows").format(rows=rows) for rows in range(2, MAX_ROWS + 1)}
        self._rows = Dropdown(sizes, lambda rows: preferences.update_speculation(rows=rows))
        kernels = {"auto": _("Fastest available"), "stock": _("Stock MLX")}
        self._kernels = Dropdown(kernels, lambda choice: preferences.update(kernels=choice))
        self._remember = Switch(themes, _("Remember between launches"))
        self._remember.clicked.connect(lambda on: preferences.update(remember_text=on))
        remember_hint = _(
            "Guesses improve with use. What is kept holds traces of what was written, and is "
            "deleted when you turn this off or delete a chat for good."
        )
        use_hint = _(
            "Checks several guessed tokens in one pass, so replies come sooner. "
            "It takes effect at once, even mid-reply."
        )
        size_hint = _("Automatic picks what is fastest each round. A fixed size always speculates.")
        kernels_hint = _("Stock MLX is slower. Try it if replies look wrong.")
        reloading = _(
            "Changing the drafter, the quantization or the kernels loads the model again, which "
            "stops the replies in progress."
        )
        self.fill(
            "KFlash",
            card(
                SettingRow(_("Use KFlash"), use_hint, self._enabled),
                SettingRow(_("Tree size"), size_hint, self._rows),
                SettingRow(_("Remember between launches"), remember_hint, self._remember),
            ),
            ModelSettings(model, library),
            heading(_("Engine")),
            card(SettingRow(_("Kernels"), kernels_hint, self._kernels)),
            Label(reloading, "caption", wrap=True),
        )
        preferences.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        now = self._preferences.current
        self._enabled.setChecked(now.speculation.enabled)
        self._remember.setChecked(now.remember_text)
        self._rows.show_value(now.speculation.rows)
        self._kernels.show_value(now.kernels)
