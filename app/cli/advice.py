"""What to type next, for a problem with a model. The window offers a button in its place."""

from app.invocation import command_line
from app.models.problems import Remedy


def advised(text: str, remedy: Remedy | None) -> str:
    """A command comes last and has no full stop, so that it can be copied."""
    if remedy is None:
        return text
    advice = {
        "download": f"Download it with: {command_line('pull', remedy.repo_id)}",
        "choose": f"List the models with: {command_line('models')}",
        "token": "Give the token in HF_TOKEN, or in the window under Settings › Network.",
        "network": "The mirror and the proxy are those in the window's Settings › Network, "
        "or else HF_ENDPOINT and HTTPS_PROXY.",
        "online": "Unset HF_HUB_OFFLINE.",
    }[remedy.code]
    return f"{text} {advice}"
