"""The user's preferences, kept across launches."""

import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import MISSING, asdict, dataclass, field, fields, replace
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter

from app import paths
from app.engine.options import Bits, KernelChoice, Sampling, Speculation, check_range
from app.errors import UserError
from app.i18n import Language, _
from app.stored import BAD_CONTENT, json_checksum, save_json, write_atomically

FORMAT_VERSION = 1
DEFAULT_PORT = 8990

ThemeMode = Literal["system", "light", "dark"]

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?")
_USUAL_PORTS = {"http": ":80", "https": ":443"}


def parse_origin(text: str) -> str:
    """A web page's origin, as a browser sends it. Raises UserError."""
    if not (found := _ORIGIN.fullmatch(text.strip().lower())):
        problem = _(
            "“{text}” is not the address of one site. "
            "Write it with no path, as in http://localhost:3000."
        )
        raise UserError(problem.format(text=text[:80]))
    scheme, host, port = found.groups("")
    return f"{scheme}://{host}{'' if port == _USUAL_PORTS.get(scheme) else port}"


@dataclass(frozen=True)
class ModelOptions:
    """What is remembered for each model."""

    drafter: str = "auto"
    bits: Bits = "auto"
    ignore_self_check: bool = False


@dataclass(frozen=True)
class Network:
    """How Hugging Face is reached. An empty value leaves the choice to the environment."""

    mirror: str = ""
    proxy: str = ""


@dataclass(frozen=True)
class Settings:
    model: str | None = None  # the last one used: a catalogue name, an id or a folder
    drafter: str = "auto"  # these two are for the models that `model_options` lacks
    bits: Bits = "auto"
    model_options: dict[str, ModelOptions] = field(default_factory=dict)  # by id or folder
    kernels: KernelChoice = "auto"
    speculation: Speculation = field(default_factory=Speculation)
    sampling: Sampling | None = None  # None: what the model recommends
    system_prompt: str = ""
    max_tokens: int = 0  # the longest reply; 0 is no limit
    theme: ThemeMode = "system"
    language: Literal["system", Language] = "system"  # of the window only
    text_zoom: int = 100  # percent
    remember_text: bool = True  # keep what recycling learns across launches
    tint_drafted: bool = False
    reduce_motion: bool = False
    model_folders: tuple[str, ...] = ()
    network: Network = Network()
    api_enabled: bool = False
    api_port: int = DEFAULT_PORT
    api_key: str = ""
    api_origins: tuple[str, ...] = ()  # the web pages that may call the API
    model_titles: bool = True  # the model names chats while it is idle
    open_chat: int | None = None
    window_geometry: str = ""  # Qt's own records, in base 64
    window_layout: str = ""

    def __post_init__(self) -> None:
        check_range(_("The text zoom"), self.text_zoom, 50, 300)
        check_range(_("The reply length"), self.max_tokens, 0, 10_000_000)
        check_range(_("The port"), self.api_port, 1, 65535)

    def options_for(self, model: str) -> ModelOptions:
        return self.model_options.get(model, ModelOptions(self.drafter, self.bits))


_NAMES = [each.name for each in fields(Settings)]
_JSON_KEY = re.compile(r'"(\w+)"\s*:\s*')
_END_OF_VALUE = re.compile(r"\s*[,}]")


