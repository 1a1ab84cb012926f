"""Tools and typed output in the window, with a scripted model and a real MCP server."""

import json
import shlex
import shutil

import pytest
from PySide6.QtWidgets import QApplication

from app.assistant import turn
from app.assistant.config import SavedServers, ServersFile
from app.chats.records import ChatOptions, ServerChoice
from app.cli.main import run
from app.messages import ToolResult
from app.ui.chat.tools import ToolChooser
from app.ui.settings.server_editor import ServerEditor
from app.ui.transcript import cards
from app.ui.transcript.prose import Prose
from tests.assistant.plain import SECRET, Plain
from tests.ui.window.test_settings import open_settings

WITH_TOOLS = ChatOptions(tools=(ServerChoice("plain"),))


@pytest.fixture
def plain(tmp_path, monkeypatch):
    monkeypatch.setattr(cards, "ARMING_MS", 0)
    return Plain(tmp_path)


@pytest.fixture
def chatting(plain, make_model, launch):
    ServersFile().store(SavedServers((plain.config,)))
    user = launch(make_model("Alpha"))
    user.wait_for_model()
    user.session.conversation.set_options(WITH_TOOLS)
    return user


def next_step(user, reply):
    return user.until(lambda: user.worker.replies[user.worker.replies.index(reply) + 1 :])[0]


def calling(reply, name, **arguments):
    reply.call(name, **arguments)
    reply.finish()
    return reply


def answer(user, choice):
    user.until(lambda: user.find(choice).isEnabled())
    user.click(choice)


def results(reply):
    return [r.text for message in reply.job.prompt.messages for r in message.each(ToolResult)]


def test_from_adding_a_server_to_an_answer_through_its_tool(user, plain):
    assert not user.all("Choose tools")
    settings = open_settings(user, "Tools")
    user.click("Add server…", settings)
    editor = user.dialog(ServerEditor)
    user.enter("Name", "plain", editor)
    user.click("Add and start", editor)
    assert "Give an address, or a command" in user.text(editor)
    user.enter("Command or address", shlex.join([plain.config.command, *plain.config.args]), editor)
    user.click("Add and start", editor)
    user.until(lambda: "Running, with 6 tools." in user.text(settings))
    user.click("Show all tools", settings)
    assert "Does add." in user.text(settings)
    settings.close()
    user.activate(user.window)

    user.click("Choose tools")
    chooser = user.window.findChild(ToolChooser)
    for name in ("Use plain", "Offer die"):
        switch = user.find(name, chooser)
        user.until(lambda switch=switch: switch.visibleRegion().boundingRect() == switch.rect())
        user.click(name, chooser)
    chooser.close()
    user.activate(user.window)
    first = user.ask("Sum?")
    assert [t.name for t in first.job.prompt.tools] == ["add", "echo", "hang", "picture", "refuse"]
    first.say("Let me see.")
    calling(first, "add", a=2, b=3)
    card = user.find("Run “add” from plain?")
    assert user.find("Arguments", card).source == '{\n  "a": 2,\n  "b": 3\n}'
    assert QApplication.focusWidget() is user.editor
    assert plain.calls == []
    user.until(lambda: user.find("Allow once").isEnabled())
    for _ in range(6):
        if QApplication.focusWidget() is not user.find("Allow once"):
            user.press("Shift+Tab")
    user.press("Space")
    assert QApplication.focusWidget() is user.editor
    second = next_step(user, first)
    assert results(second) == ["5"]
    user.finish(second, "It is ", "five.")

    user.click("Used add")
    assert user.find("Result").source == "5"
    entry = user.entries[-1]
    assert [part.type for part in entry.message.parts] == [
        "text",
        "tool_call",
        "tool_result",
        "text",
    ]
    recording = user.session.watching.recording
    assert recording[recording.round_at(entry.text.index("five"))].text == "five."
    calling(user.ask("Again?"), "add", a=1, b=1)
    user.find("Allow once")
    user.quit()
    assert (len(plain.calls), plain.is_alive) == (1, False)


def test_always_allow_is_for_one_tool_as_configured_and_can_be_revoked(chatting, plain, launch):
    user = chatting
    reply = calling(user.ask("Sum?"), "add", a=1, b=2)
    answer(user, "Always allow this tool")
    reply = calling(next_step(user, reply), "echo", text="no")
    answer(user, "Deny")
    assert results(next_step(user, reply)) == ["3", turn.DENIED]
    user.quit()

    user = launch()
    user.wait_for_model()
    user.open_chat("Sum?")
    assert len(plain.pids) == 1  # neither the launch nor opening the chat starts it
    reply = next_step(user, calling(user.ask("More?"), "add", a=2, b=2))
    assert results(reply)[-1] == "4"
    settings = open_settings(user, "Tools")
    user.click("Ask again before add runs", settings)
    calling(reply, "add", a=3, b=3)
    answer(user, "Always allow this tool")
    user.until(lambda: "Always allowed" in user.text(settings))

    user.click("Edit this server", settings)
    editor = user.dialog(ServerEditor)
    user.enter("Environment variables or headers", "API_KEY=another", editor)
    user.click("Save and start", editor)
    user.until(lambda: len(plain.pids) == 3)
    assert "Always allowed" not in user.text(settings)
    assert not ServersFile().load(pytest.fail).allowed
    user.click("Remove this server", settings)
    user.click("Remove", settings)
    user.until(lambda: not plain.is_alive)
    assert not user.all("Choose tools")


