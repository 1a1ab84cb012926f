"""From an empty home to a filed chat that is found again, with the keyboard alone."""

from PySide6.QtWidgets import QApplication, QFileDialog

from app.messages import File
from tests.models.conftest import cache, hub  # noqa: F401  (an empty cache and a local hub)
from tests.models.folders import model_files
from tests.ui.models.helpers import FIELD
from tests.ui.window.test_order import name_it, tab_to
from tests.ui.window.test_window import give_file

REPO = "maker/Pocket-1B"


def test_a_new_user_needs_only_the_window(launch, hub, tmp_path):  # noqa: F811
    hub.repos = {REPO: model_files()}
    (lease := tmp_path / "lease.md").write_text("The rent is 950 euros.")
    user = launch()
    tab_to(user, FIELD, "Shift+Tab")
    user.type("pocket")
    assert hub.requests == []
    user.press("Return")
    user.find(f"Download {REPO}", user.dialog())
    tab_to(user, f"Download {REPO}")
    user.press("Space")
    user.wait_for_model()
    user.activate(user.window)
    assert QApplication.focusWidget() is user.editor

    user.press("Ctrl+I")
    user.dialog()
    user.type("Be brief.")
    tab_to(user, "Save as preset…")
    user.press("Space")
    name_it(user, "Terse")
    user.press("Escape")
    user.activate(user.window)

    user.press("Ctrl+O")
    give_file(user, lease)
    user.find("Remove lease.md")
    user.press("Ctrl+O")
    again = user.dialog(QFileDialog)
    assert again.directory().path() == str(tmp_path)
    user.press("Escape")
    user.activate(user.window)
    reply = user.ask("Rent?")
    system, question = reply.job.prompt.messages
    assert (system.text, [each.text for each in question.each(File)]) == (
        "Be brief.",
        [lease.read_text()],
    )
    user.finish(reply, "950 euros.")
    user.press("Ctrl+Shift+O")
    name_it(user, "Flat")
    user.press("Ctrl+N")
    user.quit()

    user = launch()
    user.wait_for_model()
    assert user.sidebar == ["Folders", "Flat", "Rent?"]
    user.press("Ctrl+K")
    user.type("lease")
    user.until(lambda: user.sidebar == ["Rent?"])
    user.press("Return")
    assert user.messages == ["Rent?", "950 euros."]
    assert user.find("Preset").accessibleDescription() == "Terse"
