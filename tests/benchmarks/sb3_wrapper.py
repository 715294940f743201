"""Stable-Baselines3 on the upstream Sidewalk, with the wrapper and without, until it is solved."""

import json
from collections import deque
from functools import partial
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from tests.benchmarks.external_envs import save_videos
from tests.benchmarks.multi_seed import map_seeds, print_conditions
from tests.benchmarks.sb3_baseline import PolicyInputWrapper, make_sb3
from vclight import VicariousRewardWrapper, load_smann, pipeline
from vclight.demos.recording import record_scripted
from vclight.envs.factory import make_env
from vclight.settings import FitSettings, RunSettings

UPSTREAM_SETTINGS = {"env.id": "MiniWorld-Sidewalk-v0"}
MAX_STEPS = 150_000
ENV_COUNT = 16


class StopWhenSolved(BaseCallback):
    def __init__(self):
        super().__init__()
        self.recent_outcomes = deque(maxlen=100)  # Whether each episode was a success, and whether it was a death.
        self.finished_envs = set()
        self.deaths = 0
        self.solved_at = None

    def _on_step(self):
        for env_index, (done, info) in enumerate(zip(self.locals["dones"], self.locals["infos"], strict=True)):
            if done:
                self.finished_envs.add(env_index)
                self.recent_outcomes.append(
                    (info["is_success"], not (info["is_success"] or info["TimeLimit.truncated"]))
                )
                self.deaths += self.recent_outcomes[-1][1]
        if len(self.recent_outcomes) == 100 and len(self.finished_envs) == ENV_COUNT and self.get_rate(0) >= 0.9:
            self.solved_at = self.num_timesteps
        return not self.solved_at

    def get_rate(self, column):
        return sum(episode[column] for episode in self.recent_outcomes) / len(self.recent_outcomes)


def _train_agent(is_wrapped, seed):
    directory = Path("wrapped", str(seed))
    settings = RunSettings.parse(UPSTREAM_SETTINGS)
    if not (result := directory / f"{is_wrapped}.json").exists():
        envs = [make_env(settings.env) for _ in range(ENV_COUNT)]
        if is_wrapped:
            clips = save_videos(record_scripted(settings.env, settings.record, seed), directory / "clips")
            fit = pipeline.fit(
                FitSettings.parse(UPSTREAM_SETTINGS | {"demos": clips, "seed": seed, "wandb.mode": "disabled"})
            )
            envs = [VicariousRewardWrapper(env, load_smann(fit.output_directory)) for env in envs]
        vec_env = DummyVecEnv([partial(PolicyInputWrapper, settings, env) for env in envs])
        ppo = settings.ppo
        model = make_sb3(settings, vec_env, seed=seed, ent_coef=ppo.entropy, gae_lambda=ppo.gae_lambda)
        model.learn(MAX_STEPS, callback := StopWhenSolved())
        vec_env.close()
        metrics = {"solved_at_steps": callback.solved_at, "deaths": callback.deaths}
        directory.mkdir(parents=True, exist_ok=True)
        result.write_text(
            json.dumps(metrics | {"eval": {"success_rate": callback.get_rate(0), "death_rate": callback.get_rate(1)}})
        )
    return json.loads(result.read_text())


def run_benchmark(is_wrapped, seeds=range(100, 105)):
    """The rates are those of the last 100 training episodes."""
    print_conditions([{"Stable-Baselines3": run} for run in map_seeds(partial(_train_agent, is_wrapped), seeds)])
