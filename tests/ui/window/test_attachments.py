import threading
from dataclasses import replace

import pytest
from PySide6.QtCore import QMimeData
from PySide6.QtGui import QColor, QImage
from PySide6.QtWidgets import QApplication, QPushButton

from app import pictures
from app.chats.records import Draft
from app.engine.events import Excerpt
from app.messages import File
from app.models.pairing import model_that_sees
from app.ui.attachments import tray, viewer
from tests.drawing import circle

LOG = File("log.pdf", "Calm seas. The boiler leaks. The crane is red.", pages=(0, 11, 29))
BOILER, CRANE = Excerpt(0, ((11, 28),), (2,), 5), Excerpt(0, ((29, 46),), (3,), 5)


def attach(user, *attachments):
    user.session.conversation.set_draft(Draft("", attachments))


def opened(user, name):
    """The dialog that a click on the lowest chip of that name opens, and its text."""
    user.click(f"Attachment {name}")
    dialog = user.dialog(viewer.AttachmentViewer)
    return dialog, user.find("Text of the attachment", dialog).toPlainText


@pytest.fixture
def slow_files(monkeypatch):
    """Reading a file named slow waits until this is set, or until it is stopped."""
    go = threading.Event()

    def read(path, cancelled):
        while path.name == "slow" and not go.wait(0.01) and not cancelled():
            pass
        return File(path.name, "text")

    monkeypatch.setattr(tray, "read_attachment", read)
    return go


def test_a_notice_is_on_the_chip_and_a_click_shows_the_text_and_its_size(user, monkeypatch):
    monkeypatch.setattr(viewer, "PART_CHARS", 30)
    attach(user, replace(LOG, notices=("Page 4 has <b>no</b> text.",)))
    assert "Page 4 has <b>no</b> text." in user.text(user.find("Attachment log.pdf"))
    dialog, text = opened(user, "log.pdf")
    user.until(lambda: "7 tokens" in user.text(dialog))
    first = text()
    user.click("Next part", dialog)
    assert first + text() == LOG.text


def test_all_six_refused_files_are_named_and_the_draft_is_kept(user, tmp_path):
    user.type("my words")
    files = [tmp_path / f"{number}.bin" for number in range(6)]
    for file in files:
        file.write_bytes(bytes(0 if file.stem == "5" else 64))
    user.window.page.composer.tray.read_files(files)
    user.until(lambda: "same goes for 1.bin, 2.bin, 3.bin, 4.bin." in user.text())
    user.until(lambda: "5.bin is empty" in user.text())
    assert "0.bin is a binary file" in user.text()
    user.click("Dismiss")
    assert (user.editor.text, "binary" in user.text()) == ("my words", False)


def test_files_keep_their_order_and_their_chat_while_one_is_slow(user, slow_files, tmp_path):
    user.exchange("First", "Yes")
    user.window.page.composer.tray.read_files([tmp_path / "slow", tmp_path / "quick"])
    user.send("Too soon")
    assert len(user.worker.replies) == 1
    user.press("Ctrl+N")
    assert user.all("Attachment slow") == []
    slow_files.set()
    user.open_chat("First")
    user.until(lambda: user.find("Send").isEnabled())
    assert [each.name for each in user.session.conversation.draft.attachments] == ["slow", "quick"]


def test_a_slow_file_can_be_removed_while_it_is_read(user, slow_files, tmp_path):
    user.window.page.composer.tray.read_files([tmp_path / "slow", tmp_path / "quick"])
    user.click("Stop reading slow")
    user.until(lambda: user.find("Send").isEnabled())
    assert [each.name for each in user.session.conversation.draft.attachments] == ["quick"]


@pytest.mark.parametrize("text", ["", "https://example.com/a.png", "3\t4"])
def test_a_pasted_picture_is_attached_unless_it_only_shows_copied_text(user, text):
    picture, data = QImage(40, 30, QImage.Format.Format_RGB32), QMimeData()
    picture.fill(QColor("red"))
    data.setImageData(picture)
    data.setText(text)
    QApplication.clipboard().setMimeData(data)
    user.press("Ctrl+V")
    QApplication.clipboard().clear()
    if text == "3\t4":
        assert (user.editor.text, user.all("Attachment Pasted picture")) == (text, [])
    else:
        (image,) = user.until(lambda: user.session.conversation.draft.attachments)
        assert pictures.decoded(image).getcolors() == [(1200, (255, 0, 0))]
        assert user.editor.text == ""


def load(user, sees):
    user.worker.info = replace(user.worker.info, sees=sees)
    user.session.model.reload()
    user.wait_for_model()


def test_a_model_that_cannot_see_says_so_before_sending_and_offers_one_that_can(user):
    offered = []
    user.session.model.download_wanted.disconnect()
    user.session.model.download_wanted.connect(lambda repo, use: offered.append((repo, use)))
    attach(user, circle("red"))
    user.send("What is this?")
    assert (user.worker.replies, user.editor.text) == ([], "What is this?")
    entry, _ = model_that_sees([])
    note = user.find("Alpha cannot see pictures.")
    note.findChild(QPushButton).click()
    assert entry.sees and offered == [(entry.id, True)]
    load(user, sees=True)
    assert "cannot see" not in user.text()
    user.exchange("", "Red")
    load(user, sees=False)
    user.until(lambda: "1 picture not seen" in user.text())
    assert user.ask("Why?")


def test_a_sent_picture_is_a_thumbnail_and_a_damaged_one_only_a_name(user):
    load(user, sees=True)
    attach(user, circle("red"), replace(circle("blue"), data=b"damaged"))
    user.exchange("What is this?", "Red")
    chip = user.find("Attachment red.png")
    user.until(lambda: chip.grab().toImage().pixelColor(chip.rect().center()) == QColor("red"))
    user.click("Attachment blue.png")
    assert "damaged" in user.text(user.dialog(viewer.AttachmentViewer))


def test_what_will_be_left_out_is_said_before_sending(user):
    user.worker.count = lambda counted, job: replace(counted, dropped=2, excerpts=(BOILER,))
    attach(user, LOG)
    user.until(lambda: "1 document read in part  ·  2 messages left out" in user.text())
    assert "only passages from page 2" in user.find("Context used").accessibleDescription()
    assert "Only part is read: page 2" in user.text(user.find("Attachment log.pdf"))


def test_each_question_shows_the_passages_that_were_read_for_it_for_good(user, launch):
    attach(user, LOG)
    for question, excerpt in (("Boiler?", BOILER), ("Crane?", CRANE)):
        reply = user.ask(question)
        reply.start(excerpts=(excerpt,))
        user.until(lambda: f"Only part is read: page {excerpt.pages[0]}" in user.text())  # noqa: B023
        user.finish(reply, "So")
    user.quit()
    again = launch()
    again.open_chat("Boiler?")
    again.until(lambda: len(again.all("Attachment log.pdf")) == 2)
    dialog, text = opened(again, "log.pdf")
    assert text() == "[Page 3]\nThe crane is red."
    again.find("Text to show", dialog).setCurrentIndex(1)
    assert text() == LOG.text
