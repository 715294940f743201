"""The training loop (Algorithm 2). Its stages exchange data only through the rollout's TensorDict."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import torch
from tensordict import TensorDictBase
from torchrl.collectors import Collector
from torchrl.envs import EnvBase
from tqdm import tqdm

from vclight.adaptation.online_adapter import OnlineAdapter
from vclight.agent.episode_log import EpisodeLog
from vclight.agent.ppo import PPO
from vclight.envs.batched import BatchedEnv, limit_torch_threads
from vclight.imitation.behavior_cloning import BehaviorCloning
from vclight.reward.transform import VicariousReward
from vclight.runs.resume_checkpoint import Resumable
from vclight.runs.tracking import RunTracker
from vclight.smann.fitted import FittedSMANN
from vclight.utils.seeding import SeedStream, derive_seed


@dataclass
class TrainingLoop:
    """Collects rollouts from `env`, and passes each through the stages. A stage that is None is disabled."""

    env: BatchedEnv
    reward: VicariousReward
    ppo: PPO
    episode_log: EpisodeLog
    imitation: BehaviorCloning | None
    """Its loss must be the auxiliary loss of `ppo`."""
    adapter: OnlineAdapter | None
    """It needs a `reward` with `writes_smann_output`."""
    warm_start: FittedSMANN | None
    """The SMANN whose encoder initializes the policy's."""
    seed: int
    _policy_reset_count: int = field(default=0, init=False)

    def run(self, tracker: RunTracker) -> dict[str, Any]:
        """Train from the checkpoint of `tracker`, or from the start, and return the entries for `summary.json`."""
        checkpoint = tracker.checkpoint
        rollouts = self._collect_rollouts(checkpoint.state.get("training"))
        with closing(rollouts), checkpoint.defer_signals():
            for rollout in rollouts:
                self.ppo.update_schedules(self.episode_log.env_steps / self._total_steps)
                if self.adapter:
                    self.reward.add_vicarious_reward(rollout, self.adapter.detect_deaths(rollout))
                self.episode_log.record_rollout(rollout)

                cloning_step_count = self.imitation.update_labels(rollout) if self.imitation else 0
                metrics = self.reward.compute_metrics(rollout) | self.ppo.update_policy(rollout)
                self.ppo.optimize_auxiliary_loss(cloning_step_count)
                if self.adapter:
                    metrics |= self._adapt_smann(self.adapter, rollout)

                tracker.log_metrics(self.episode_log.get_rolling_metrics() | metrics)
                checkpoint.save_if_due("training", self._get_checkpoint)
            checkpoint.save(training=self._get_checkpoint())
        summary: dict[str, Any] = self.episode_log.get_summary()
        if self.adapter:
            summary |= self.adapter.get_summary() | {"policy_resets": self._policy_reset_count}
        return summary

    @property
    def _total_steps(self) -> int:
        settings = self.ppo.settings
        return settings.rollout_size * math.ceil(settings.total_steps / settings.rollout_size)

    def _adapt_smann(self, adapter: OnlineAdapter, rollout: TensorDictBase) -> dict[str, float]:
        is_refitted = adapter.update_smann(rollout)
        self.reward.set_smann(adapter.smann, has_new_encoder=is_refitted)
        if is_refitted and self.warm_start:
            # The policy's encoder, and all that was learned on it, came from the labels that the refit rejected.
            self.ppo.reset_policy()
            self.ppo.network.copy_encoder(adapter.smann)
            self._policy_reset_count += 1
        return adapter.get_metrics() | {"experience/policy_resets": self._policy_reset_count}

    def _collect_rollouts(self, stored: dict[str, Any] | None) -> Generator[TensorDictBase]:
        """Initialize or resume the run, and yield rollouts, [B, T], until the step or the episode limit is reached."""
        episode_log = self.episode_log
        env = self.ppo.network.wrap_env(self.env)
        self.ppo.network.initialize_encoders(env.reset(), self.warm_start)
        torch.manual_seed(derive_seed(self.seed, SeedStream.POLICY, 0))
        if stored:
            self._load_checkpoint(stored)
        self.ppo.sync_rollout_network()
        collector = self._create_collector(env)
        if stored:  # Creating the collector draws random numbers.
            torch.set_rng_state(stored["torch"])

        rollouts = iter(collector)
        total = self._total_steps
        bar = tqdm(desc="Training", initial=episode_log.env_steps, total=total, unit="step", leave=False, disable=None)
        with bar:
            while episode_log.env_steps < total and not episode_log.has_reached_limit:
                with limit_torch_threads(self.env):
                    rollout = next(rollouts)
                yield rollout
                self.ppo.sync_rollout_network()
                success_rate = episode_log.get_rolling_metrics().get("train/success_rate", 0)
                bar.set_postfix(success=f"{success_rate:.0%}", deaths=episode_log.death_count, refresh=False)
                bar.update(rollout.numel())
        collector.shutdown(close_env=False)

    def _create_collector(self, env: EnvBase) -> Collector:
        device = self.ppo.rollout_network.device
        return Collector(
            env,
            self.ppo.rollout_network,
            frames_per_batch=self.ppo.settings.rollout_size,
            postproc=self.reward,
            policy_device=device if device.type != "cpu" else None,
            trust_policy=True,
            return_same_td=True,
            use_buffers=False,
            track_traj_ids=False,
            auto_register_policy_transforms=False,
        )

    def _get_stages(self) -> dict[str, Resumable]:
        stages = {
            "ppo": self.ppo,
            "episode_log": self.episode_log,
            "imitation": self.imitation,
            "adapter": self.adapter,
        }
        return {name: stage for name, stage in stages.items() if stage}

    def _get_checkpoint(self) -> dict[str, Any]:
        state = {name: stage.state_dict() for name, stage in self._get_stages().items()}
        return {
            "state": state | {"reward": self.reward.get_state(), "policy_reset_count": self._policy_reset_count},
            # Past actions are not part of the environment's state, so such episodes cannot be continued.
            "env": None if self.ppo.network.architecture.past_actions else self.env.get_state(),
            "torch": torch.get_rng_state(),
        }

    def _load_checkpoint(self, stored: dict[str, Any]) -> None:
        state = stored["state"]
        for name, stage in self._get_stages().items():
            stage.load_state_dict(state[name])
        if self.adapter:
            self.reward.set_smann(self.adapter.smann, has_new_encoder=True)
        self.reward.set_state(state["reward"])
        self._policy_reset_count = state["policy_reset_count"]
        if stored["env"]:
            self.env.set_state(stored["env"])
            return
        self.env.set_seed(derive_seed(self.seed, SeedStream.RESTART, self.episode_log.env_steps))
        self.reward.discard_active_episodes()
        self.episode_log.discard_active_episodes()
        if self.adapter:
            self.adapter.discard_active_episodes()
