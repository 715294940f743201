"""Training over several seeds in parallel processes, and a table of the results."""

import math
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

from vclight import pipeline
from vclight.runs.directory import read_summary
from vclight.settings import RunSettings
from vclight.study.jobs import run_once


def map_seeds(function, seeds):
    with ProcessPoolExecutor(None, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        return list(pool.map(function, seeds))


def train_agent(out, seed, settings):
    """Train into the directory `out`, unless it has a finished run, and return the summary."""
    common = {"seed": seed, "out": str(out), "env.workers": 1, "wandb.mode": "disabled"}
    run_once(out := Path(out), pipeline.train, RunSettings.parse(common | settings))
    return read_summary(out)


def print_conditions(by_seed):
    """Print each condition's results. `by_seed` has, for each seed, the summary of each condition."""
    for name in by_seed[0]:
        runs = [conditions[name] for conditions in by_seed]
        solved_at = [run["solved_at_steps"] or math.inf for run in runs]
        print(f"{name}: solved {sum(map(math.isfinite, solved_at))} of {len(runs)}")
        columns = {"solved at": solved_at, "deaths in training": [run["deaths"] for run in runs]}
        metrics = [run | run.get("eval", {}) for run in runs]
        keys = ("seconds", "success_rate", "death_rate", "length")
        columns |= {key: [run[key] for run in metrics] for key in keys if key in metrics[0]}
        for key, values in columns.items():
            averages = f"median {statistics.median(values):.6g}, mean {statistics.fmean(values):.6g}"
            print(f"  {key}: {averages};", *(f"{value:.6g}" for value in values), flush=True)