def test_stop_or_a_kill_at_a_card_leaves_a_chat_that_goes_on(
    chatting, plain, launch, home, tmp_path, monkeypatch
):
    user = chatting
    reply = calling(user.ask("Sum?"), "add", a=1, b=2)
    user.find("Allow once")
    killed = shutil.copytree(home, tmp_path / "killed", symlinks=True)  # as a kill would leave it
    stale = user.entries[-1].asking
    user.click("Stop")
    user.session.replies.decide(stale, "always")
    user.click("Continue")
    reply = next_step(user, reply)
    assert (results(reply), reply.job.prompt.continue_last) == ([turn.NOT_RUN], False)
    calling(reply, "hang")
    answer(user, "Allow once")
    user.until(lambda: plain.calls)
    user.click("Stop")
    user.until(lambda: plain.got("notifications/cancelled"))
    assert results(user.ask("Well?")) == [turn.NOT_RUN, turn.CANCELLED]
    assert not ServersFile().load(pytest.fail).allowed
    user.quit()

    monkeypatch.setenv("KFLASH_CHAT_HOME", str(killed))
    user = launch(user.session.preferences.current.model)
    user.wait_for_model()
    user.open_chat("Sum?")
    user.find("Tried add")
    user.click("Continue")
    reply = user.until(lambda: user.worker.replies)[0]
    assert (results(reply), reply.job.prompt.continue_last) == ([turn.INTERRUPTED], False)
    user.finish(reply, "Sorry.")
    assert results(user.ask("Well?")) == [turn.INTERRUPTED]
    assert plain.calls == [("hang", {})]


def test_an_export_has_the_calls_and_its_import_starts_and_permits_nothing(
    chatting, plain, tmp_path
):
    user, file = chatting, tmp_path / "chats.json"
    reply = calling(user.ask("Sum?"), "add", a=1, b=2)
    answer(user, "Always allow this tool")
    user.finish(next_step(user, reply), "Three.")
    user.session.tools.stop("plain")
    assert run(["export", "--format", "json", "--out", str(file)]) == 0
    for private in (SECRET, plain.config.fingerprint, "plain_server.py"):
        assert private not in file.read_text()
    export = json.loads(file.read_text())
    export["chats"][0] |= {"id": "theirs", "title": "Theirs"}
    file.write_text(json.dumps(export))
    user.session.transfer.import_files([file])
    user.open_chat("Theirs")
    user.find("Used add")
    reply = user.ask("More?")
    assert (reply.job.prompt.tools, results(reply), len(plain.pids)) == ((), ["3"], 1)


def test_a_card_shows_text_as_text_and_a_double_click_answers_only_one(
    chatting, plain, monkeypatch
):
    user, text = chatting, "<b>[a](file:///x)</b> **$x$** \u202egpj.exe\n```hidden\n```"
    reply = user.ask("Echo?")
    reply.call("echo", text=text)
    calling(reply, "add", a=1, b=1)
    shown = user.find("Arguments").source
    assert json.loads(shown) == {"text": text}
    assert "\\u202e" in shown
    user.press("Ctrl+N")
    assert "another chat is waiting" in user.banners
    user.click("Show")
    assert not user.banners
    user.until(lambda: user.find("Allow once").isEnabled())
    monkeypatch.setattr(cards, "ARMING_MS", 10**6)
    user.click("Allow once")
    assert not user.find("Allow once", user.find("Run “add” from plain?")).isEnabled()
    user.click("Used echo")
    assert drawn(user.find("Result")).replace("\n", "") == text.replace("\n", "")


def drawn(prose: Prose):
    return "".join(span.text for span in prose.sheet.spans())


def test_a_server_that_cannot_start_fails_the_reply_in_words(user, tmp_path):
    settings = open_settings(user, "Tools")
    user.click("Add server…", settings)
    editor = user.dialog(ServerEditor)
    user.find("How to enter the server", editor).setCurrentIndex(1)
    user.find("Servers as JSON", editor).setPlainText(Plain(tmp_path, mode="crash").json)
    user.click("Add and start", editor)
    user.until(lambda: "has expired" in user.text(settings))
    assert SECRET not in user.text(settings)
    settings.close()
    user.activate(user.window)
    user.session.conversation.set_options(WITH_TOOLS)
    user.send("Sum?")
    assert "“plain” is not working" in user.text(user.find("Error"))
    assert not user.worker.replies


def test_a_schema_is_checked_by_its_field_and_cut_off_json_says_so(user, capsys):
    schema = '{"type": "array", "items": {"type": "string"}}'
    user.click("Chat options")
    dialog = user.dialog()
    user.click("Reply in JSON", dialog)
    user.enter("JSON schema", '{"type": "array", "uniqueItems": true}', dialog)
    user.click("Done", dialog)
    assert "uniqueItems" in user.text(dialog)
    assert QApplication.focusWidget().accessibleName() == "JSON schema"
    user.enter("JSON schema", schema, dialog)
    user.click("Done", dialog)
    user.activate(user.window)

    reply = user.ask("List?")
    assert reply.job.schema == schema
    user.finish(reply, text := '["**a**", "b\\\\*', reason="length")
    assert drawn(user.find("Reply")) == text
    assert "does not follow the schema" in user.text(user.find("Error"))
    user.click("Continue")
    assert next_step(user, reply).job.schema == schema
    user.finish(user.worker.replies[-1], '"]')
    assert not user.all("Error")
    assert run(["export", "--format", "md"]) == 0
    assert f'```json\n{text}"]\n```' in capsys.readouterr().out

    user.click("Chat options")
    dialog = user.dialog()
    user.enter("JSON schema", "{", dialog)
    user.press("Escape")
    assert "not valid JSON" in user.text(dialog)
    user.press("Escape")
    assert user.session.conversation.options.json_schema == schema
