"""Wall time, peak memory and results of whole commands."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measure_command(*arguments):
    """Run `python -m ARGUMENTS`. Return its seconds, and the peak resident memory of its process tree in GB."""
    start_time = time.perf_counter()
    peak = 0
    process = psutil.Popen([sys.executable, "-m", *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children(recursive=True))))
        time.sleep(0.25)
    assert process.returncode == 0
    return time.perf_counter() - start_time, peak / 1e9


def benchmark_command(name, seeds, *flags):
    rows = []
    for seed in seeds:
        run_directory = Path(name, str(seed))
        seconds, memory = measure_command(
            "vclight.rl", "ppo", f"--seed={seed}", f"--out={run_directory}", "--wandb.mode=offline", *flags
        )
        summary = json.loads((run_directory / "summary.json").read_text())
        keys = ("validation_accuracy", "solved_at_steps", "solved_at_seconds", "deaths_before_solved", "deaths")
        row = {"seconds": seconds, "GB": memory} | {k: float("inf") if summary[k] is None else summary[k] for k in keys}
        rows.append(row | {key: summary["eval"][key] for key in ("success_rate", "death_rate", "length", "extrinsic")})
        print(f"seed {seed}:", *(f"{key}={value:.5g}" for key, value in rows[-1].items()), flush=True)
    for average in (statistics.median, statistics.fmean):
        print(f"{average.__name__}:", *(f"{key}={average([row[key] for row in rows]):.5g}" for key in rows[0]))


def evaluate_on_upstream_env(name, env_id):
    """Evaluate each policy that `benchmark_command` trained."""
    for run in sorted(Path(name).iterdir()):
        measure_command("vclight.rl", "eval", str(run), f"--env.id={env_id}", f"--out={run / 'upstream'}")
        metrics = json.loads((run / "upstream" / "summary.json").read_text())["eval"]
        keys = ("success_rate", "death_rate", "length", "extrinsic")
        print(f"seed {run.name}:", *(f"{key}={metrics[key]:.4g}" for key in keys), flush=True)
