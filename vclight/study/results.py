"""Reading the results of a study's runs from their directories."""

import csv
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vclight.config.loading import read_config
from vclight.runs.directory import is_run_complete, read_summary
from vclight.study.plan import STUDY_VERSION
from vclight.utils.errors import VclightError
from vclight.utils.files import read_json

STUDY_INDEX_FILE = "study.json"
FINAL_EPISODE_COUNT = 200


@dataclass(frozen=True)
class RunResult:
    """The results of one finished run."""

    seed: int
    episodes: dict[str, np.ndarray]
    """Arrays of shape [episode_count]: env_steps, length, success, death, extrinsic, vicarious, composite."""
    metrics: dict[str, float]
    """Final metrics. NaN if undefined, and infinite for the steps and deaths of a run that never solved its task."""
    accuracy_curve: list[tuple[int, float]]
    """(gradient step, validation accuracy) pairs of the run's fit."""


@dataclass(frozen=True)
class StudyResults:
    """The finished `runs` by condition name, and a description of each of the `unfinished_runs`."""

    name: str
    baseline: str
    runs: dict[str, list[RunResult]]
    unfinished_runs: list[str]


def read_results(study_directory: Path) -> StudyResults:
    """Read the runs that `study.json` in `study_directory` lists. Raise if none has finished."""
    if not (study_directory / STUDY_INDEX_FILE).is_file():
        raise VclightError(
            f"{study_directory} is not a study: it has no {STUDY_INDEX_FILE}. Pass a directory written by `study run`."
        )
    index = read_json(study_directory / STUDY_INDEX_FILE, STUDY_VERSION)
    runs: dict[str, list[RunResult]] = {entry["condition"]: [] for entry in index["runs"]}
    unfinished_runs = []
    for entry in index["runs"]:
        run_directory = study_directory / entry["folder"]
        if not is_run_complete(run_directory):
            unfinished_runs.append(f"{entry['condition']}, seed {entry['seed']}")
            continue
        try:
            fit_directory = study_directory / (entry["fit"] or entry["folder"])
            runs[entry["condition"]].append(_read_run(run_directory, entry["seed"], fit_directory))
        except ValueError, KeyError, TypeError:
            raise VclightError(f"{run_directory} is corrupt. Remove it, and run the study again.") from None
    if not any(runs.values()):
        raise VclightError(f"No run of {study_directory} has finished. Resume it with `study run` and the same --out.")
    return StudyResults(index["name"], index["baseline"], runs, unfinished_runs)


def _read_run(run_directory: Path, seed: int, fit_directory: Path) -> RunResult:
    """`fit_directory` is `run_directory` unless the run shares a fit."""
    summary = read_summary(run_directory)
    fit_summary = read_summary(fit_directory)
    episodes = _read_episodes(run_directory)
    metrics: dict[str, Any] = {
        key: column[-FINAL_EPISODE_COUNT:].mean() if len(column) else None
        for key, column in episodes.items()
        if key != "env_steps"
    }
    metrics["training_deaths"] = summary["deaths"]
    for key in ("solved_at_steps", "deaths_before_solved"):
        metrics[key] = math.inf if summary[key] is None else summary[key]
    for key in ("success_rate", "death_rate", "length", "extrinsic"):
        metrics[f"eval_{key}"] = summary.get("eval", {}).get(key)
    for key in ("train_accuracy", "validation_accuracy"):
        metrics[key] = fit_summary.get(key)
    metrics = {key: math.nan if value is None else float(value) for key, value in metrics.items()}
    return RunResult(seed, episodes, metrics, _read_accuracy_curve(fit_directory))


def _read_episodes(run_directory: Path) -> dict[str, np.ndarray]:
    config = read_config(str(run_directory / "config.yaml"))
    with (run_directory / "episodes.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    episodes = {
        key: np.array([row[key] for row in rows], float) for key in ("env_steps", "length", "extrinsic", "vicarious")
    }
    episodes |= {key: np.array([row["outcome"] == key for row in rows], float) for key in ("success", "death")}
    episodes["composite"] = (
        config["reward.extrinsic"] * episodes["extrinsic"] + config["reward.alpha"] * episodes["vicarious"]
    )
    return episodes


def _read_accuracy_curve(fit_directory: Path) -> list[tuple[int, float]]:
    rows = map(json.loads, (fit_directory / "metrics.jsonl").read_text("utf-8").splitlines())
    return [(row["smann/step"], row["smann/validation_accuracy"]) for row in rows if "smann/validation_accuracy" in row]
