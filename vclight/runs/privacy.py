"""Keeps the user's paths and file names out of the data that W&B receives."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vclight.runs.artifacts import is_artifact

REDACTED = "<local path>"
WANDB_PRIVACY_SETTINGS: dict[str, Any] = {
    "console": "off",  # Console output contains clip names.
    "program": "vclight",  # Otherwise the path of the user's script.
    "x_disable_meta": True,  # The command line, the working directory and the interpreter's path.
    "x_disable_machine_info": True,
    "disable_git": True,  # The remote's address, and uncommitted changes such as those of labels.csv.
    "save_code": False,
    "disable_code": True,
    "label_disable": True,  # Read from the header of the user's script.
    "x_save_requirements": False,
}
_PATH_SETTINGS = ("demos", "smann", "out", "resume")
_PATH_PATTERN = re.compile(r".*([/\\].*|\.[A-Za-z]\w{0,10})", re.DOTALL)


def redact_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each local path in dotted `settings` with REDACTED."""
    return {key: _redact_value(key, value) for key, value in settings.items()}


def _redact_value(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_redact_value(key, item) for item in value]
    if isinstance(value, dict):
        return {name: _redact_value(key, item) for name, item in value.items()}
    return REDACTED if isinstance(value, str) and _is_local_path(key, value) else value


def _is_local_path(key: str, value: str) -> bool:
    if key in _PATH_SETTINGS:
        return not is_artifact(value)
    if key.count(".") > 1:  # An argument of the user's own code, as in env.kwargs.xml_file, has no declared type.
        return bool(_PATH_PATTERN.fullmatch(value)) or (value != "" and Path(value).exists())
    return key == "model.pretrained" and Path(value).exists()
