"""The hash that identifies a run. Two runs are interchangeable only if their hashes are equal."""

import hashlib
import json
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vclight.runs.artifacts import resolve_artifact
from vclight.settings import RunSettings
from vclight.utils.files import compute_sha256

METHOD_VERSION = 2
"""Raise this with every change of the code that changes the results of a run with equal settings and inputs."""

_OPERATIONAL_SETTINGS = ("wandb", "device", "allow", "unlike_footage", "env.workers", "env.timeout")
_COMPONENT_SETTINGS = ("env.id", "env.success", "model.encoder", "reward.rule", "policy.network")


class RunHasher:
    """Reads each input once, so one instance describes the inputs at one time."""

    def __init__(self) -> None:
        self._hash_input = cache(_hash_input)

    def hash_run(self, settings: RunSettings, name: str = "") -> str:
        """Hash `name`, METHOD_VERSION and the resolved settings, with each input's content in place of its path."""
        values = {
            key: self._describe_value(key, value)
            for key, value in settings.to_flat_dict().items()
            if key not in _OPERATIONAL_SETTINGS and key.partition(".")[0] not in _OPERATIONAL_SETTINGS
        }
        return _hash_json([METHOD_VERSION, name, values])[:10]

    def _describe_value(self, key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._describe_value(key, item) for item in value]
        if not isinstance(value, str):
            return value
        if key in ("demos", "smann") or (key == "model.pretrained" and Path(value).is_dir()):
            return self._hash_input(value, "smann.pt" if key == "smann" else "")
        if key in _COMPONENT_SETTINGS and ":" in value:
            source_file = getattr(find_spec(value.partition(":")[0]), "origin", None)
            return [value, source_file and self._hash_input(source_file, "")]
        is_file_argument = key.count(".") > 1 and Path(value).is_file()  # As in env.kwargs.xml_file.
        return self._hash_input(value, "") if is_file_argument else value


def _hash_input(source: str, member: str) -> str:
    """Hash a file, a directory or a W&B artifact. With `member`, only that file of a directory counts."""
    with resolve_artifact(source) as path:
        path = path / member if path.is_dir() else path
        return compute_sha256(path) if path.is_file() else _hash_json(sorted(_hash_files(path)))


def _hash_files(directory: Path) -> Iterator[tuple[str, str]]:
    for parent, subdirectories, names in directory.walk(follow_symlinks=True):
        subdirectories[:] = filter(_is_input, subdirectories)
        paths = (parent / name for name in filter(_is_input, names))
        yield from ((path.relative_to(directory).as_posix(), compute_sha256(path)) for path in paths if path.is_file())


def _is_input(name: str) -> bool:
    """File managers and editors create the other files when a directory is only viewed."""
    return not name.startswith((".", "~$")) and name.lower() not in ("thumbs.db", "desktop.ini")


def _hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
