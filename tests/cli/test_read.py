from app.cli.main import run
from tests.chats.attachments.samples import FILES


def test_the_text_goes_to_stdout_and_notices_to_stderr(capsys):
    assert run(["read", str(FILES / "half-scanned.pdf")]) == 0
    assert capsys.readouterr() == (
        "Cover letter: the invoice is on page 2.\n",
        "Note: Page 2 has no text. It may be scanned or blank.\n",
    )


def test_a_refusal_is_one_line(tmp_path, capsys):
    (tmp_path / "a.bin").write_bytes(bytes(99))
    assert run(["read", str(tmp_path / "a.bin")]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert "a.bin is a binary file" in err
