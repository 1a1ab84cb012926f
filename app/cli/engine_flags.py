"""The flags that `ask`, `bench` and `serve` share, named as in mlx-lm where it has them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import typer

from app.engine.jobs import Generate, Prompt
from app.engine.options import (
    MAX_ROWS,
    AcceptRule,
    Bits,
    KernelChoice,
    Sampling,
    Shape,
    Speculation,
)
from app.errors import UserError

_model = functools.partial(typer.Option, rich_help_panel="Model")
_kflash = functools.partial(typer.Option, rich_help_panel="KFlash")
_reply = functools.partial(typer.Option, rich_help_panel="Reply")


@dataclass(frozen=True)
class EngineFlags:
    model: Annotated[
        str | None,
        _model(help="A catalogue name, a Hugging Face id or a folder. Default: the last used."),
    ] = None
    drafter: Annotated[str, _model(help="auto, lookup (no download), an id or a folder.")] = "auto"
    bits: Annotated[Bits, _model(help="How an unquantized checkpoint is quantized.")] = "auto"
    kernels: Annotated[KernelChoice, _model(help="stock: only MLX's own operations.")] = "auto"
    kflash: Annotated[Literal["on", "off"], _kflash(help="Speculate, or decode plainly.")] = "on"
    rows: Annotated[str, _kflash(help=f"auto, or a fixed row count up to {MAX_ROWS}.")] = "auto"
    shape: Annotated[Shape, _kflash(help="A chain has one child a node.")] = "tree"
    accept: Annotated[
        AcceptRule,
        _kflash(help="ratio: sampled chains; keeps the distribution, not a seed's text."),
    ] = "match"
    ignore_self_check: Annotated[
        bool, _kflash("--ignore-self-check", help="Speculate even if the model fails its check.")
    ] = False
    temp: Annotated[float | None, _reply(help="The temperature; 0 is greedy.")] = None
    top_p: Annotated[float | None, _reply(help="Keep the likeliest tokens up to this mass.")] = None
    top_k: Annotated[int | None, _reply(help="Keep this many tokens; 0 keeps all.")] = None
    min_p: Annotated[float | None, _reply(help="Drop tokens below this share of the best.")] = None
    repetition_penalty: Annotated[float | None, _reply(help="Over the last 20 tokens.")] = None
    presence_penalty: Annotated[
        float | None, _reply(help="Taken from the logit of each token that the reply has used.")
    ] = None
    frequency_penalty: Annotated[float | None, _reply(help="The same, for each use.")] = None
    seed: Annotated[int | None, _reply(help="The same reply each time, on or off.")] = None
    system_prompt: Annotated[str, _reply(help="Instructions that come before the prompt.")] = ""
    max_tokens: Annotated[int | None, _reply(help="The longest reply, in tokens.")] = None
    ignore_eos: Annotated[bool, _reply("--ignore-eos", help="Write past the end token.")] = False

    def sampling(self, defaults: Sampling | None = None) -> Sampling:
        """The flags that were given, over `defaults` (greedy, as in mlx-lm)."""
        return replace(defaults or Sampling(), **self.given_sampling())

    def given_sampling(self) -> dict[str, Any]:
        given = {
            "temperature": self.temp,
            "top_p": self.top_p,
            "top_k": self.top_k,
            "min_p": self.min_p,
            "repetition_penalty": self.repetition_penalty,
            "presence_penalty": self.presence_penalty,
            "frequency_penalty": self.frequency_penalty,
            "seed": self.seed,
        }
        return {name: value for name, value in given.items() if value is not None}

    def speculation(self) -> Speculation:
        if self.rows != "auto" and not self.rows.removeprefix("-").isdecimal():
            raise UserError(f"--rows takes auto or a number up to {MAX_ROWS}, not {self.rows!r}.")
        rows = None if self.rows == "auto" else int(self.rows)
        return Speculation(self.kflash == "on", rows, self.shape, self.accept)

    def generate(self, prompt: Prompt) -> Generate:
        return Generate(
            prompt, self.sampling(), self.speculation(), self.max_tokens, ignore_eos=self.ignore_eos
        )


def with_engine_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer every flag in place of the command's `flags` parameter, and checks them."""
    shared = inspect.signature(EngineFlags).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "flags"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        flags = EngineFlags(**{name: values.pop(name) for name in shared})
        try:
            flags.generate(Prompt(()))
        except UserError as error:
            raise typer.BadParameter(str(error)) from error
        command(flags=flags, **values)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
