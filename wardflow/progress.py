"""Progress lines. Library code emits them, and whoever runs it decides where they go."""

import logging
import os
import sys
from contextlib import suppress
from typing import TextIO

LOGGER = logging.getLogger("wardflow.progress")


def progress(text: str) -> None:
    """Say how far long work has come. The line may reach the console: counts and metrics only."""
    LOGGER.info(text)


def show_progress() -> None:
    """Send the lines to standard error."""
    LOGGER.handlers = [Console(sys.stderr)]
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False


class Console(logging.Handler):
    """Plain lines. On a terminal, each line from inside a stage replaces the one before, unless it warns."""

    def __init__(self, stream: TextIO, stage: str = "") -> None:
        super().__init__()
        self._stream, self._prefix = stream, f"  {stage}: " if stage else ""

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        line, end = self._prefix + text, "\n"
        if self._stream.isatty():
            if self._prefix and record.levelno == logging.INFO and not text.startswith("Warning"):
                line, end = line[: (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1], ""
            line = f"\r\x1b[K{line}"
        with suppress(OSError):  # A closed pipe or a full disk must not end the work.
            print(line, end=end, file=self._stream, flush=True)
