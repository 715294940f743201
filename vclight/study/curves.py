"""Learning curves with error bands, as SVG. They contain no user text: the HTML page has the condition names."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from vclight.study.results import RunResult

_POINT_COUNT = 100
_SMOOTHING_EPISODE_COUNT = 50
_PANEL_TITLES = {"length": "length", "success": "success", "death": "deaths", "vicarious": "vicarious reward"}


def compute_running_mean(values: np.ndarray, window: int = _SMOOTHING_EPISODE_COUNT) -> np.ndarray:
    """Return the mean of the last `window` of `values`, or of fewer at the start. [N] -> [N]."""
    cumulative_sums = np.concatenate([[0], values.cumsum()])
    ends = np.arange(1, len(cumulative_sums))
    return (cumulative_sums[ends] - cumulative_sums[np.maximum(ends - window, 0)]) / np.minimum(ends, window)


def _interpolate_curves(runs: Sequence[RunResult], key: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid of steps that all `runs` cover, [point_count], and `key` smoothed, [run_count, point_count]."""
    steps = [run.episodes["env_steps"] for run in runs]
    grid = np.linspace(max(column[0] for column in steps), min(column[-1] for column in steps), _POINT_COUNT)
    return grid, np.array(
        [np.interp(grid, run.episodes["env_steps"], compute_running_mean(run.episodes[key])) for run in runs]
    )


def _plot_mean_with_band(axes: Any, x: np.ndarray, curves: np.ndarray) -> None:
    mean = curves.mean(0)
    standard_deviation = curves.std(0, ddof=min(1, len(curves) - 1))
    axes.fill_between(x, mean - standard_deviation, mean + standard_deviation, alpha=0.25, linewidth=0)
    axes.plot(x, mean)


def draw_curves(runs: Sequence[RunResult], baseline: Sequence[RunResult]) -> bytes:
    """Return an SVG of the mean and standard deviation over `runs`, with the mean of `baseline` dashed."""
    figure = Figure((13, 2.3))
    figure.subplots_adjust(left=0.04, right=0.99, top=0.88, bottom=0.2, wspace=0.36)
    *panels, accuracy_axes = figure.subplots(1, len(_PANEL_TITLES) + 1)
    plotted_runs, plotted_baseline = (
        [run for run in group if len(run.episodes["length"])] for group in (runs, baseline)
    )
    for axes, (key, title) in zip(panels, _PANEL_TITLES.items(), strict=True):
        axes.set(title=title, xlabel="thousands of steps", ylim=(-0.03, 1.03) if key in ("success", "death") else None)
        if plotted_runs:
            steps, curves = _interpolate_curves(plotted_runs, key)
            _plot_mean_with_band(axes, steps / 1000, curves)
        if plotted_baseline:
            steps, curves = _interpolate_curves(plotted_baseline, key)
            axes.plot(steps / 1000, curves.mean(0), "--", color="gray")
        axes.autoscale(axis="y", enable=key not in ("success", "death"))
    if accuracy_curves := [np.array(run.accuracy_curve).T for run in runs if run.accuracy_curve]:
        accuracy_axes.set(title="held-out accuracy", xlabel="gradient steps", ylim=(0, 1.03))
        _plot_mean_with_band(
            accuracy_axes,
            accuracy_curves[0][0],
            np.array([np.interp(accuracy_curves[0][0], *curve) for curve in accuracy_curves]),
        )
    else:
        accuracy_axes.set_visible(False)
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return svg.getvalue()
