"""Settings of KFlash and of the engine under it."""

from app.engine.options import MAX_ROWS
from app.ui.control.session import Session
from app.ui.controls import Label, Switch
from app.ui.settings.drafters import DrafterSetting
from app.ui.settings.form import Choice, Page, Setting, card, heading

TREE_SIZES = (None, *range(2, MAX_ROWS + 1))
KFLASH_HINT = (
    "Checks several guessed tokens in one pass, so replies come sooner. "
    "It takes effect at once, even mid-reply."
)
SIZE_HINT = "Automatic picks what is fastest each round. A fixed size always speculates."
KERNELS_HINT = "Stock MLX is slower. Try it if replies look wrong."
BITS_HINT = "For a model that is not quantized already. The copy is made once and kept."


class KFlashPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._preferences = preferences = session.preferences
        self._enabled = Switch(session.themes, "Use KFlash")
        self._enabled.clicked.connect(lambda on: preferences.update_speculation(enabled=on))
        sizes = {rows: f"{rows} rows" if rows else "Automatic" for rows in TREE_SIZES}
        self._rows = Choice(sizes, lambda rows: preferences.update_speculation(rows=rows))
        kernels = {"auto": "Fastest available", "stock": "Stock MLX"}
        self._kernels = Choice(kernels, lambda choice: preferences.update(kernels=choice))
        bits = {"auto": "Automatic", "4": "4 bits", "8": "8 bits", "none": "Do not quantize"}
        self._bits = Choice(bits, lambda choice: preferences.update(bits=choice))
        speculation = card(
            Setting("Use KFlash", KFLASH_HINT, self._enabled),
            DrafterSetting(session),
            Setting("Tree size", SIZE_HINT, self._rows),
        )
        engine = card(
            Setting("Kernels", KERNELS_HINT, self._kernels),
            Setting("Quantization", BITS_HINT, self._bits),
        )
        reload_note = Label("A change to the engine loads the model again.", "caption")
        self.fill("KFlash", speculation, heading("Engine"), engine, reload_note)
        preferences.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        now = self._preferences.current
        self._enabled.setChecked(now.speculation.enabled)
        self._rows.show_value(now.speculation.rows)
        self._kernels.show_value(now.kernels)
        self._bits.show_value(now.bits)
