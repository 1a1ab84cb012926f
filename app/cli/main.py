"""The entry point. It imports next to nothing until Ctrl-C can be answered."""

import io
import sys

from app import interrupts


def run(arguments: list[str]) -> int:
    from app.cli import commands

    return commands.run(arguments)


def main() -> None:
    interrupts.listen()
    from app.logs import start_logging

    start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):  # an ASCII locale must not cost the reply
        sys.stdout.reconfigure(errors="replace")
    try:
        sys.exit(run(sys.argv[1:]))
    finally:
        interrupts.finish()
