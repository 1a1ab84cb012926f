"""The user's preferences, kept across launches."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from pydantic import TypeAdapter

from app import paths
from app.engine.options import Bits, KernelChoice, Sampling, Speculation, check_range
from app.stored import StoredJson

FORMAT_VERSION = 1
DEFAULT_PORT = 8990

ThemeMode = Literal["system", "light", "dark"]


@dataclass(frozen=True)
class ModelOptions:
    """What is remembered for each model."""

    drafter: str = "auto"
    bits: Bits = "auto"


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
    text_zoom: int = 100  # percent
    remember_text: bool = True  # keep what recycling learns across launches
    tint_drafted: bool = False
    reduce_motion: bool = False
    model_folders: tuple[str, ...] = ()
    network: Network = Network()
    api_enabled: bool = False
    api_port: int = DEFAULT_PORT
    api_key: str = ""
    model_titles: bool = True  # the model names chats while it is idle
    open_chat: int | None = None
    window_geometry: str = ""  # Qt's own records, in base 64
    window_layout: str = ""

    def __post_init__(self) -> None:
        check_range("The text zoom", self.text_zoom, 50, 300)
        check_range("The reply length", self.max_tokens, 0, 10_000_000)
        check_range("The port", self.api_port, 1, 65535)

    def options_for(self, model: str) -> ModelOptions:
        return self.model_options.get(model, ModelOptions(self.drafter, self.bits))


class SettingsFile(StoredJson[Settings]):
    def __init__(self) -> None:
        path = paths.data_dir() / "settings.json"
        super().__init__(path, "settings", FORMAT_VERSION, TypeAdapter(Settings).validate_python)

    def store(self, settings: Settings) -> None:
        self.save(asdict(settings))
