"""What can be wrong with a model or a download, and what would help.

A message here fits both the window and a terminal. Its `Remedy` is a code, which the window turns
into a button and the command line into a command.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from app.errors import UserError
from app.i18n import _

DefectCode = Literal[
    "incomplete", "not_a_model", "gguf", "not_safetensors", "unreadable", "no_config",
    "bad_config", "no_tokenizer", "needs_code", "unsupported_type",
]  # fmt: skip


@dataclass(frozen=True)
class Defect:
    """Why a folder or a repository cannot be loaded."""

    code: DefectCode
    detail: str = ""

    def __str__(self) -> str:
        return {
            "incomplete": _("Its download is incomplete."),
            "not_a_model": _(
                "It lacks a whole model: config.json, a tokenizer and all the safetensors files."
            ),
            "gguf": _("It is in GGUF format, and KFlash Chat needs MLX or safetensors weights."),
            "not_safetensors": _("It has no model*.safetensors weights."),
            "unreadable": _("Its folder cannot be read ({detail})."),
            "no_config": _("It has no config.json."),
            "bad_config": _("Its config.json is damaged or names no model type."),
            "no_tokenizer": _("It has no tokenizer."),
            "needs_code": _("It needs its own Python code, which KFlash Chat never runs."),
            "unsupported_type": _("mlx-lm cannot run models of type {detail!r}."),
        }[self.code].format(detail=self.detail)


INCOMPLETE = Defect("incomplete")


class Remedy(NamedTuple):
    # download  fetch `repo_id`, or the rest of it
    # choose    pick another model
    # token     give a Hugging Face token; with a `repo_id`, also accept the terms on its page
    # network   check the mirror and the proxy
    # online    start the app outside huggingface_hub's offline mode
    code: Literal["download", "choose", "token", "network", "online"]
    repo_id: str = ""


class Notice(NamedTuple):
    """Something that did not stop the model from being used."""

    text: str
    remedy: Remedy | None = None


class ModelError(UserError):
    def __init__(self, message: str, remedy: Remedy | None = None) -> None:
        super().__init__(message)
        self.remedy = remedy


def remedy_for(error: UserError) -> Remedy | None:
    return error.remedy if isinstance(error, ModelError) else None


def unusable(name: object, defect: Defect) -> ModelError:
    text = _("{name} cannot be used. {defect} Choose another model.")
    return ModelError(text.format(name=name, defect=defect), Remedy("choose"))
