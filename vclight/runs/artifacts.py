"""Inputs that are W&B artifacts."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vclight.utils.errors import VclightError, get_first_line

_REFERENCE_PATTERN = re.compile(r"([\w .-]+/){0,2}[\w.-]+:[\w.-]+")


def is_artifact(source: str) -> bool:
    """Whether `source` has the form `entity/project/name:v3`. An existing path is never an artifact."""
    return bool(_REFERENCE_PATTERN.fullmatch(source)) and not Path(source).exists()


@contextmanager
def resolve_artifact(source: str) -> Iterator[Path]:
    """Yield `source` as a path. An artifact is downloaded to a private directory, which is deleted on exit."""
    if not is_artifact(source):
        yield Path(source).expanduser()
        return
    import wandb

    with tempfile.TemporaryDirectory() as directory:
        try:
            if not wandb.login(prompt=False, verify=False):
                raise VclightError(f"{source} is not a local path. To download it from W&B, first run `wandb login`.")
            wandb.Api().artifact(source).download(directory)
        except (wandb.Error, ValueError) as error:
            raise VclightError(
                f"{source} is not a local path, and its download from W&B failed: {get_first_line(error)}. "
                "Use entity/project/name:version."
            ) from error
        yield Path(directory)
