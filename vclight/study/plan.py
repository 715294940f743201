"""Reading a study file: conditions and seeds."""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from vclight.config.base import flatten_dict
from vclight.config.loading import (
    CONF_DIRECTORY,
    DEFAULT_PRESET,
    CoercedStr,
    find_yaml,
    list_presets,
    read_document,
    resolve_settings,
)
from vclight.settings import RunSettings
from vclight.utils.errors import VclightError, format_suggestion

STUDY_VERSION = 1
MAX_RUNS = 100_000
RESERVED_SETTINGS = ("seed", "out", "resume")
"""The study sets these for each run."""
_PATH_SETTINGS = ("demos", "smann")


class _StudyFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    config: str = DEFAULT_PRESET
    seeds: list[Annotated[StrictInt, Field(ge=0)]] = Field(min_length=1)
    settings: dict[str, Any] | None = None
    baseline: CoercedStr | None = None
    conditions: dict[CoercedStr, dict[str, Any] | None] = Field(min_length=1)


@dataclass(frozen=True)
class Condition:
    """A named configuration, which runs once for each seed."""

    name: str
    settings: RunSettings


@dataclass(frozen=True)
class StudyPlan:
    """A validated study. `name` is the stem of its file, and `baseline` the name of one of `conditions`."""

    name: str
    seeds: list[int]
    baseline: str
    conditions: list[Condition]

    @property
    def group(self) -> str:
        """The default W&B group. `name` is that of the user's file, which W&B does not receive."""
        return self.name if self.name in list_studies() else f"study-{zlib.crc32(os.fsencode(self.name)):08x}"


def list_studies() -> dict[str, Path]:
    """Return the built-in study files by name."""
    return list_presets(CONF_DIRECTORY / "studies")


def read_plan(name: str, flags: dict[str, Any] | None = None) -> StudyPlan:
    """Read the built-in study or YAML file `name`. `flags` override each condition in which they are active."""
    path = find_yaml(name, list_studies(), "studies")
    file = read_document(path, STUDY_VERSION, _StudyFile)
    if len(set(file.seeds)) < len(file.seeds):
        raise VclightError(f"{path}: seeds: a seed is repeated, and would count twice. List each once.")
    if (run_count := len(file.seeds) * len(file.conditions)) > MAX_RUNS:
        raise VclightError(f"{path} has {run_count:,} runs, and the limit is {MAX_RUNS:,}. Split the study.")
    baseline = next(iter(file.conditions)) if file.baseline is None else file.baseline
    if baseline not in file.conditions:
        raise VclightError(
            f"{path}: baseline: there is no condition {baseline}.{format_suggestion(baseline, file.conditions)}"
        )

    def resolve_entry(entry: str, overrides: dict[str, Any] | None) -> RunSettings:
        try:
            return _resolve_condition(path.parent, file, flatten_dict(overrides or {}), flags or {})
        except VclightError as error:
            raise VclightError(f"{path}: {entry}: {error}") from None

    resolve_entry("settings", None)
    conditions = [
        Condition(name, resolve_entry(f"conditions.{name}", overrides)) for name, overrides in file.conditions.items()
    ]
    return StudyPlan(path.stem, file.seeds, baseline, conditions)


def _resolve_condition(
    base_directory: Path, file: _StudyFile, overrides: dict[str, Any], flags: dict[str, Any]
) -> RunSettings:
    shared_values = flatten_dict(file.settings or {})
    config = str(overrides.pop("config", file.config))
    for key in RESERVED_SETTINGS:
        if key in shared_values | overrides | flags:
            raise VclightError(f"The study sets {key} for each run. Remove it.")
    for layer in (shared_values, overrides):
        for key in layer.keys() & set(_PATH_SETTINGS):
            layer[key] = layer[key] and _resolve_path(base_directory, str(layer[key]))
    condition_values = {key: value for key, value in overrides.items() if key not in flags}
    if config not in list_presets():
        config = _resolve_path(base_directory, config)
    return resolve_settings(RunSettings, config, condition_values, shared_values | flags)


def _resolve_path(base_directory: Path, source: str) -> str:
    """Resolve `source` against `base_directory`, that of the study file, if it exists there."""
    return str((base_directory / source).resolve()) if (base_directory / source).exists() else source
