"""The errors that users see.

A message names the cause and the fix. It reaches the console and Prefect, so it never holds an identifier,
a source file's name or a patient's value.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class WardflowError(Exception):
    """Something went wrong that is not the caller's or the data's fault."""

    exit_code = 1


class ConfigError(WardflowError):
    """The call or params.yaml is wrong."""

    exit_code = 2


class DataRefused(WardflowError):
    """The data break their contract."""

    exit_code = 3


class SourceUnavailable(DataRefused):
    """The source cannot be read just now: it is being written, or its drive or database is away."""


class VerificationFailed(WardflowError):
    """A gate was not met, or stored files are not what was recorded."""

    exit_code = 4


class Busy(WardflowError):
    """Another run holds the workspace."""

    exit_code = 5


def safe_message(error: BaseException, log: object = None) -> str:
    """What may be said of any error. A library's own text can quote a patient's value or a file's name."""
    if isinstance(error, WardflowError):
        return str(error)
    cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
    return f"Crashed: {cause}." + (f" The private log {log} has the details." if log else "")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists them all."""
    options = sorted(choices)
    nearest = get_close_matches(word.lower(), options, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(options)}."
