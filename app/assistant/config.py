"""How to reach each MCP server: the usual `mcpServers` JSON, and the file that keeps the user's."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from app import paths
from app.errors import UserError
from app.i18n import _
from app.stored import StoredJson

FORMAT_VERSION = 1
NAME_CHARS = 64
_SHORTEST_SECRET = 6  # hiding a value such as "1" or "true" would only garble a message
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+\n[ -~]*", re.ASCII)  # its name, a newline, its value


@dataclass(frozen=True)
class ServerConfig:
    """A program to start (`command`), or the address of a streamable HTTP server (`url`)."""

    name: str
    command: str = ""
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = ""
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    disabled: bool = field(default=False, compare=False)  # as the JSON said; it is not stored

    @property
    def fingerprint(self) -> str:
        """Changes with any part of the configuration. Permissions are kept under it."""
        return hashlib.sha256(json.dumps(as_json([self]), sort_keys=True).encode()).hexdigest()

    @property
    def host(self) -> str:
        """The part of the address that is safe to show: a path or a query may hold a key."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def without_secrets(self, text: str) -> str:
        values = [*self.env.values(), *self.headers.values(), self.url]
        words = {word for value in values for word in value.split()}
        for word in sorted(words, key=len, reverse=True):
            text = text.replace(word, "•••") if len(word) >= _SHORTEST_SECRET else text
        return text


def as_json(configs: Iterable[ServerConfig]) -> dict[str, Any]:
    keys = ("command", "args", "env", "cwd", "url", "headers")
    return {"mcpServers": {c.name: {k: v for k in keys if (v := getattr(c, k))} for c in configs}}


def parse_servers(text: str) -> list[ServerConfig]:
    """Takes `{"mcpServers": {...}}`, VS Code's `{"servers": {...}}`, or what is inside either."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(_("This is not valid JSON: {cause}.").format(cause=error)) from None
    if isinstance(content, dict):
        content = content.get("mcpServers", content.get("servers", content))
    if not isinstance(content, dict) or not content or content.keys() & {"command", "url"}:
        example = '{"mcpServers": {"name": {"command": "…"}}}'
        raise UserError(_("It names no server. Use the form {example}.").format(example=example))
    return [server_config(name, entry) for name, entry in content.items()]


def server_config(name: str, entry: object) -> ServerConfig:
    """Other keys are ignored, so another app's list of approved tools permits nothing here."""
    if not name.strip() or len(name) > NAME_CHARS or not name.isprintable():
        problem = _("A server needs a name, on one line of at most {count} characters.")
        raise UserError(problem.format(count=NAME_CHARS))
    if not isinstance(entry, dict):
        raise UserError(_("The server “{name}” must be a JSON object.").format(name=name))
    config = ServerConfig(
        name,
        command=_text(name, "command", entry.get("command") or ""),
        args=tuple(_text(name, "args", each) for each in _field(name, entry, "args", list)),
        env=_pairs(name, entry, "env"),
        cwd=_text(name, "cwd", entry.get("cwd") or ""),
        url=_text(name, "url", entry.get("url") or entry.get("serverUrl") or ""),
        headers={key: value.strip() for key, value in _pairs(name, entry, "headers").items()},
        disabled=entry.get("disabled") is True,
    )
    if bool(config.command) == bool(config.url):
        problem = _("The server “{name}” needs either a “command” or a “url”.")
    elif entry.get("type") == "sse":
        problem = _(
            "The server “{name}” is of the old type “sse”. Use its streamable HTTP address."
        )
    elif config.url and not _is_web_address(config.url):
        problem = _("The “url” of “{name}” must be a whole http:// or https:// address.")
    elif not all(_HEADER.fullmatch("\n".join(pair)) for pair in config.headers.items()):
        problem = _("The “headers” of “{name}” hold a character that HTTP does not allow.")
    else:
        return config
    raise UserError(problem.format(name=name))


def _field(name: str, entry: dict[str, Any], key: str, kind: type) -> Any:
    if not isinstance(value := entry.get(key) or kind(), kind):
        as_list = _("The “{key}” of “{name}” must be a JSON list.")
        as_object = _("The “{key}” of “{name}” must be a JSON object.")
        raise UserError((as_list if kind is list else as_object).format(key=key, name=name))
    return value


def _pairs(name: str, entry: dict[str, Any], key: str) -> dict[str, str]:
    pairs = _field(name, entry, key, dict).items()
    return {_text(name, key, each): _text(name, key, value) for each, value in pairs}


def _text(name: str, key: str, value: object) -> str:
    if isinstance(value, int | float):  # a port or a switch, written without quotes
        return json.dumps(value)
    if not isinstance(value, str) or "\0" in value:
        raise UserError(_("The “{key}” of “{name}” must hold text.").format(key=key, name=name))
    return value


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@dataclass(frozen=True)
class SavedServers:
    configs: tuple[ServerConfig, ...] = ()
    allowed: frozenset[tuple[str, str]] = frozenset()  # a server's fingerprint, and a tool's name


class ServersFile(StoredJson[SavedServers]):
    """Apart from the settings, because it holds secrets. Like them, it is written with mode 600."""

    def __init__(self) -> None:
        super().__init__(paths.data_dir() / "mcp.json", _("MCP servers"), FORMAT_VERSION, _saved)

    def store(self, saved: SavedServers) -> None:
        self.save(as_json(saved.configs) | {"alwaysAllowed": sorted(saved.allowed)})


def _saved(content: dict[str, Any]) -> SavedServers:
    return SavedServers(
        tuple(server_config(name, entry) for name, entry in content["mcpServers"].items()),
        frozenset((str(server), str(tool)) for server, tool in content.get("alwaysAllowed", ())),
    )
