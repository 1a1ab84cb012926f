from pathlib import Path

from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QApplication

from app.engine.jobs import Load
from app.engine.options import Speculation
from app.models.network import token_file
from app.settings import Network, Settings, SettingsFile
from app.ui.theme import DARK, Themes


def open_settings(user, page):
    user.press("Ctrl+,")
    dialog = user.dialog()
    user.click(page, dialog)
    return dialog


def test_kflash_changes_mid_reply_with_no_reload_and_is_kept(user, launch):
    reply = user.ask("Hello")
    dialog = open_settings(user, "KFlash")
    user.click("Use KFlash", dialog)
    user.pick("Tree size", "8 rows", dialog)
    assert user.worker.speculation == Speculation(enabled=False, rows=8)
    assert reply.job.speculation is None
    assert len(user.worker.of(Load)) == 1
    user.quit()
    assert launch().worker.speculation == Speculation(enabled=False, rows=8)


def test_the_drafter_and_the_quantization_are_remembered_for_each_model(make_model, launch):
    def spec(user):
        user.wait_for_model()
        spec = user.worker.of(Load)[-1].spec
        return spec.target.name, spec.drafter and spec.drafter.name, spec.bits

    alpha, beta = make_model("Alpha", weights=1000), make_model("Beta", weights=1000)
    make_model("Small")
    make_model("Foreign", vocabulary=("x", "y", "z"))
    SettingsFile().store(Settings(model=alpha, model_folders=(str(Path(alpha).parent),)))
    user = launch()
    user.wait_for_model()
    dialog = open_settings(user, "KFlash")
    user.pick("Drafter", "Small", dialog)
    box = user.find("Drafter", dialog)
    assert [box.itemText(row) for row in range(box.count())][1:] == ["Lookup only", "Small"]
    user.pick("Quantization", "8 bits", dialog)
    assert spec(user) == ("Alpha", "Small", "8")
    user.pick("Kernels", "Stock MLX", dialog)
    user.until(lambda: user.worker.of(Load)[-1].spec.kernels == "stock")
    user.session.model.load(beta)
    assert spec(user) == ("Beta", None, "auto")
    user.until(lambda: "For Beta" in user.text(dialog) and box.currentText() == "Automatic")
    user.quit()
    assert spec(launch(alpha)) == ("Alpha", "Small", "8")


def test_a_token_a_mirror_and_a_proxy_are_set_in_the_window(user):
    user.session.library.network_settings_requested.emit()
    dialog = user.dialog()
    user.enter("Token", "hf_example", dialog)
    assert token_file().read_text() == "hf_example"
    user.enter("Mirror", "mirror.example", dialog)
    user.enter("Proxy", "socks://127.0.0.1:1080", dialog)
    user.enter("Proxy", "ftp://127.0.0.1", dialog)
    assert "A proxy’s address looks like" in user.find("Proxy", dialog).accessibleDescription()
    user.click("Remove the token", dialog)
    assert not token_file().exists()
    user.quit()
    kept = Network("https://mirror.example", "socks5://127.0.0.1:1080")
    assert SettingsFile().load(print).network == kept


def test_a_chats_options_beat_the_settings_which_beat_the_models(make_model, launch):
    user = launch(make_model("Alpha", temperature=0.6, do_sample=True))
    reply = user.ask("One")
    assert reply.job.sampling.temperature == 0.6
    user.finish(reply, "1")

    dialog = open_settings(user, "Replies")
    user.enter("System prompt", "Be brief.", dialog)
    user.enter("Temperature", "1.2", dialog)
    assert not user.find("Use the model’s recommended values", dialog).isChecked()
    user.enter("Seed", "soon", dialog)
    assert "The seed must be a whole number" in user.text(dialog)
    user.enter("Seed", "7", dialog)
    dialog.close()
    user.activate(user.window)

    user.click("Chat options")
    dialog = user.dialog()
    user.enter("System prompt", "Be a pirate.", dialog)
    user.click("Use the default values", dialog)
    user.enter("Top-k", "5", dialog)
    user.click("Done", dialog)
    user.activate(user.window)
    own = user.ask("Two")
    assert own.turns[0] == ("system", "Be a pirate.")
    assert (own.job.sampling.temperature, own.job.sampling.top_k) == (1.2, 5)

    user.press("Ctrl+N")
    shared = user.ask("Three")
    assert shared.turns[0] == ("system", "Be brief.")
    assert (shared.job.sampling.seed, shared.job.sampling.top_k) == (7, 0)


def test_theme_and_zoom(user):
    size = user.editor.font().pixelSize()
    user.press("Ctrl+=")
    assert user.editor.font().pixelSize() > size
    user.press("Ctrl+0")
    assert user.editor.font().pixelSize() == size
    user.pick("Theme", "Dark", open_settings(user, "Appearance"))
    assert QApplication.palette().color(QPalette.ColorRole.Window).name() == DARK.background
    user.quit()
    Themes("light")


def test_clicking_a_page_leaves_no_focus_ring_on_another(user):
    dialog = open_settings(user, "KFlash")
    user.press("Tab")
    ringed = QApplication.focusWidget()
    user.click("Appearance", dialog)
    assert ringed.accessibleName() == "KFlash"
    assert not ringed.hasFocus()
