"""What the worker can be asked to do. Every job ends in exactly one `FinalEvent`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from app.engine.events import Stage
from app.engine.options import Effort, ModelSpec, Sampling, Speculation, check_range
from app.errors import UserError
from app.i18n import _
from app.messages import Message, Tool

if TYPE_CHECKING:
    from app.engine.scheduler import Scheduler

# Takes a stage and how far it is (None if unknown). Raises CancelledError once the job is stopped.
Report = Callable[[Stage, float | None], None]


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    thinking: bool | None = None  # None: the template's own default
    effort: Effort | None = None  # the template's nearest level is used
    continue_last: bool = False  # the last message is an assistant's unfinished reply
    drop_oldest: bool = False  # make room in the context instead of refusing
    tools: tuple[Tool, ...] = ()  # if the last message ends in a result, its turn goes on
    raw: str | None = None  # text to go on from, in place of messages and with no template


@dataclass(frozen=True)
class Load:
    """Ends in `Loaded`. Stops the replies in progress, unless the same spec is loaded already."""

    spec: ModelSpec


@dataclass(frozen=True)
class Unload:
    """Ends in `Unloaded`, with the memory given back."""


@dataclass(frozen=True)
class Generate:
    """`Started`, any `Progress` and `Prefill`, a `Round` each round, then `Finished`."""

    prompt: Prompt
    sampling: Sampling = field(default_factory=Sampling)
    speculation: Speculation | None = None  # None: follow `Worker.set_speculation`, mid-reply too
    max_tokens: int | None = None  # None: until the context is full
    stop: tuple[str, ...] = ()
    ignore_eos: bool = False
    stop_repeating: bool = False  # end a reply that goes round in circles
    remember: bool = False  # what recycling learns from it may be saved for later launches
    schema: str | None = None  # a JSON schema that the answer must follow
    required_tools: tuple[str, ...] = ()  # the reply must call one of the tools with these names
    parallel_calls: bool = True  # False: the reply ends after its first call

    def __post_init__(self) -> None:
        if self.max_tokens is not None:
            check_range(_("The token limit"), self.max_tokens, 1, 10_000_000)
        if unknown := set(self.required_tools) - {tool.name for tool in self.prompt.tools}:
            text = _("The tool {name:.100} is required, but is not among the tools.")
            raise UserError(text.format(name=min(unknown)))

    @property
    def enforces_calls(self) -> bool:
        """Whether a grammar has to spell its tool calls."""
        is_bound = bool(self.required_tools) or self.schema is not None
        return any(is_bound or tool.strict for tool in self.prompt.tools)


@dataclass(frozen=True)
class Count:
    """Ends in `Counted`: how much of the context a prompt would take. Runs between rounds."""

    prompt: Prompt


@dataclass(frozen=True)
class ResetBudget:
    """Ends in `Done`, after a fresh `Calibrated`: forgets what was learned for this model."""


@dataclass(frozen=True)
class Task:
    """Ends in `Done`. Runs on the worker with the engine to itself, once no reply is running."""

    run: Callable[["Scheduler", Report], object]  # returns plain values, never MLX arrays
    yields: bool = False  # any later job, except a `Count`, stops it


Job = Load | Unload | Generate | Count | ResetBudget | Task
