"""The command line: a dotted flag for every setting, and errors without tracebacks."""

import argparse
import io
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NoReturn, get_args, get_origin

from vclight.config.base import Settings, flatten_dict
from vclight.config.loading import DEFAULT_PRESET, list_presets, parse_yaml
from vclight.utils.errors import Interrupted, VclightError, format_suggestion


class SettingsParser(argparse.ArgumentParser):
    """An ArgumentParser that has a flag for each setting, and raises VclightError instead of exiting."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Raise argparse's `message` as a VclightError."""
        raise VclightError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def add_settings(self, schema: type[Settings], groups: Sequence[str] | None = None) -> None:
        """Add a flag for each setting of `schema`, or only for those whose top-level key is in `groups`."""
        sections: dict[str, Any] = {"": self}
        for key, field in schema.get_fields().items():
            if groups is not None and key.partition(".")[0] not in groups:
                continue
            section = key.rpartition(".")[0]
            if section not in sections:
                sections[section] = self.add_argument_group(section)
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            sections[section].add_argument(
                f"--{key}",
                dest=f"setting:{key}",
                default=argparse.SUPPRESS,
                metavar="|".join(choices) or "X",
                help=f"{field.description} [{field.default}]".replace("%", "%%"),
                **({"nargs": "?", "const": "true"} if field.annotation is bool else {}),
            )

    def add_alias(self, flag: str, key: str) -> None:
        """Add `flag` as a short form of the flag for the dotted `key`."""
        self.add_argument(
            flag, dest=f"setting:{key}", default=argparse.SUPPRESS, metavar="X", help=f"Short for --{key}."
        )

    def add_config_arguments(self) -> None:
        """Add `--config` and `--print_config`."""
        self.add_argument("--config", help=f"A YAML file, or one of {', '.join(list_presets())}. [{DEFAULT_PRESET}]")
        self.add_argument("--print_config", action="store_true", help="Print the resolved settings and exit.")

    def parse_flags(
        self, schema: type[Settings], argv: Sequence[str] | None
    ) -> tuple[argparse.Namespace, dict[str, Any]]:
        """Parse `argv` (None is `sys.argv`), in which unknown flags may be keys of a dict setting of `schema`.

        Returns:
            The argparse namespace, and the unvalidated value of each setting that was given, by dotted key.
        """
        arguments, unknown_arguments = self.parse_known_args(argv)
        fields = schema.get_fields()
        flags: dict[str, Any] = {}
        for name, text in vars(arguments).items():
            if (key := name.removeprefix("setting:")) != name:
                is_dict = key in fields and get_origin(fields[key].annotation) is dict
                flags[key] = parse_yaml(text) if is_dict else _parse_none(text)
        for argument in unknown_arguments:
            key, equals, text = argument.removeprefix("--").partition("=")
            if not (equals and key.rpartition(".")[0] in fields):
                known_flags = [f"--{name}" for name in (*fields, "config", "print_config")]
                flag = argument.partition("=")[0]
                suggestion = "" if flag in known_flags else format_suggestion(flag, known_flags)
                raise VclightError(f"This command does not take {flag}.{suggestion} See --help.")
            flags[key] = _parse_none(parse_yaml(text))
        return arguments, flatten_dict(flags)


def _parse_none(value: Any) -> Any:
    # A W&B agent passes every value through str().
    return None if value in ("None", "null") else value


@contextmanager
def report_cli_errors() -> Iterator[None]:
    """Print a user error or an interruption as one line, and exit with code 2 or 128 + the signal number."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For file names that the terminal cannot encode.
    try:
        yield
    except VclightError as error:
        _exit_with_error(f"Error: {error}", error, 2)
    except OSError as error:
        _exit_with_error(f"Error: {error}. Check the path, its permissions and the free space.", error, 2)
    except (KeyboardInterrupt, Interrupted) as error:
        _exit_with_error("Interrupted.", error, 128 + next(iter(error.args), signal.SIGINT))


def _exit_with_error(message: str, error: BaseException, exit_code: int) -> NoReturn:
    print(message, *getattr(error, "__notes__", ()), file=sys.stderr)
    raise SystemExit(exit_code) from None
