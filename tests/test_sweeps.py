import json
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.paths import REPOSITORY_ROOT
from vclight.config.loading import parse_yaml, read_config

SHORT_RUN = {
    "seed": 0,
    "record.bad": 1,
    "model.epochs": 1,
    "ppo.total_steps": 800,
    "ppo.envs": 4,
    "ppo.rollout_steps": 200,
    "ppo.epochs": 1,
    "ppo.eval_episodes": 0,
}


def get_extreme_parameters(parameters):
    """Return the values at the start and at the end of every range."""
    choices = {key: space.get("values") or [space["min"], space["max"]] for key, space in parameters.items()}
    return [{key: values[index] for key, values in choices.items()} for index in (0, -1)]


def test_concurrent_wandb_agents_run_every_sweep(wandb_server, run_command):
    environment = wandb_server.get_environment_variables()
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    runs_by_sweep = {}
    for file in sorted((REPOSITORY_ROOT / "sweeps").glob("*.yaml")):
        run_command("wandb", "sweep", "--project=vclight", "--entity=lab", file, **environment)
        sweep_id = list(wandb_server.sweeps)[-1]
        sweep = parse_yaml(file)
        overrides = SHORT_RUN | {"record.safe" if file.stem == "thresholds" else "record.good": 1}
        runs_by_sweep[sweep_id] = [values | overrides for values in get_extreme_parameters(sweep["parameters"])]
        wandb_server.sweep_queues[sweep_id] = list(runs_by_sweep[sweep_id])
        assert sweep["metric"] == {"name": "objective", "goal": "maximize"}

    def run_agent(sweep_id):
        return run_command("wandb", "agent", "--count=2", f"lab/vclight/{sweep_id}", **environment)

    with ThreadPoolExecutor() as executor:
        list(executor.map(run_agent, runs_by_sweep))

    configs = {run: read_config(str(run / "config.yaml")) for run in Path("runs").iterdir()}
    assert len(configs) == len(wandb_server.summaries) == 6
    assert all(math.isfinite(summary["objective"]) for summary in wandb_server.summaries.values())
    for sweep_runs in runs_by_sweep.values():
        rewards = set()
        for values in sweep_runs:
            (run,) = (run for run, config in configs.items() if values.items() <= config.items())
            rewards.add(json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])["reward/vicarious"])
        assert len(rewards) > 1
