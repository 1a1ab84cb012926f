import io
import json
import shutil

import pytest

from app import __version__
from app.cli.main import run
from app.settings import Settings, SettingsFile
from tests.chats.attachments.samples import FILES
from tests.engine.tiny_models import write_tiny_model
from tests.engine.vision.tiny import noise, write_smolvlm

JSON_KEYS = {
    *("text", "token_ids", "prompt_tokens", "finish_reason", "rounds", "tokens_per_round"),
    *("ms_per_round", "decode_tok_s", "ttft_ms", "total_ms", "kflash", "drafter", "kernels"),
    *("notices", "speed_up", "plain_reason", "excerpts"),
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_model("qwen3", tmp_path_factory.mktemp("tiny"), max_position_embeddings=256)


@pytest.fixture
def ask(tiny, capsys):
    def ask(*arguments, model=tiny.path):
        status = run(["ask", "--model", str(model), "--max-tokens", "12", *arguments])
        return status, *capsys.readouterr()

    return ask


def test_the_real_model_answers_the_same_on_and_off(ask, small_model, home):
    flags = ["Why is the sky blue?", "--temp", "0.7", "--seed", "3", "--json"]
    on = json.loads(ask(*flags, "--rows", "4", model=small_model.path)[1])
    off = json.loads(ask(*flags, "--kflash", "off", model=small_model.path)[1])
    assert set(on) == JSON_KEYS
    assert (on["kflash"], off["kflash"]) == (True, False)
    assert on["token_ids"] == off["token_ids"]
    assert (len(on["token_ids"]), on["finish_reason"], off["rounds"]) == (12, "length", 12)
    assert not list(home.glob("chats*"))


def test_a_reply_in_which_kflash_does_not_speculate_says_so(ask):
    _, out, err = ask("hi", "--rows", "1", "--json")
    assert json.loads(out)["plain_reason"] == "fixed"
    assert "KFlash is not speculating: the tree is fixed at one row." in err
    assert "not speculating" not in ask("hi", "--kflash", "off")[2]


@pytest.mark.parametrize("remember", [True, False])
def test_what_recycling_learns_is_saved_only_if_the_settings_allow(ask, home, remember):
    SettingsFile().store(Settings(remember_text=remember))
    assert ask("hi", "--rows", "4")[0] == 0
    assert any(home.glob("recycling/*.kfm")) == remember


def test_stdout_holds_only_the_reply_and_stdin_is_the_same_prompt(ask, monkeypatch):
    text = json.loads(ask("héllo", "--json")[1])["text"]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("héllo".encode())))
    assert ask("-")[:2] == (0, text + "\n")


def test_an_attachment_joins_the_prompt(ask, tmp_path):
    (tmp_path / "a.txt").write_text("twenty more letters.", "utf-16")
    bare = json.loads(ask("hi", "--json")[1])
    attached = json.loads(ask("hi", "--json", "--attach", str(tmp_path / "a.txt"))[1])
    assert attached["prompt_tokens"] > bare["prompt_tokens"] + 20


def test_a_document_that_does_not_fit_is_read_in_part_and_says_so(ask, tmp_path):
    text = "Calm seas today. " * 400 + "The boiler leaks. " + "Calm seas today. " * 400
    (tmp_path / "a.txt").write_text(text)
    _, out, err = ask("The boiler?", "--json", "--attach", str(tmp_path / "a.txt"))
    (excerpt,) = json.loads(out)["excerpts"]
    assert any("boiler leaks" in text[start:end] for start, end in excerpt["spans"])
    assert "Note: a.txt does not fit the model’s context, so only" in err


def test_a_picture_goes_to_a_model_that_sees_and_another_names_one(ask, tmp_path):
    (tmp_path / "a.png").write_bytes(noise(1).data)
    flags = "Hm?", "--json", "--attach", str(tmp_path / "a.png")
    seeing = write_smolvlm(tmp_path / "seeing").path
    bare, shown = (json.loads(ask(*each, model=seeing)[1]) for each in (flags[:2], flags))
    assert shown["prompt_tokens"] == bare["prompt_tokens"] + 7
    status, _, err = ask(*flags)
    assert status == 1 and "cannot see pictures. Choose one that can, such as --model " in err


def test_notices_about_the_input_and_the_attachments_are_printed(ask, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("Où ça ?".encode("cp1252"))))
    _, out, err = ask("-", "--json", "--attach", str(FILES / "half-scanned.pdf"))
    encoding, page = json.loads(out)["notices"][:2]
    assert "not Unicode" in encoding
    assert page.startswith("half-scanned.pdf: Page 2 has no text")
    assert f"Note: {encoding}\nNote: {page}\n" in err


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([" "], 1, "empty"),
        (["x" * 300], 1, "context holds 256"),
        (["hi", "--attach", "/no/such/file.txt"], 1, "file.txt"),
        (["hi", "--temp", "-1"], 2, "temperature must be between 0 and 5"),
        (["hi", "--top-p", "nan"], 2, "Top-p"),
        (["hi", "--rows", "33"], 2, "between 1 and 32"),
        (["hi", "--rows", "many"], 2, "--rows"),
        (["hi", "--max-tokens", "0"], 2, "token limit"),
        (["hi", "--bits", "3"], 2, "--bits"),
        (["hi", "--frobnicate"], 2, "--frobnicate"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(ask, arguments, status, cause):
    result, out, err = ask("--bits", "none", *arguments)
    assert (result, out) == (status, "")
    assert err.count("\n") == 1
    assert cause in err


def test_a_missing_and_a_half_downloaded_model(ask, tiny, tmp_path):
    half = shutil.copytree(tiny.path, tmp_path / "half")
    weights = half / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-5000])
    for folder in (tmp_path / "missing", half):
        status, out, err = ask("hi", model=folder)
        assert (status, out, err.count("\n")) == (1, "", 1)
        assert folder.name in err


def test_version(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"kflash-chat {__version__}\n"
