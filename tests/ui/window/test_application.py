"""The real process: its start, a second launch, and its end."""

import signal
import subprocess
import sys

import pytest

from app.chats.store import ChatStore
from app.ui.shell.single_instance import SingleInstance

MAIN = [sys.executable, "-c", "from app.cli.main import main; main()"]

# Reports what the real entry point does, and sends a message as soon as it can.
WATCHED = """
import sys
from app.chats.records import Draft
from app.cli.main import main
from app.ui.state.session import Session

def start(session, *arguments, start=Session.start):
    print("painted", *{"mlx", "transformers"} & sys.modules.keys(), flush=True)
    start(session, *arguments)
    session.replies.wrote.connect(lambda: print("writing", flush=True))
    session.conversation.set_draft(Draft("Write a long story about a lighthouse."))
    session.conversation.send()

Session.start = start
main()
"""


def test_it_paints_before_mlx_yields_to_the_first_launch_and_exits_mid_reply(small_model):
    command = [sys.executable, "-c", WATCHED, "--model", str(small_model.path)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as first:
        try:
            assert first.stdout.readline() == "painted\n"
            assert subprocess.run(MAIN, timeout=120).returncode == 0
            assert first.stdout.readline() == "writing\n"
            first.send_signal(signal.SIGTERM)
            _, errors = first.communicate(timeout=120)
        finally:
            first.kill()
    assert first.returncode == 0
    assert "Traceback" not in errors
    with ChatStore(print) as store:
        _, reply = store.branch(store.chats()[0].id)
    assert reply.text
    assert reply.has_rounds


def test_a_second_launch_hands_its_model_to_the_first(qtbot, tmp_path):
    first = SingleInstance(tmp_path)
    assert first.claim(None)
    with qtbot.waitSignal(first.relaunched, timeout=60_000) as woken:
        assert not SingleInstance(tmp_path).claim("some/model")
    assert woken.args == ["some/model"]
    first.release()
    later = SingleInstance(tmp_path)
    assert later.claim(None)
    later.release()


@pytest.mark.skipif(sys.platform != "linux", reason="a Mac always has a display")
def test_with_no_display_it_says_so_in_one_line(monkeypatch):
    for variable in "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM":
        monkeypatch.delenv(variable, raising=False)
    result = subprocess.run(MAIN, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "no display" in result.stderr
