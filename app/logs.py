"""Tracebacks and other libraries' chatter go to the log file, never to the terminal."""

import logging
import os
from logging.handlers import RotatingFileHandler

from app import paths


def start_logging() -> None:
    # Read by these libraries when they are imported.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    handler: logging.Handler
    try:
        paths.log_file().parent.mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(paths.log_file(), "a", 2**20, 1, "utf-8", errors="replace")
    except OSError:  # a read-only home is reported by whatever needs to store something
        handler = logging.NullHandler()
    logging.raiseExceptions = False  # a full disk must not print the log's own tracebacks
    logging.basicConfig(
        level=logging.WARNING,
        format="%(asctime)s %(levelname)s %(name)s: %(message)s",
        handlers=[handler],
    )
    logging.getLogger("app").setLevel(logging.INFO)
    logging.captureWarnings(True)
