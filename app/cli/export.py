"""`kflash-chat export`: write out every chat."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.errors import UserError


def command(
    format: Annotated[
        Literal["json", "md"],
        typer.Option(help="json imports again without loss; md is for reading."),
    ] = "json",
    out: Annotated[
        Path | None, typer.Option(help="The file to write, instead of stdout.", readable=False)
    ] = None,
) -> None:
    """Export all chats."""
    from app.chats.exchange.exporting import export_chats, export_to_file
    from app.chats.store import ChatStore

    with ChatStore(lambda notice: typer.echo(notice, err=True)) as store:
        if out is not None and str(out) != "-":
            count = export_to_file(store, format, out)
            typer.echo(f"Exported {count:,} chat{'s' * (count != 1)} to {out}.", err=True)
            return
        try:
            export_chats(store, format, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise  # the reader has seen enough, which typer takes quietly
        except OSError as error:
            raise UserError(f"Could not write the export: {error.strerror}.") from error
