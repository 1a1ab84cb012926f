"""Real server processes, over stdio and over HTTP on loopback."""

import json
import logging
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from app.assistant import connection
from app.assistant.config import ServerConfig
from app.assistant.servers import tools_of
from tests.assistant.plain import SECRET, Plain, until

SDK_SERVER = str(Path(__file__).with_name("sdk_server.py"))
FOG = ("It is 17 degrees and foggy in Zürich.", False)


def test_the_official_server_over_stdio(start):
    server = start(ServerConfig("weather", sys.executable, (SDK_SERVER,)))
    (tool,) = server.tools
    assert (tool.name, tool.description) == ("get_weather", "Get the current weather in a city.")
    assert json.loads(tool.parameters)["required"] == ["city"]
    assert server.call("get_weather", {"city": "Zürich"}).result() == FOG
    text, failed = server.call("get_weather", {}).result()
    assert failed
    assert "city" in text


def test_the_official_server_over_http_with_a_key_without_one_and_gone(start):
    with subprocess.Popen([sys.executable, SDK_SERVER, "http"], stdout=subprocess.PIPE) as process:
        try:
            host = f"127.0.0.1:{int(process.stdout.readline())}"
            key = {"Authorization": "Bearer open-sesame"}
            config = ServerConfig("weather", url=f"http://{host}/mcp", headers=key)
            assert "refused access (HTTP 401)" in start(replace(config, headers={})).problem
            assert "status 404" in start(replace(config, url=f"http://{host}/no")).problem
            server = start(config)
            assert server.call("get_weather", {"city": "Zürich"}).result() == FOG
        finally:
            process.kill()
    text, failed = server.call("get_weather", {"city": "Bern"}).result()
    assert failed
    assert f"No MCP server answers at {host}" in text
    assert server.state == "failed"


def test_every_page_of_tools_and_each_kind_of_result(start, tmp_path):
    server = start(Plain(tmp_path).config)
    assert [tool.name for tool in server.tools][::5] == ["add", "refuse"]
    assert server.call("refuse", {}).result() == ("No.", True)
    text, failed = server.call("picture", {}).result()
    assert (text.split("\n")[0], failed) == ("A cat.", False)
    assert "image/png was left out" in text


def test_a_command_and_its_arguments_never_pass_through_a_shell(start, tmp_path):
    folder = tmp_path / "it's $HOME; `id` *"
    folder.mkdir()
    (folder / "my python").symlink_to(sys.executable)
    plain = Plain(folder)
    assert start(replace(plain.config, command="./my python", cwd=str(folder))).state == "ready"
    assert plain.got("initialize")


def test_a_missing_program_or_folder_is_named(start, tmp_path):
    config = ServerConfig("notes", str(tmp_path / "absent"))
    assert f"“notes” is not working. Its program “{config.command}” was not" in (
        start(config).problem
    )
    assert "absent does not exist" in start(replace(config, cwd=config.command)).problem


def test_a_crash_is_quoted_and_a_noisy_server_works_with_no_secret_shown_or_logged(
    start, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG)
    assert "The key ••• has expired" in start(Plain(tmp_path, mode="crash").config).problem
    server = start(Plain(tmp_path, mode="noisy").config)
    assert server.call("add", {"a": 1, "b": 2}).result() == ("3", False)
    assert SECRET not in caplog.text + repr(server.config)


def test_a_server_that_dies_says_why_and_can_be_started_again(start, tmp_path):
    plain = Plain(tmp_path)
    text, failed = start(plain.config).call("die", {}).result()
    assert failed
    assert text.endswith("last printed: crashed while using •••")
    server = start(plain.config)
    assert server.state == "ready"
    subprocess.run(["kill", "-KILL", str(plain.pids[-1])], check=True)
    until(lambda: server.state == "failed")  # with no call to find it out


def test_a_server_that_never_answers_is_given_up(start, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "START_SECONDS", 0.3)
    plain = Plain(tmp_path, mode="mute")
    assert "did not answer within 0.3 seconds" in start(plain.config).problem
    assert not plain.is_alive


def test_a_call_that_hangs_is_cancelled_and_the_server_goes_on(start, tmp_path, monkeypatch):
    plain = Plain(tmp_path)
    server = start(plain.config)
    with monkeypatch.context() as patch:
        patch.setattr(connection, "CALL_SECONDS", 0.2)
        text, failed = server.call("hang", {}).result()
    assert failed
    assert "no result within 0.2 seconds" in text
    assert server.call("add", {"a": 1, "b": 2}).result() == ("3", False)
    assert plain.got("notifications/cancelled")


def test_stopping_a_server_ends_its_calls_and_its_program(servers, start, tmp_path):
    plain = Plain(tmp_path)
    call = start(plain.config).call("hang", {})
    until(lambda: plain.calls)
    servers.stop("plain")
    assert call.result(50) == ("The server “plain” was stopped.", True)
    servers.close()
    assert not plain.is_alive


def test_tools_of_one_name_are_told_apart(start, tmp_path):
    first, second = (start(Plain(tmp_path, name).config) for name in ("a b", "a-b"))
    assert tools_of([first])[0].offered.name == "add"
    adders = [tool for tool in tools_of([first, second]) if tool.name == "add"]
    assert [(t.offered.name, t.server) for t in adders] == [
        ("a_b_add", first),
        ("a_b_add_", second),
    ]


HOLDER = """
import sys
from app.assistant.config import parse_servers
from app.assistant.servers import Servers
assert "mcp" not in sys.modules
servers = Servers()
server = servers.start(*parse_servers(sys.argv[1]))
server.settled.result()
print(server.state, flush=True)
input()
"""


def test_no_child_outlives_an_app_that_is_killed(tmp_path):
    """This server ignores the end of its input and SIGTERM, and has a child of its own."""
    plain = Plain(tmp_path, mode="stubborn")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER, plain.json], **pipes) as app:
        state = app.stdout.readline()
        app.kill()
    assert (state, len(plain.pids)) == ("ready\n", 2)
    until(lambda: not plain.is_alive)
