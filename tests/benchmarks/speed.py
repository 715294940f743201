"""Throughput in steps a second, compared with a baseline in the same run."""

import multiprocessing
import statistics
import time
from contextlib import closing

import torch

from tests.benchmarks.sb3_baseline import measure_sb3_throughput
from vclight import make_batched_env, pipeline
from vclight.config.loading import resolve_settings
from vclight.settings import FitSettings, RunSettings
from vclight.utils.cpu import count_cores

UPSTREAM_ENV_IDS = {"sidewalk": "MiniWorld-Sidewalk-v0", "carracing": "vclight/StockCarRacing-v0"}


def benchmark_training(preset, steps, sb3_rollout_count):
    """Alternate runs, and compare vclight's median, with its reward, with the best of Stable-Baselines3 without."""
    multiprocessing.set_forkserver_preload(["tests.benchmarks.sb3_baseline"])
    flags = {"wandb.mode": "disabled", "device": "cpu"}
    smann = pipeline.fit(resolve_settings(FitSettings, preset, flags)).output_directory
    settings = resolve_settings(
        RunSettings, preset, flags | {"smann": str(smann), "ppo.total_steps": steps, "ppo.eval_episodes": 0}
    )
    upstream_settings = resolve_settings(RunSettings, preset, {"env.id": UPSTREAM_ENV_IDS[preset]})
    vclight_rates = []
    sb3_rates = []
    for envs, subprocesses, threads in ((16, False, count_cores()), (8, True, 1), (16, True, 1)):
        summary = pipeline.train(settings).summary
        vclight_rates.append(summary["env_steps"] / summary["seconds"])
        sb3_rates.append(measure_sb3_throughput(upstream_settings, envs, subprocesses, threads, sb3_rollout_count))
        arrangement = f"{envs=} {subprocesses=} {threads=}"
        print(f"vclight {vclight_rates[-1]:,.0f}; Stable-Baselines3 {sb3_rates[-1]:,.0f} with {arrangement}")
    print(f"Ratio of steps a second: {statistics.median(vclight_rates) / max(sb3_rates):.1f}")


def benchmark_environment(preset, steps, upstream_steps):
    """Random actions in 32 environments, with resets."""
    built_in = resolve_settings(RunSettings, preset, {}).env.id
    torch.set_num_threads(1)
    for workers in sorted({1, count_cores()}):
        rates = []
        for env_id, step_count in ((built_in, steps), (UPSTREAM_ENV_IDS[preset], upstream_steps)):
            with closing(make_batched_env(env_id, 32, workers=workers)) as env:
                observations = env.step_and_maybe_reset(env.rand_action(env.reset()))[1]
                start_time = time.perf_counter()
                for _ in range(step_count):
                    observations = env.step_and_maybe_reset(env.rand_action(observations))[1]
                rates.append(32 * step_count / (time.perf_counter() - start_time))
        ratio = rates[0] / rates[1]
        print(f"{workers=}: built in {rates[0]:,.0f}, upstream {rates[1]:,.0f} steps a second. Ratio: {ratio:.1f}")
    torch.set_num_threads(count_cores())
