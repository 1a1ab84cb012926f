"""`kflash-chat serve`, as a process."""

import signal
import socket
import subprocess
import sys

import openai
import pytest

from app.cli.main import run
from tests.api.harness import HELLO, PATIENCE

MAIN = "from app.cli.main import main; main()"


def test_it_serves_with_its_flags_until_interrupted_and_saves_no_text(dense_model, home):
    flags = ["--model", str(dense_model.path), "--bits", "none", "--port", "0", "--api-key", "k"]
    flags += ["--allow-origin", "app://one", "--allow-origin", "app://two", "--rows", "4"]
    command = [sys.executable, "-c", MAIN, "serve", *flags, "--max-tokens", "4", "--ignore-eos"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            with openai.OpenAI(base_url=process.stdout.readline().strip(), api_key="k") as client:
                (model,) = client.models.list(extra_headers={"Origin": "app://one"})
                reply = client.chat.completions.create(model=model.id, messages=HELLO)
                assert reply.usage.completion_tokens == 4
                with pytest.raises(openai.AuthenticationError):
                    client.with_options(api_key="other").models.list()
        finally:
            process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0
    assert not any(home.glob("recycling/*.kfm"))
    assert errors.splitlines()[-1] == f"Serving {model.id}. Press Ctrl-C to stop."


def test_a_port_in_use_is_told_before_any_model_is_looked_for(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert run(["serve", "--port", str(port), "--model", "no such model"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"Port {port} is in use" in line
