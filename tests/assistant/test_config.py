import json
import stat
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.assistant.config import SavedServers, ServerConfig, ServersFile, as_json, parse_servers
from app.errors import UserError

ENTRY = {"command": "npx", "args": ["-y", "notes", 8], "env": {"KEY": "k", "DEBUG": True}}
NOTES = ServerConfig("notes", "npx", ("-y", "notes", "8"), {"KEY": "k", "DEBUG": "true"})


@pytest.mark.parametrize(
    "content",
    [
        {"mcpServers": {"notes": ENTRY}, "theme": "dark"},
        {"servers": {"notes": ENTRY | {"type": "stdio"}}, "inputs": []},
        {"notes": ENTRY | {"alwaysAllow": ["erase"], "cwd": None}},
    ],
)
def test_the_json_of_other_apps(content):
    assert parse_servers(json.dumps(content)) == [NOTES]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"mcpServers": {', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"mcpServers": {}}', "names no server"),
        ('{"command": "npx"}', "names no server"),
        ('{"a": {}}', "either a “command” or a “url”"),
        ('{" ": {"command": "x"}}', "needs a name"),
        ('{"a": {"command": "x", "args": "-y"}}', "“args” of “a” must be a JSON list"),
        ('{"a": {"command": "x", "env": {"K": []}}}', "“env” of “a” must hold text"),
        ('{"a": {"url": "file:///notes"}}', "http://"),
        ('{"a": {"url": "http://localhost:port"}}', "http://"),
        ('{"a": {"type": "sse", "url": "http://localhost/sse"}}', "“sse”"),
        ('{"a": {"url": "http://localhost", "headers": {"K": "a\\nb"}}}', "“headers” of “a”"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_json_is_refused_by_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_servers(text)


KEYS = st.sampled_from(["command", "args", "env", "cwd", "url", "headers", "type"])
WORDS = st.sampled_from(["", "a b", "é\n", "\0", "http://localhost", "http://["])
PLAIN = st.none() | st.booleans() | st.floats() | WORDS
VALUES = PLAIN | st.lists(PLAIN, max_size=2) | st.dictionaries(WORDS, PLAIN, max_size=2)


@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_entry_is_refused_in_words_or_written_back_whole(entry):
    try:
        configs = parse_servers(json.dumps({"a": {"command": "x"} | entry}))
    except UserError:
        return
    assert parse_servers(json.dumps(as_json(configs))) == configs


def test_the_file_is_private_versioned_and_in_the_usual_form(home):
    saved = SavedServers((NOTES,), frozenset({(NOTES.fingerprint, "search")}))
    ServersFile().store(saved)
    file = home / "mcp.json"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert json.loads(file.read_text())["version"] == 1
    assert parse_servers(file.read_text()) == [NOTES]
    assert ServersFile().load(pytest.fail) == saved


def test_any_change_to_a_server_changes_its_fingerprint():
    changes = {"name": "b", "command": "uvx", "args": (), "env": {"KEY": "j"}, "cwd": "/"}
    changes |= {"url": "http://localhost", "headers": {"K": "v"}}
    changed = {replace(NOTES, **{key: value}).fingerprint for key, value in changes.items()}
    assert len(changed | {NOTES.fingerprint}) == len(changes) + 1
    assert replace(NOTES, env=dict(reversed(NOTES.env.items()))).fingerprint == NOTES.fingerprint
