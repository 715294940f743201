"""Running an experiment, and writing its results as a table, a CSV file and a plot."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from vclight.conditioning.experiment import Experiment
from vclight.conditioning.models import MODELS
from vclight.utils.errors import VclightError
from vclight.utils.files import write_csv
from vclight.utils.seeding import derive_seed
from vclight.utils.text import align_columns

_LEADING_ROW_COUNT = 5
_SPACED_ROW_COUNT = 5


@dataclass(frozen=True)
class GroupResult:
    """The learning curves of one group."""

    phases: list[str]
    """The phase of each trial."""
    values: np.ndarray
    """[trial_count, measure_count]: the mean over animals after each trial."""


def run_experiment(experiment: Experiment, seed: int = 0) -> dict[str, GroupResult]:
    """Run each group of `experiment`, and return its result by name. Each animal gets its own child of `seed`."""
    results = {}
    measures = experiment.measures
    for group_index, (name, group) in enumerate(experiment.groups.items()):
        schedule = [(phase.name, trial) for phase in group.phases for trial in phase.trials * phase.repeat]
        totals = np.zeros((len(schedule), len(measures)))
        for index in range(experiment.animals):
            rng = np.random.default_rng(derive_seed(seed, group_index, index))
            model = MODELS[group.model or experiment.model](experiment, rng)
            with np.errstate(all="ignore"):
                for row, (_, trial) in zip(totals, schedule, strict=True):
                    model.run_trial(trial)
                    row += [model.get_measure(measure) for measure in measures]
        if not np.isfinite(totals).all():
            raise VclightError(f"The weights of group {name} diverge with rate={experiment.rate}. Lower the rate.")
        results[name] = GroupResult([phase for phase, _ in schedule], totals / experiment.animals)
    return results


def format_table(experiment: Experiment, results: dict[str, GroupResult]) -> Iterator[str]:
    """Yield the lines of a table of `results`: the first trials of each phase, and evenly spaced ones to its last."""
    yield experiment.title
    for name, result in results.items():
        rows = [["phase", "trial", *experiment.measures]]
        for phase, indexed_phases in groupby(enumerate(result.phases), key=lambda pair: pair[1]):
            trials = [trial for trial, _ in indexed_phases]
            shown_positions = {
                *range(_LEADING_ROW_COUNT),
                *np.linspace(_LEADING_ROW_COUNT - 1, len(trials) - 1, _SPACED_ROW_COUNT + 1).astype(int),
            }
            rows += [
                [phase, str(trial + 1), *(f"{value:z.3f}" for value in result.values[trial])]
                for position, trial in enumerate(trials)
                if position in shown_positions
            ]
        yield f"\n{name}"
        yield from align_columns(rows, str.rjust)


def write_trials_csv(path: Path, experiment: Experiment, results: dict[str, GroupResult]) -> None:
    """Write the measures of `experiment` to `path`, with a row for each group and trial in `results`."""
    rows = (
        [name, phase, trial + 1, *result.values[trial].tolist()]
        for name, result in results.items()
        for trial, phase in enumerate(result.phases)
    )
    write_csv(path, ["group", "phase", "trial", *experiment.measures], rows)


@rc_context({"text.parse_math": False})
def plot_results(path: Path, experiment: Experiment, results: dict[str, GroupResult]) -> None:
    """Write an image to `path` with the learning curves in `results`, and a bar chart of their final values."""
    figure = Figure((11, 4), layout="constrained")
    figure.suptitle(experiment.title)
    curve_axes, bar_axes = figure.subplots(1, 2, width_ratios=(3, 2))
    labels: list[str] = []
    for name, result in results.items():
        for measure, curve in zip(experiment.measures, result.values.T, strict=True):
            (line,) = curve_axes.plot(np.arange(1, len(curve) + 1), curve)
            bar_axes.barh(len(labels), curve[-1], color=line.get_color())
            labels.append(f"{name}: {measure}" if len(results) > 1 else measure)
    curve_axes.set(xlabel="trial")
    bar_axes.set(xlabel="after the last trial", yticks=range(len(labels)), yticklabels=labels)
    bar_axes.invert_yaxis()
    figure.savefig(path, dpi=120)
