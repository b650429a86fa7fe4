"""Progress lines. Library code emits them, and whoever runs it decides where they go."""

import logging
import os
import sys
import time
from contextlib import suppress
from typing import TextIO

LOGGER = logging.getLogger("wardflow.core.progress")
_TALLY_EVERY_S = 5


def progress(text: str) -> None:
    """Say how far long work has come. The line may reach the console: counts and metrics only.

    One that starts with "Warning" is logged as such, so that it also shows where nobody asked for progress.
    """
    LOGGER.log(logging.WARNING if text.startswith("Warning") else logging.INFO, text)


def tally(verb: str, done: int, total: int, things: str) -> None:
    """A running count. Off a terminal, the last is shown, and before it one every few seconds."""
    LOGGER.info(f"{verb} {done:,} of {total:,} {things}", extra={"midway": done < total})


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
        self._next_tally = time.monotonic() + _TALLY_EVERY_S

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        line, end = self._prefix + text, "\n"
        if self._stream.isatty():
            passes = self._prefix and record.levelno == logging.INFO
            if passes or getattr(record, "midway", False):
                line, end = line[: (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1], ""
            line = f"\r\x1b[K{line}"
        elif getattr(record, "midway", False):
            if time.monotonic() < self._next_tally:
                return
            self._next_tally = time.monotonic() + _TALLY_EVERY_S
        with suppress(OSError):  # A closed pipe or a full disk must not end the work.
            print(line, end=end, file=self._stream, flush=True)
