import io

from app.cli.main import run
from tests.chats.attachments.samples import FILES


def test_the_text_goes_to_stdout_and_notices_to_stderr(capsys):
    assert run(["read", str(FILES / "half-scanned.pdf")]) == 0
    assert capsys.readouterr() == (
        "Cover letter: the invoice is on page 2.\n",
        "Note: Page 2 has no text. It may be scanned or blank.\n",
    )


def test_an_ascii_locale_loses_no_character(monkeypatch):
    out = io.TextIOWrapper(io.BytesIO(), "ascii", "replace")
    monkeypatch.setattr("sys.stdout", out)
    assert run(["read", str(FILES / "comment-big5.c")]) == 0
    assert out.buffer.getvalue() == (FILES / "comment-big5.c.right").read_bytes()


def test_a_refusal_is_one_line(tmp_path, capsys):
    (tmp_path / "a.bin").write_bytes(bytes(99))
    assert run(["read", str(tmp_path / "a.bin")]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "a.bin is a binary file" in err
