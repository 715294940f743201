"""The metrics of each condition, as numbers and as formatted tables."""

import math
from dataclasses import dataclass

import numpy as np

from vclight.study.results import FINAL_EPISODE_COUNT, RunResult, StudyResults
from vclight.utils import statistics

Metrics = dict[str, float]

_MEDIAN_METRICS = ("solved_at_steps", "deaths_before_solved")


@dataclass(frozen=True)
class Table:
    """A table with its caption."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    """Plain text, which each format escapes in its own way."""


def compute_condition_metrics(results: StudyResults) -> dict[str, Metrics]:
    """Aggregate `results` over seeds: by condition name, the columns of `conditions.csv`."""
    keys = next(run for runs in results.runs.values() for run in runs).metrics

    def get_sample(runs: list[RunResult], key: str) -> np.ndarray:
        return np.array([run.metrics[key] for run in runs])

    metrics_by_condition = {}
    for name, runs in results.runs.items():
        metrics: Metrics = {"runs": len(runs), "solved": int(np.isfinite(get_sample(runs, "solved_at_steps")).sum())}
        for key in keys:
            values = get_sample(runs, key)
            if key in _MEDIAN_METRICS:
                metrics[f"{key}_median"] = statistics.compute_median(values)
                continue
            metrics |= dict(zip((key, f"{key}_low", f"{key}_high"), statistics.compute_t_interval(values), strict=True))
            metrics[f"{key}_sd"] = statistics.compute_standard_deviation(values)
        lengths = get_sample(runs, "length")
        baseline = get_sample(results.runs[results.baseline], "length")
        metrics |= dict(
            zip(("iqm", "iqm_low", "iqm_high"), statistics.compute_interquartile_mean(lengths), strict=True)
        )
        comparison = (
            statistics.Comparison() if name == results.baseline else statistics.compare_samples(lengths, baseline)
        )
        metrics_by_condition[name] = metrics | comparison._asdict()
    return metrics_by_condition


def _format_number(value: float, format_spec: str) -> str:
    return "n/a" if math.isnan(value) else "never" if math.isinf(value) else f"{value:z{format_spec}}"


def _format_mean_and_deviation(metrics: Metrics, key: str, format_spec: str = ".2f") -> str:
    deviation = metrics[f"{key}_sd"]
    return _format_number(metrics[key], format_spec) + (
        "" if math.isnan(deviation) else f" ± {deviation:{format_spec}}"
    )


def _format_interval(metrics: Metrics, key: str) -> str:
    center, low, high = (_format_number(metrics[key + suffix], ".2f") for suffix in ("", "_low", "_high"))
    return center if low == "n/a" else f"{center} [{low}, {high}]"


def _format_final_episode_cells(metrics: Metrics) -> dict[str, str]:
    return {
        "Runs": str(metrics["runs"]),
        "Length": _format_mean_and_deviation(metrics, "length"),
        "Success": _format_mean_and_deviation(metrics, "success", ".0%"),
        "Deaths": _format_mean_and_deviation(metrics, "death", ".0%"),
        **{key.title(): _format_mean_and_deviation(metrics, key) for key in ("extrinsic", "vicarious", "composite")},
    }


def _format_comparison_cells(metrics: Metrics) -> dict[str, str]:
    return {
        "Mean length": _format_interval(metrics, "length"),
        "IQM length": _format_interval(metrics, "iqm"),
        "Success": _format_number(metrics["success"], ".0%"),
        "Deaths": _format_number(metrics["death"], ".0%"),
        "t": _format_number(metrics["t"], ".2f"),
        "df": _format_number(metrics["df"], ".1f"),
        "p": "< 0.001" if metrics["p"] < 0.001 else _format_number(metrics["p"], ".3f"),
        "d": _format_number(metrics["d"], ".2f"),
    }


def _format_learning_cells(metrics: Metrics) -> dict[str, str]:
    return {
        "Solved": f"{metrics['solved']} of {metrics['runs']}",
        "Steps to solve": _format_number(metrics["solved_at_steps_median"], ",.0f"),
        "Deaths to solve": _format_number(metrics["deaths_before_solved_median"], "g"),
        "Total deaths": _format_mean_and_deviation(metrics, "training_deaths", ".0f"),
        "Eval success": _format_mean_and_deviation(metrics, "eval_success_rate", ".0%"),
        "Eval deaths": _format_number(metrics["eval_death_rate"], ".0%"),
        "Eval length": _format_number(metrics["eval_length"], ".1f"),
        "Eval reward": _format_mean_and_deviation(metrics, "eval_extrinsic"),
    }


def _format_accuracy_cells(metrics: Metrics) -> dict[str, str]:
    return {
        "Training": _format_mean_and_deviation(metrics, "train_accuracy", ".1%"),
        "Held out": _format_mean_and_deviation(metrics, "validation_accuracy", ".1%"),
    }


def make_tables(metrics: dict[str, Metrics], baseline: str) -> list[Table]:
    """Format `metrics`, from `compute_condition_metrics`, as tables. `baseline` is the name of that condition."""
    layouts = [
        (f"The last {FINAL_EPISODE_COUNT} training episodes", "Mean ± SD over runs.", _format_final_episode_cells),
        (
            f"Length against {baseline}",
            "95% intervals: t for the mean, Tukey-McLaughlin for the IQM. Welch's test and Cohen's d.",
            _format_comparison_cells,
        ),
        (
            "Learning",
            "Steps and deaths to solve are medians, in which an unsolved run counts as the worst.",
            _format_learning_cells,
        ),
        ("Accuracy of the SMANN", "Balanced. Mean ± SD over runs.", _format_accuracy_cells),
    ]
    tables = []
    for title, note, format_cells in layouts:
        rows = [{"Condition": name} | format_cells(values) for name, values in metrics.items()]
        tables.append(Table(title, note, list(rows[0]), [list(row.values()) for row in rows]))
    return tables
