import io
import shlex
import sys

import pytest

from app.cli.main import run
from app.invocation import command_line
from app.models.resolve import resolve
from app.settings import Network, Settings, SettingsFile
from tests.engine.tiny_models import write_tiny_model
from tests.models.folders import model_files, write_cached
from tests.models.mock_hub import dead_address

LARGE, SMALL = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"
ASK = ["ask", "Hello", "--max-tokens", "2", "--bits", "none"]


@pytest.fixture(autouse=True)
def started_as_run(monkeypatch):
    monkeypatch.setenv("KFLASH_CHAT_COMMAND", "./run")


@pytest.fixture
def published(hub, tmp_path):
    """A tiny model that really chats, under the recommended model's name and its drafter's."""
    folder = write_tiny_model("llama", tmp_path / "tiny").path
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    hub.repos = {LARGE: files, SMALL: files}


def follow(message):
    """Runs the command that a message ends in."""
    program, *arguments = shlex.split(message.strip().rpartition(": ")[2])
    assert program == "./run"
    return run(arguments)


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_pull_fetches_the_recommended_model_and_its_drafter_and_then_needs_no_network(hub, capsys):
    hub.repos = {LARGE: model_files(), SMALL: model_files()}
    assert run(["pull"]) == 0
    found = resolve(Settings(), LARGE)
    assert (found.spec.drafter.name, found.notices) == ("SmolLM2 135M", [])
    hub.refusal = (503, {}, b"")
    assert run(["pull", "smollm2-1.7b"]) == 0
    assert capsys.readouterr().err == ""


def test_pull_succeeds_without_the_drafter_but_not_without_the_model(hub, capsys):
    hub.repos = {LARGE: model_files()}
    assert run(["pull", LARGE]) == 0
    assert "works without its drafter" in capsys.readouterr().err
    assert run(["pull", "no/such"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "has no model no/such" in line and "HF_TOKEN" in line


def test_in_a_script_ask_downloads_nothing_and_its_advice_works(hub, published, capsys):
    assert run(ASK) == 1
    assert hub.requests == []
    assert follow(capsys.readouterr().err) == 0
    assert run(ASK) == 0
    assert run(["ask", "Hello", "--model", "nonsense"]) == 1
    assert follow(capsys.readouterr().err.splitlines()[-1]) == 0


@pytest.mark.parametrize("answer", ["y", ""])
def test_at_a_terminal_ask_offers_the_download(hub, published, capsys, monkeypatch, answer):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{answer}\n"))
    for stream in sys.stdin, sys.stderr:
        monkeypatch.setattr(stream, "isatty", lambda: True, raising=False)
    assert run(ASK) == (0 if answer else 1)
    assert bool(hub.requests) == bool(answer)
    err = capsys.readouterr().err
    assert "(3.4 GB) is not downloaded. Download it now? [y/N]" in err
    assert f"./run pull {SMALL if answer else LARGE}" in err


def test_a_command_begins_as_the_app_was_started(monkeypatch, tmp_path):
    installed = tmp_path / "bin" / "kflash-chat"
    installed.parent.mkdir()
    installed.touch(0o755)
    monkeypatch.delenv("KFLASH_CHAT_COMMAND")
    monkeypatch.setenv("PATH", str(installed.parent))
    for started, written in (installed, "kflash-chat"), (".venv/bin/kflash-chat",) * 2:
        monkeypatch.setattr(sys, "argv", [str(started)])
        assert command_line("models") == f"{written} models"
    monkeypatch.setattr(sys, "argv", ["/code/app/__main__.py"])
    assert command_line("models") == f"{shlex.quote(sys.executable)} -m app models"
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", "/Applications/KFlash Chat.app/kflash-chat")
    assert command_line("models") == "'/Applications/KFlash Chat.app/kflash-chat' models"


def test_models_lists_the_catalogue_and_the_disk_with_no_network(cache, hub, capsys):
    write_cached(cache, SMALL, model_files())
    write_cached(cache, "maker/half", {"config.json": model_files()["config.json"]})
    assert run(["models"]) == 0
    listed = lines(capsys.readouterr().out)
    assert "smollm2-135m 272 MB fits quick start, downloaded" in listed
    assert "smollm2-1.7b 3.4 GB fits recommended" in listed
    assert hub.requests == []
    hub.repos["maker/half"] = model_files()
    assert follow(listed[-1]) == 0


def test_models_searches_through_the_windows_mirror(hub, capsys, monkeypatch):
    SettingsFile().store(Settings(network=Network(mirror=hub.url)))
    four_bits = model_files(5000, quantization_config={"bits": 4})
    hub.repos = {"maker/Qwen3.5-4B-4bit": four_bits, "maker/Qwen3.5-4B": model_files()}
    with dead_address() as address:
        monkeypatch.setenv("HF_ENDPOINT", address)
        assert run(["models", "--search", "qwen", "4bit"]) == 0
        out, err = capsys.readouterr()
        assert lines(out)[1:] == ["maker/Qwen3.5-4B-4bit 5 kB 4-bit fits has a drafter"]
        assert follow(err) == 0
        assert run(["models", "--search", "nothing"]) == 0
    assert "has no model for 'nothing'" in capsys.readouterr().err
    assert (run(["models", "--search", " "]), run(["models", "qwen"])) == (1, 2)
