"""The settings and the working directory with which `--resume` continues a run."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

from vclight.config.base import Settings
from vclight.config.loading import DEFAULT_PRESET, read_run_config, resolve_settings, write_config
from vclight.runs.artifacts import is_artifact
from vclight.runs.directory import read_run_info
from vclight.utils.components import validate_import_allowed
from vclight.utils.errors import VclightError

_OVERRIDABLE_SETTINGS = ("resume", "allow", "device", "env.workers", "env.timeout", "wandb.mode")


@contextmanager
def apply_config[S: Settings](schema: type[S], arguments: argparse.Namespace, flags: dict[str, Any]) -> Iterator[S]:
    """Yield the settings of a command that takes `--config`, `--print_config` and `--resume`.

    `arguments` and `flags` are the results of `SettingsParser.parse_flags` for `schema`. With `--resume`, the block
    runs in the run's original working directory.
    """
    with ExitStack() as stack:
        if flags.get("resume"):
            explicit_flags = flags | ({"config": arguments.config} if arguments.config else {})
            settings = schema.parse(stack.enter_context(enter_run(explicit_flags)))
        else:
            settings = resolve_settings(schema, arguments.config or DEFAULT_PRESET, flags)
        if arguments.print_config:
            write_config(settings, sys.stdout)
            raise SystemExit(0)
        yield settings


@contextmanager
def enter_run(flags: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Change to the working directory of the run `flags["resume"]`, and yield its settings by dotted key."""
    run_directory = Path(flags["resume"]).expanduser()
    stored = read_run_config(run_directory)
    # --demos is the new location of moved clips. The run compares their content with its checkpoint.
    overridable_keys = (*_OVERRIDABLE_SETTINGS, "demos") if stored.get("demos") else _OVERRIDABLE_SETTINGS
    if fixed_keys := [key for key in flags if key not in overridable_keys]:
        raise VclightError(f"--resume uses the run's stored settings. Remove --{fixed_keys[0]}.")
    for key in ("env.id", "model.encoder", "reward.rule", "policy.network"):
        validate_import_allowed(stored.get(key), flags.get("allow"), run_directory)

    values = stored | {"allow": None} | dict(flags)
    directory = _find_working_directory(run_directory, None if "demos" in flags else stored.get("demos"))
    if directory != Path.cwd():
        path_keys = (key for key in ("resume", "demos") if flags.get(key) and not is_artifact(flags[key]))
        values |= {key: str(Path(flags[key]).expanduser().absolute()) for key in path_keys}
        if flags.get("allow"):  # `python -m` found the allowed modules there.
            sys.path.append(str(directory))
    with chdir(directory):
        yield values


def _find_working_directory(run_directory: Path, demos: str | None) -> Path:
    """Return the run's original working directory or, if it moved or 0.1.0 did not record it, one with `demos`."""
    recorded_directory = Path(read_run_info(run_directory).get("working_directory", Path.cwd()))
    candidates = (recorded_directory, Path.cwd(), *run_directory.resolve().parents)
    relative_path = Path(demos if demos and not is_artifact(demos) else "").expanduser()
    return next((path for path in candidates if path.is_dir() and (path / relative_path).exists()), Path.cwd())
