"""Each command runs in a process of its own, and is held at the moment in question."""

import signal
import subprocess
import sys
import textwrap

import pytest

from app.chats.store import ChatStore
from tests.chats.samples import converse
from tests.engine.tiny_models import write_tiny_model

HOLD = """
    import sys, threading
    from app import interrupts
    from app.cli.main import main

    def hold(*_):
        print("held", flush=True)
        threading.Event().wait()

    def hold_through_signals(*_):
        while True:
            try:
                hold()
            except KeyboardInterrupt:
                pass
"""
DURING_IMPORTS = """
    sys.addaudithook(lambda event, named: event == "import" and named[0] == "typer" and hold())
"""
DURING_EXPORT = """
    from app.chats.exchange import exporting
    exporting._WRITERS["json"] = lambda chats, out: (out.write(b"chat"), out.flush(), {hold}())
    interrupts.GRACE_S = {grace}
"""
DURING_PROMPT = """
    import mlx.core as mx
    from app.engine.scheduler import Scheduler

    def step(self):
        print("held", flush=True)
        while True:
            mx.eval(mx.ones((64, 64)) @ mx.ones((64, 64)))

    Scheduler.step = step
    interrupts.GRACE_S = 1000
"""


def signalled(set_up, arguments, *signals):
    code = textwrap.dedent(HOLD) + textwrap.dedent(set_up) + "main()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], **pipes) as process:
        try:
            assert process.stdout.readline() == "held\n", process.stderr.read()
            for number in signals:
                process.send_signal(number)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    return process.returncode, errors


@pytest.mark.parametrize(("number", "arguments"), [(signal.SIGINT, []), (signal.SIGTERM, ["ask"])])
def test_a_signal_during_start_up_ends_it_quietly(number, arguments):
    assert signalled(DURING_IMPORTS, arguments, number) == (128 + number, "")


@pytest.mark.parametrize(
    ("hold", "grace", "signals"),
    [
        ("hold", 1000, [signal.SIGTERM]),
        ("hold_through_signals", 0.01, [signal.SIGINT]),
        ("hold_through_signals", 1000, [signal.SIGINT, signal.SIGTERM]),
    ],
    ids=["at the first", "after a delay", "at the second"],
)
def test_an_interrupted_export_leaves_only_the_old_file(tmp_path, hold, grace, signals):
    with ChatStore(pytest.fail) as store:
        converse(store, "Private")
    (out := tmp_path / "out.json").write_text("old")
    set_up = DURING_EXPORT.format(hold=hold, grace=grace)
    status, errors = signalled(set_up, ["export", "--out", out], *signals)
    assert (status - 128 in signals, errors) == (True, "")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_second_signal_while_the_engine_is_busy_does_not_abort(tmp_path):
    model = write_tiny_model("llama", tmp_path)
    ask = ["ask", "Hi", "--model", model.path, "--bits", "none", "--kernels", "stock"]
    status, errors = signalled(DURING_PROMPT, ask, signal.SIGINT, signal.SIGTERM)
    assert status in (130, 143)
    assert all(line.startswith("Note:") for line in errors.splitlines())
