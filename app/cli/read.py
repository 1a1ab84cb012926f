"""`kflash-chat read`: the text that attaching a file would put in a prompt."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli.status import Status
from app.errors import UserError
from app.messages import File


def command(
    file: Annotated[
        Path,
        typer.Argument(help="Text, code, PDF, Office, OpenDocument, EPUB or a notebook."),
    ],
) -> None:
    """Print the text that attaching a file would put in a prompt.

    What could not be read is said on stderr.
    """
    from app.chats.attachments import read_attachment

    attachment = read_attachment(file)
    if not isinstance(attachment, File):
        raise UserError(
            f"{attachment.name} is a picture, which a model gets as it is and not as text. "
            "To ask about it, use ask --attach."
        )
    # As UTF-8 in any locale, since the point is to see every character.
    sys.stdout.buffer.write(attachment.text.removesuffix("\n").encode() + b"\n")
    sys.stdout.buffer.flush()
    status = Status()
    for notice in attachment.notices:
        status.notice(notice)
