"""The run directory: creating it, locking it, and its JSON files."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vclight.config.base import Settings
from vclight.config.loading import write_config
from vclight.utils.errors import VclightError
from vclight.utils.files import LOCK_FILE, create_empty_directory, read_json, write_atomically, write_json

RUN_VERSION = 1
RUN_INFO_FILE = "run.json"
_VERSIONED_PACKAGES = ("vclight", "torch", "torchrl", "tensordict", "lightning", "gymnasium", "numba", "numpy")


class RunFinishedError(VclightError):
    """The run to resume was finished by another process before this one took its lock."""


def create_output_directory(out: str | Path | None, name: str, parent: Path = Path("runs")) -> Path:
    """Return the empty directory `out`, or if it is None, a unique new `parent/name-DATE-TIME-SUFFIX`."""
    if out is not None:
        return create_empty_directory(Path(out).expanduser())
    parent.mkdir(parents=True, exist_ok=True)
    directory = parent / Path(tempfile.mkdtemp(prefix=time.strftime(f"{name}-%Y%m%d-%H%M%S-"), dir=parent)).name
    directory.chmod(parent.stat().st_mode)
    return directory


@contextmanager
def lock_run_directory(out: str | None, resume: str | None, name: str, settings: Settings) -> Iterator[Path]:
    """Yield a run directory while holding its exclusive lock.

    Args:
        out: The directory of a new run. None creates one in `runs/`.
        resume: The directory of an unfinished run, in place of a new one.
        name: The prefix of a generated directory name.
        settings: Written to `config.yaml` of a new run.
    """
    directory = Path(resume).expanduser() if resume else create_output_directory(out, name)
    try:
        lock = FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise VclightError(f"Another process is writing {directory}. Wait for it, or stop it first.") from None
    with lock:
        if resume and is_run_complete(directory):
            raise RunFinishedError(f"{directory} is already finished.")
        if not resume:
            with (
                write_atomically(create_empty_directory(directory) / "config.yaml") as partial_path,
                partial_path.open("w", encoding="utf-8") as file,
            ):
                write_config(settings, file)
        yield directory


def read_run_info(run_directory: Path) -> dict[str, Any]:
    """Return the contents of `run.json` in `run_directory`, or an empty dict if there is none."""
    path = run_directory / RUN_INFO_FILE
    return read_json(path, RUN_VERSION) if path.exists() else {}


def write_summary(directory: Path, metrics: Mapping[str, Any]) -> None:
    """Write `metrics` and the package versions to `summary.json`, which marks `directory` as a complete run."""
    versions = {package: version(package) for package in _VERSIONED_PACKAGES}
    write_json(directory / "summary.json", {"version": RUN_VERSION, **metrics, "packages": versions})


def is_run_complete(directory: Path) -> bool:
    """Whether the run in `directory` has written its summary."""
    return (directory / "summary.json").is_file()


def read_summary(directory: Path) -> dict[str, Any]:
    """Return the contents of `summary.json` in `directory`."""
    return read_json(directory / "summary.json", RUN_VERSION)
