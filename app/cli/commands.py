"""The subcommands, the window by default, and one plain line for any failure."""

import logging
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from app import __version__, interrupts, paths
from app.cli.status import advised
from app.errors import CancelledError, UserError
from app.invocation import command_line
from app.models.problems import remedy_for

# Each subcommand is `command` in its module. Only the one that runs is imported.
_SUBCOMMANDS = {
    "ask": "ask",
    "read": "read",
    "bench": "bench",
    "doctor": "doctor",
    "pull": "pull",
    "models": "models",
    "import": "import_chats",
    "export": "export",
    "serve": "serve",
}
_INTERRUPTED = 130


def _window(
    context: typer.Context,
    model: Annotated[
        str | None, typer.Option(help="A catalogue name, a Hugging Face id or a folder.")
    ] = None,
    drafter: Annotated[str | None, typer.Option(help="auto, lookup, an id or a folder.")] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Chat with a local language model. With no command, opens the window."""
    if version:
        print(f"kflash-chat {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from app.ui.shell.application import run

        raise typer.Exit(run(model, drafter))
    if model or drafter:
        raise typer.BadParameter(f"--model and --drafter go after `{context.invoked_subcommand}`.")
    interrupts.unwind_on_signal()


def _commands(arguments: list[str]) -> typer.Typer:
    commands = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    commands.callback(invoke_without_command=True)(_window)
    named = [name for name in arguments[:1] if name in _SUBCOMMANDS]
    for name in named or (_SUBCOMMANDS if arguments else ()):
        commands.command(name)(import_module(f"app.cli.{_SUBCOMMANDS[name]}").command)
    return commands


def run(arguments: list[str]) -> int:
    try:
        status = _commands(arguments)(arguments, prog_name=command_line(), standalone_mode=False)
    except UserError as error:
        return _fail(advised(str(error), remedy_for(error)))
    except (KeyboardInterrupt, CancelledError, typer.Abort):
        return _INTERRUPTED
    except BrokenPipeError:  # the reader has left, as `| head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} See --help.", error.exit_code)
    except Exception as error:
        logging.getLogger(__name__).exception("The command failed")
        return _fail(f"Something went wrong ({error}). The details are in {paths.log_file()}.")
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int = 1) -> int:
    if not interrupts.was_signalled():  # a library may turn KeyboardInterrupt into another error
        print("kflash-chat:", *message.split(), file=sys.stderr)
    return status
