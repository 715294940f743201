"""Stable-Baselines3's PPO with vclight's network and settings."""

import time

import gymnasium as gym
import numpy as np
from PIL import Image
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from tests.support.reference_encoder import ReferenceEncoder
from vclight.agent.extractors import CombinedExtractor
from vclight.envs.factory import make_env
from vclight.frames.preprocessing import FramePreprocessor
from vclight.smann.encoder import FEATURE_DIM
from vclight.utils import device


class VclightFeaturesExtractor(BaseFeaturesExtractor):
    def __init__(self, space, layer_norm):
        super().__init__(space, FEATURE_DIM)
        shapes = {key: subspace.shape for key, subspace in space.items()}
        preprocessor = FramePreprocessor(shapes["pixels"][-1])
        shapes["pixels"] = preprocessor.shape  # Stable-Baselines3's space is channels first.
        self.body = CombinedExtractor(shapes, ReferenceEncoder(preprocessor, layer_norm))

    def forward(self, inputs):
        return self.body(inputs | {"pixels": inputs["pixels"].permute(0, 2, 3, 1)})


class PolicyInputWrapper(gym.Wrapper):
    def __init__(self, settings, env=None):
        super().__init__(env or make_env(settings.env))
        self.size = settings.model.frame_size
        self.one_hot = np.eye(self.action_space.n, dtype=np.float32)
        self.past_actions = np.zeros(settings.policy.past_actions * len(self.one_hot), np.float32)
        spaces = {"pixels": gym.spaces.Box(0, 255, (self.size, self.size, 3), np.uint8)}
        if self.past_actions.size:
            spaces["past_actions"] = gym.spaces.Box(0, 1, self.past_actions.shape)
        self.observation_space = gym.spaces.Dict(spaces)

    def get_observation(self, frame):
        pixels = np.asarray(Image.fromarray(frame).resize((self.size, self.size), Image.Resampling.BILINEAR))
        return {"pixels": pixels} | ({"past_actions": self.past_actions} if self.past_actions.size else {})

    def reset(self, **options):
        frame, info = self.env.reset(**options)
        self.past_actions = np.zeros_like(self.past_actions)
        return self.get_observation(frame), info

    def step(self, action):
        frame, *result = self.env.step(action)
        self.past_actions = np.concatenate([self.past_actions, self.one_hot[action]])[len(self.one_hot) :]
        return self.get_observation(frame), *result


def measure_sb3_throughput(settings, env_count, uses_subprocesses, thread_count, rollout_count):
    """Return steps a second with vclight's rollout size, minibatch and epochs, on `env_count` environments."""
    env_factories = [lambda: PolicyInputWrapper(settings)] * env_count
    vec_env = SubprocVecEnv(env_factories, "forkserver") if uses_subprocesses else DummyVecEnv(env_factories)
    with device.use_torch_threads(thread_count):
        return measure_learn_throughput(settings, vec_env, rollout_count)


def make_sb3(settings, vec_env, **options):
    ppo = settings.ppo
    return PPO(
        "MultiInputPolicy",
        vec_env,
        n_steps=ppo.rollout_size // vec_env.num_envs,
        batch_size=ppo.minibatch,
        n_epochs=ppo.get_epoch_count(),
        learning_rate=ppo.learning_rate,
        policy_kwargs={
            "features_extractor_class": VclightFeaturesExtractor,
            "features_extractor_kwargs": {"layer_norm": settings.model.layer_norm},
            "net_arch": [],
            "ortho_init": False,
            "normalize_images": False,
        },
        device="cpu",
        **options,
    )


def measure_learn_throughput(settings, vec_env, rollout_count):
    ppo = settings.ppo
    model = make_sb3(settings, vec_env)
    model.learn(ppo.rollout_size)
    start_time = time.perf_counter()
    model.learn(rollout_count * ppo.rollout_size, reset_num_timesteps=False)
    seconds = time.perf_counter() - start_time
    vec_env.close()
    return rollout_count * ppo.rollout_size / seconds
