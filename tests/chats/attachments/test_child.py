"""Whatever a parser does, the caller gets a refusal and no process is left behind."""

import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from app.chats import limits
from app.chats.attachments import child, read_attachment
from app.errors import CancelledError, UserError
from tests.chats.attachments.samples import FILES, line, pdf, sample, stream

PDF = FILES / "half-scanned.pdf"


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


@pytest.fixture
def parser(monkeypatch):
    def run(code):
        monkeypatch.setattr(child, "_command", lambda: [sys.executable, "-c", code])

    return run


def test_files_read_at_once_give_what_each_gives_alone():
    names = ["half-scanned.pdf", "maths-font.pdf", "deck.pptx", "plot.ipynb"]
    with ThreadPoolExecutor() as pool:
        read = list(pool.map(read_attachment, [FILES / name for name in names]))
    assert read == list(map(sample, names))


def test_a_refusal_comes_back_with_any_name(tmp_path):
    (path := tmp_path / "-c 秘密\n.pdf").write_bytes((FILES / "locked.pdf").read_bytes())
    with pytest.raises(UserError, match=r"^-c 秘密 \.pdf is encrypted"):
        read_attachment(path)


def test_python_files_in_the_current_folder_are_not_run(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    assert read_attachment(PDF) == sample(PDF.name)


def test_a_crash_is_a_refusal_and_is_logged(parser, caplog):
    parser("import os; os.write(2, b'last words'); os.kill(os.getpid(), 9)")
    with pytest.raises(UserError, match="could not be read"):
        read_attachment(PDF)
    assert "last words" in caplog.text


def test_a_hang_ends_at_the_deadline(parser, monkeypatch):
    parser("import time; time.sleep(600)")
    monkeypatch.setattr(limits, "ATTACHMENT_SECONDS", 0.4)
    with pytest.raises(UserError, match="seconds to read"):
        read_attachment(PDF)


def test_reading_can_be_cancelled(parser):
    parser("import time; time.sleep(600)")
    with pytest.raises(CancelledError):
        read_attachment(PDF, cancelled=lambda: True)


def test_a_small_pdf_that_expands_without_end_meets_the_cap_on_memory(tmp_path, monkeypatch):
    """Each of nine figures draws the next one ten times."""
    keys = "/Subtype /Form /BBox [0 0 600 800] /Resources << /XObject << /X {} 0 R >> >>"
    figures = [stream("/X Do " * 10, keys.format(number + 1)) for number in range(4, 13)]
    figures.append(stream(line("Hello"), "/Subtype /Form /BBox [0 0 600 800]"))
    data = pdf("/X Do", resources="/XObject << /X 4 0 R >>", objects=figures)
    (tmp_path / "a.pdf").write_bytes(data)
    monkeypatch.setattr(limits, "ATTACHMENT_MEMORY_BYTES", 10**8)
    with pytest.raises(UserError, match="more than 100 MB of memory"):
        read_attachment(tmp_path / "a.pdf")
