"""Two peers on the built-in Sidewalk, with vclight's network, batch and epochs. Only vclight computes a reward."""

import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv
from tensordict.nn import TensorDictModule
from torch import nn
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, SamplerWithoutReplacement, TensorDictReplayBuffer
from torchrl.modules import ActorValueOperator, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from tests.benchmarks.sb3_baseline import measure_learn_throughput
from tests.support.reference_encoder import ReferenceEncoder
from vclight import pipeline
from vclight.envs.batched import BatchedEnv
from vclight.frames.preprocessing import FramePreprocessor
from vclight.settings import FitSettings, RunSettings
from vclight.smann.encoder import FEATURE_DIM
from vclight.utils.cpu import count_cores
from vclight.utils.device import use_torch_threads

ROLLOUT_COUNT = 98  # As in a default run.
SETTINGS = RunSettings()


class BatchedVecEnv(VecEnv):
    """The batched Sidewalk as a VecEnv, which is its fastest form for Stable-Baselines3."""

    def __init__(self, env_count):
        self.envs = gym.make_vec(SETTINGS.env.id, env_count, autoreset_mode=gym.vector.AutoresetMode.DISABLED)
        pixels = gym.spaces.Box(0, 255, (3, 32, 32), np.uint8)
        super().__init__(env_count, gym.spaces.Dict(pixels=pixels), self.envs.single_action_space)

    def preprocess_frames(self, frames):
        return {"pixels": FramePreprocessor()(frames).permute(0, 3, 1, 2).numpy()}

    def reset(self):
        return self.preprocess_frames(self.envs.reset(seed=0)[0])

    def step_async(self, actions):
        self.step_result = self.envs.step(actions)

    def step_wait(self):
        frames, reward, terminated, truncated, _ = self.step_result
        if (done := terminated | truncated).any():
            frames = self.envs.reset(options={"reset_mask": done})[0]
        return self.preprocess_frames(frames), reward, done, [{} for _ in done]

    def get_attr(self, name, indices=None):
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = lambda *_: None


def measure_torchrl_throughput():
    """Return the steps a second of PPO with the components of TorchRL's Atari example, in the same order."""
    ppo = SETTINGS.ppo
    actor_critic = ActorValueOperator(
        TensorDictModule(ReferenceEncoder(FramePreprocessor()), ["pixels"], ["features"]),
        ProbabilisticActor(
            TensorDictModule(nn.Linear(FEATURE_DIM, 3), ["features"], ["logits"]),
            ["logits"],
            distribution_class=torch.distributions.Categorical,
            return_log_prob=True,
        ),
        ValueOperator(nn.Linear(FEATURE_DIM, 1), ["features"]),
    )
    actor = actor_critic.get_policy_operator()
    env = BatchedEnv(SETTINGS.env, ppo.envs, 0, {"pixels": ("pixels", FramePreprocessor())})
    advantage = GAE(
        gamma=ppo.gamma, lmbda=ppo.gae_lambda, value_network=actor_critic.get_value_operator(), deactivate_vmap=True
    )
    loss = ClipPPOLoss(actor, actor_critic.get_value_head(), normalize_advantage=True, functional=False)
    optimizer = torch.optim.Adam(actor_critic.parameters(), ppo.learning_rate, fused=True)
    buffer = TensorDictReplayBuffer(
        storage=LazyTensorStorage(ppo.rollout_size), sampler=SamplerWithoutReplacement(), batch_size=ppo.minibatch
    )
    frames = {"frames_per_batch": ppo.rollout_size, "total_frames": (ROLLOUT_COUNT + 1) * ppo.rollout_size}
    end_times = []
    for rollout in Collector(env, actor, **frames, track_traj_ids=False, auto_register_policy_transforms=False):
        with torch.no_grad():
            buffer.extend(advantage(rollout).reshape(-1))
        for _ in range(ppo.get_epoch_count()):
            for batch in buffer:
                losses = loss(batch)
                optimizer.zero_grad()
                (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
                nn.utils.clip_grad_norm_(actor_critic.parameters(), ppo.max_grad_norm)
                optimizer.step()
        end_times.append(time.perf_counter())
    return ROLLOUT_COUNT * ppo.rollout_size / (end_times[-1] - end_times[0])


def run_benchmark():
    """Report each implementation's best of three runs: one on a single thread and two on all cores."""
    smann = str(pipeline.fit(FitSettings.parse({"wandb.mode": "disabled"})).output_directory)
    common_settings = {
        "wandb.mode": "disabled",
        "ppo.total_steps": ROLLOUT_COUNT * SETTINGS.ppo.rollout_size,
        "ppo.eval_episodes": 0,
    }

    def measure_vclight_throughput(**settings):
        summary = pipeline.train(RunSettings.parse(common_settings | settings)).summary
        return summary["env_steps"] / summary["seconds"]

    implementations = {
        "vclight": lambda: measure_vclight_throughput(smann=smann),
        "vclight without experience": lambda: measure_vclight_throughput(smann=smann, experience=False),
        "vclight without its reward": lambda: measure_vclight_throughput(reward={"rule": "none"}),
        "Stable-Baselines3": lambda: measure_learn_throughput(
            SETTINGS, BatchedVecEnv(SETTINGS.ppo.envs), ROLLOUT_COUNT
        ),
        "TorchRL's recipe": measure_torchrl_throughput,
    }
    max_rates = dict.fromkeys(implementations, 0)
    for thread_count in (1, count_cores(), count_cores()):
        for name, measure_throughput in implementations.items():
            with use_torch_threads(thread_count):
                max_rates[name] = max(max_rates[name], measure_throughput())
    for name, rate in max_rates.items():
        print(f"{name}: {rate:,.0f} steps a second. vclight's ratio: {max_rates['vclight'] / rate:.2f}")
