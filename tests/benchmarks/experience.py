"""Training with and without `--experience` in each scenario, and editing memory."""

import time
from functools import partial

import numpy as np

from tests.benchmarks.multi_seed import map_seeds, print_conditions, train_agent
from tests.benchmarks.scenarios import SCENARIOS, record_false_fear_clips, write_clips
from vclight import load_smann, with_demonstration, without_demonstration


def _train_conditions(scenario, seed):
    directory = f"{scenario}/{seed}"
    env = {"env.id": SCENARIOS[scenario][1]}
    write_clips(scenario, seed, f"{directory}/clips")
    adapted = train_agent(f"{directory}/on", seed, env | {"demos": f"{directory}/clips", "experience": True})
    frozen = train_agent(f"{directory}/off", seed, env | {"smann": f"{directory}/on", "experience": False})
    return {"frozen": frozen, "experience": adapted}


def benchmark_scenario(scenario, seeds=range(100, 110)):
    print_conditions(runs := map_seeds(partial(_train_conditions, scenario), seeds))
    print("trust:", *(run["experience"]["trust"] for run in runs), sep="\n  ")
    print("relabeled clips:", [len(run["experience"]["absolved"]) for run in runs], flush=True)


def benchmark_editing(seeds=range(100, 110)):
    """One clip that ends in mist is added to a SMANN fitted without mist, and removed. Twelve others are scored."""
    map_seeds(partial(_train_conditions, "honest"), seeds)
    rows = []
    for seed in seeds:
        smann = load_smann(f"honest/{seed}/on")
        added, *held_out = record_false_fear_clips(seed)[-13:]
        start_time = time.perf_counter()
        extended = with_demonstration(smann, added)
        added_time = time.perf_counter()
        restored = without_demonstration(extended, added.name)
        rows.append([added_time - start_time, time.perf_counter() - added_time])
        rows[-1] += [np.mean([m.score(clip.frames).fear[-1] for clip in held_out]) for m in (smann, extended, restored)]
    names = ("seconds to add", "seconds to remove", "fear before", "with the clip", "without it again")
    for name, column in zip(names, np.transpose(rows), strict=True):
        print(f"{name}: median {np.median(column):.3f}, from {column.min():.3f} to {column.max():.3f}", flush=True)
