"""`kflash-chat import`: bring in chats from an export, ours or another app's."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="JSON files, zips or folders.", readable=False),
    ],
) -> None:
    """Import chats from KFlash Chat, ChatGPT, Claude, LM Studio or Open WebUI.

    Only what is new is added.
    """
    from rich.console import Console
    from rich.progress import Progress

    from app.chats.exchange.importing import import_files
    from app.chats.store import ChatStore

    console = Console(stderr=True)
    with (
        ChatStore(lambda notice: typer.echo(notice, err=True)) as store,
        Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task("Importing", total=1)
        result = import_files(store, files, lambda _, done: bar.update(task, completed=done))
    for line in result.skipped + result.failed:
        typer.echo(line, err=True)
    read_any = result.added or result.updated or result.unchanged
    if read_any or not result.failed:
        typer.echo(result.summary())
    if result.failed or (result.skipped and not read_any):
        raise typer.Exit(1)
