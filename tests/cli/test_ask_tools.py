"""`ask --mcp` with a scripted model and a real server, and `--json-schema` with a tiny model."""

import json
from contextlib import nullcontext
from pathlib import Path

import jsonschema
import pytest

from app.cli.engine import Engine
from app.cli.main import run
from app.engine.options import Checkpoint, ModelSpec
from app.messages import ToolResult
from app.settings import Settings
from tests.assistant.plain import Plain
from tests.engine.tiny_models import write_tiny_model
from tests.ui.window.scripted_worker import ScriptedWorker

SCHEMA = {
    "type": "object",
    "properties": {"é": {"enum": ["red", "blue"]}},
    "required": ["é"],
    "additionalProperties": False,
}


class Model(ScriptedWorker):
    """Calls `add` and `echo`, whatever it is offered, and then repeats their results."""

    def submit(self, job, listener=None):
        super().submit(job, listener)
        reply, results = self.replies[-1], job.prompt.messages[-1].each(ToolResult)
        if results:
            reply.say(" / ".join(result.text for result in results))
        else:
            reply.say("<think>Hm.</think>", "Wait.")
            reply.call("add", a=2, b=3)
            reply.call("echo", text="hi")
        reply.finish()


@pytest.fixture
def plain(tmp_path):
    return Plain(tmp_path)


@pytest.fixture
def ask(plain, tmp_path, monkeypatch, capsys):
    def ask(*arguments, content=plain.json):
        (tmp_path / "mcp.json").write_text(content, "utf-8-sig")
        status = run(["ask", "Sum?", "--mcp", str(tmp_path / "mcp.json"), *arguments])
        assert not plain.is_alive
        return status, *capsys.readouterr()

    ask.model = model = Model()
    engine = Engine(model, ModelSpec(Checkpoint("m", Path())), model.info, Settings())
    monkeypatch.setattr("app.cli.ask.loaded_engine", lambda flags, status: nullcontext(engine))
    return ask


def test_only_the_named_tools_are_offered_and_run(ask, plain):
    status, out, err = ask("--allow-tool", "add")
    assert (status, plain.calls) == (0, [("add", {"a": 2, "b": 3})])
    assert [tool.name for tool in ask.model.jobs[0].prompt.tools] == ["add"]
    assert out.startswith("<think>Hm.</think>Wait.\n\n5 / There is no tool")
    assert 'Calling add {"a": 2, "b": 3}\n' in err


def test_json_lists_the_calls_and_sums_the_steps(ask):
    summary = json.loads(ask("--allow-tool", "add", "--allow-tool", "echo", "--json")[1])
    assert summary["tool_calls"] == [
        {"name": "add", "arguments": {"a": 2, "b": 3}, "result": "5", "failed": False},
        {"name": "echo", "arguments": {"text": "hi"}, "result": "hi", "failed": False},
    ]
    assert (summary["rounds"], len(summary["token_ids"])) == (5, 5)


def test_with_no_tool_allowed_none_runs_whatever_the_file_approves(ask, plain):
    content = json.dumps({"mcpServers": {"plain": plain.entry | {"alwaysAllow": ["add"]}}})
    status, _, err = ask(content=content)
    assert (status, plain.calls) == (0, [])
    assert "--allow-tool names none. The servers' tools are: add, echo" in err


def test_under_a_schema_neither_reasoning_nor_calls_are_printed(ask, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    schema = ("--json-schema", str(tmp_path / "schema.json"))
    assert ask("--allow-tool", "add", "--allow-tool", "echo", *schema)[1] == "Wait.5 / hi\n"


def test_bad_input_is_one_line_before_the_model_is_asked(ask, tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "array", "uniqueItems": true}')
    missing = json.dumps({"gone": {"command": str(tmp_path / "gone")}})
    for (status, out, err), cause in (
        (ask("--allow-tool", "ad"), "No server has a tool named ad"),
        (ask(content="{"), "mcp.json: This is not valid JSON"),
        (ask(content=missing), "was not found"),
        (ask("--json-schema", str(tmp_path / "schema.json")), "uniqueItems"),
        (ask("--json-schema", str(tmp_path / "absent.json")), "absent.json cannot be read"),
    ):
        assert (status, out, err.count("\n")) == (1, "", 1)
        assert cause in err
    assert not ask.model.jobs
    assert run(["ask", "Sum?", "--allow-tool", "add"]) == 2


def test_a_typed_reply_validates_and_one_that_is_cut_off_fails(tmp_path, capsys):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA, ensure_ascii=False), "utf-16")
    model = write_tiny_model("llama", tmp_path / "tiny")
    ask = [
        "ask",
        "Pick",
        "--model",
        str(model.path),
        "--json-schema",
        str(tmp_path / "schema.json"),
    ]
    assert run(ask) == 0
    jsonschema.validate(json.loads(capsys.readouterr().out), SCHEMA)
    assert run([*ask, "--max-tokens", "3", "--json"]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out)["finish_reason"] == "length"
    assert "does not follow the schema" in err
