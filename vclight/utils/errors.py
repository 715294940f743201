"""The exceptions that commands report without a traceback, and helpers for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class VclightError(Exception):
    """An error that the user can correct. The message names the cause and the remedy."""


class Interrupted(BaseException):
    """A signal stopped the run. The only argument is the signal number."""


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return ` Did you mean X?` for the entry of `choices` closest to `word`, or an empty string if none is close."""
    return "".join(f" Did you mean {match}?" for match in get_close_matches(word, list(choices), n=1))


def get_first_line(error: BaseException) -> str:
    """Return the first line of the message of `error` without its final period, or else the name of its type."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")


def import_optional(module: str, extra: str) -> Any:
    """Import the optional dependency `module`, or raise with the command that installs vclight's `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise VclightError(
            f'{module} is not installed. In a clone of vclight, run: pip install ".[{extra}]"'
        ) from error
