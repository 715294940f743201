"""A fit and a training run, each killed at 50 random times and resumed, compared with an uninterrupted run."""

import multiprocessing
import os
import random
import time
from pathlib import Path

import torch

from tests.support.run_records import read_run_record
from vclight import fit, rl
from vclight.runs import resume_checkpoint
from vclight.runs.directory import is_run_complete

KILL_COUNT = 50


def _run_command(main, arguments):
    torch.set_num_threads(1)
    resume_checkpoint.SAVE_INTERVAL_SECONDS = 0.1  # So that some SIGKILLs occur during a save.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    main(arguments)


def _time_process(main, arguments, timeout=None):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "vclight.pipeline.training", "vclight.smann.fitting", "torch._dynamo"])
    (process := context.Process(target=_run_command, args=(main, arguments))).start()
    start_time = time.perf_counter()
    process.join(timeout)
    process.kill()
    process.join()
    return time.perf_counter() - start_time


def _kill_and_resume(main, name, flags, read_result):
    command = [name, "--wandb.mode=disabled", *flags]
    rng = random.Random(0)
    match_count = 0
    kill_count = 0
    run_seconds = min(_time_process(main, [*command, f"--out={name}-{out}"]) for out in ("warm-up", "reference"))
    while kill_count < KILL_COUNT:
        out = Path(f"{name}-{rng.getrandbits(32)}")
        _time_process(main, [*command, f"--out={out}"], rng.uniform(0, run_seconds))
        if (out / "config.yaml").exists() and not is_run_complete(out):
            _time_process(main, [name, f"--resume={out}"])
            kill_count += 1
            match_count += is_run_complete(out) and read_result(out) == read_result(Path(f"{name}-reference"))
    print(f"{name}: {match_count} of {kill_count} killed runs match the uninterrupted run", flush=True)


def run_benchmark():
    fit_flags = ["--record.good=3", "--record.bad=3", "--model.steps=30"]
    _kill_and_resume(fit.main, "smann", fit_flags, lambda run: (run / "smann.pt").read_bytes())
    _kill_and_resume(
        rl.main, "ppo", ["--smann=smann-reference", "--ppo.total_steps=8000", "--ppo.eval_episodes=0"], read_run_record
    )
