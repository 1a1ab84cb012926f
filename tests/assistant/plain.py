"""Configures plain_server.py, and reads what it noted."""

import json
import sys
import time
from pathlib import Path

import psutil

from app.assistant.config import server_config

SECRET = "sk-very-secret-123"


class Plain:
    def __init__(self, folder, name="plain", mode=""):
        self.journal = folder / f"{name}.jsonl"
        script = str(Path(__file__).with_name("plain_server.py"))
        self.entry = {
            "command": sys.executable,
            "args": ["-S", script, str(self.journal)],
            "env": {"MODE": mode, "API_KEY": SECRET},
        }
        self.json = json.dumps({"mcpServers": {name: self.entry}})
        self.config = server_config(name, self.entry)

    @property
    def notes(self):
        lines = self.journal.read_text().split("\n")[:-1] if self.journal.exists() else []
        return [json.loads(line) for line in lines]

    def got(self, method):
        return [note["params"] for note in self.notes if note.get("method") == method]

    @property
    def calls(self):
        return [(each["name"], each["arguments"]) for each in self.got("tools/call")]

    @property
    def pids(self):
        return [note["pid"] for note in self.notes if "pid" in note]

    @property
    def is_alive(self):
        return any(map(is_alive, self.pids))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def until(condition):
    deadline = time.monotonic() + 50
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
