"""How this program was started, so that a command in a message works as it is written."""

import os
import shlex
import shutil
import sys
from pathlib import Path


def command_line(*arguments: str) -> str:
    """For a shell in the current folder, such as `./run pull smollm2-135m`."""
    return shlex.join([*_program(), *arguments])


def _program() -> list[str]:
    if script := os.environ.get("KFLASH_CHAT_COMMAND"):  # set by ./run
        return [_by_name_if_on_path(script)]
    if getattr(sys, "frozen", False):  # the bundled app
        return [_by_name_if_on_path(sys.executable)]
    if Path(sys.argv[0]).name == "__main__.py":
        return [_by_name_if_on_path(sys.executable), "-m", "app"]
    return [_by_name_if_on_path(sys.argv[0])]


def _by_name_if_on_path(program: str) -> str:
    name = Path(program).name
    found = shutil.which(name)
    return name if found and Path(found).absolute() == Path(program).absolute() else program