class SettingsFile:
    """Each setting has its own checksum, and is read apart from the others.

    A doubtful one is saved again just as it was found, so every launch names it until the user
    changes it or accepts it.
    """

    def __init__(self) -> None:
        self.path = paths.data_dir() / "settings.json"
        self.can_be_saved = True
        self._loaded = Settings()
        self._found: dict[str, Any] = {}
        self._checksums: dict[str, Any] = {}
        self._doubts: dict[str, Literal["unreadable", "changed", "unknown"]] = {}
        self._is_broken = False  # not one whole JSON object with a version

    @property
    def has_doubts(self) -> bool:
        return bool(self._doubts or self._is_broken)

    @property
    def lost_the_key(self) -> bool:
        return self._doubts.get("api_key") == "unreadable"

    def load(self, notify: Callable[[str], None]) -> Settings | None:
        """None if there is no file. A key that cannot be read is replaced by a random one."""
        try:
            said = self._read()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            self.can_be_saved, self._doubts = False, {"api_key": "unreadable"}
            text = _("The settings file cannot be read ({cause}), so defaults are in use.")
            said = [text.format(cause=error.strerror)]
        if self.lost_the_key:
            self._loaded = replace(self._loaded, api_key=secrets.token_urlsafe(24))
        if said := said + self._doubts_in_words():
            notify(" ".join([*said, _("The file is {path}.").format(path=self.path)]))
        return self._loaded

    def store(self, settings: Settings) -> None:
        if not self.can_be_saved:
            return
        values, loaded = asdict(settings), asdict(self._loaded)
        checksums: dict[str, Any] = {name: json_checksum(value) for name, value in values.items()}
        doubts = {n: why for n, why in self._doubts.items() if values.get(n) == loaded.get(n)}
        for name, why in doubts.items():
            if why == "unreadable":  # listed with no value, and so that any value will do
                del values[name]
                checksums[name] = None
            elif why == "changed":
                checksums[name] = self._checksums[name]
            else:
                values[name] = self._found[name]
        if self._is_broken or not self._found.keys().isdisjoint(self._named("unreadable")):
            with suppress(OSError):
                write_atomically(self.path.with_suffix(".json.damaged"), self.path.read_bytes())
        # The checksums come first, so that a file that is cut off still says what it held.
        listed = [[name, checksum] for name, checksum in checksums.items()]
        save_json(self.path, {"version": FORMAT_VERSION, "checksums": listed, **values})
        self._doubts, self._is_broken = doubts, False
        self._found = {name: self._found[name] for name in self._named("unknown")}

    def accept(self, settings: Settings) -> None:
        """Stores these settings as the right ones."""
        self._is_broken |= bool(self._doubts)  # so that the file as it was is kept
        self._doubts = {}
        self.store(settings)

    def _read(self) -> list[str]:
        data = self.path.read_bytes()
        try:
            self._found = found = dict(json.loads(data).items())
        except BAD_CONTENT:
            self._found = found = _salvaged(data.decode(errors="replace"))
            self._is_broken = True
        version = found.pop("version", None)
        try:
            self._checksums = checksums = dict(found.pop("checksums", ()))
        except BAD_CONTENT:
            self._is_broken, checksums = True, {}
        is_newer = isinstance(version, int | float) and version > FORMAT_VERSION
        self._is_broken |= not (is_newer or version == FORMAT_VERSION)
        values = {}
        for name in _NAMES:
            if name in found and (value := self._valid(name)) is not MISSING:
                values[name] = value
            elif name in found or name in self._checksums or (self._is_broken and not checksums):
                self._doubts[name] = "unreadable"
        self._loaded = Settings(**values)
        if not is_newer:
            self._doubts |= {name: "unknown" for name in found if name not in _NAMES}
        # The key may be under a damaged name, or wherever a newer version keeps it.
        is_elsewhere = "api_key" not in found and bool(self._doubts or self._is_broken)
        if not self._loaded.api_key and (is_elsewhere or is_newer or "api_key" in self._doubts):
            self._doubts["api_key"] = "unreadable"
        if is_newer:
            self.can_be_saved = False
            newer = _(
                "The settings file is from a newer version of KFlash Chat. "
                "What this version understands is in use, and changes are not saved."
            )
            return [newer]
        return [_("The settings file was damaged.")] if self._is_broken else []

    def _valid(self, name: str) -> Any:
        raw = self._found[name]
        try:
            value = getattr(_adapter().validate_python({name: raw}), name)
            matches = self._checksums.get(name) in (None, json_checksum(raw))
        except BAD_CONTENT:
            return MISSING
        if self._is_broken and (not matches or "\ufffd" in str(raw)):
            return MISSING
        if not matches:  # an edit by hand looks the same, so the value is used
            self._doubts[name] = "changed"
        return value

    def _named(self, why: str) -> list[str]:
        return [name for name, doubt in self._doubts.items() if doubt == why]

    def _doubts_in_words(self) -> list[str]:
        wordings = {
            "unreadable": _("Could not be read, so the default is in use: {names}."),
            "changed": _("Changed outside the app, by hand or by damage, so check: {names}."),
            "unknown": _("Not a setting, so it is ignored: {names}."),
        }
        said = []
        for why, wording in wordings.items():
            names = [n for n in self._named(why) if (n, why) != ("api_key", "unreadable")]
            said += [wording.format(names=", ".join(map(ascii, names)))] if names else []
        if self.lost_the_key:
            said.append(
                _("The API key could not be read, so the local API will ask for a new one.")
            )
        is_first = self.can_be_saved and not self._is_broken
        return [_("Some settings need your attention."), *said] if said and is_first else said


@cache
def _adapter() -> TypeAdapter[Settings]:
    return TypeAdapter(Settings)


def _salvaged(text: str) -> dict[str, Any]:
    """The settings that are still whole in a file that is no longer JSON."""
    found: dict[str, Any] = {}
    at, decoder = 0, json.JSONDecoder()
    while key := _JSON_KEY.search(text, at):
        at = key.end()
        with suppress(*BAD_CONTENT):
            value, end = decoder.raw_decode(text, at)
            if _END_OF_VALUE.match(text, end) and key[1] in (*_NAMES, "version", "checksums"):
                found[key[1]], at = value, end
    return found
