import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import SubprocVecEnv
from torchrl.envs import GymWrapper, ParallelEnv, TransformedEnv

from tests.support import toy_envs
from vclight import VclightError, VicariousReward, VicariousRewardWrapper


@pytest.mark.parametrize("rule", ["goal_gradient", "gated", "ungated", "constant"])
def test_wrapper_rewards_equal_transform_rewards(smann, rule):
    transformed = TransformedEnv(GymWrapper(toy_envs.ClipPlaybackEnv()), VicariousReward(smann, rule, alpha=0.5))
    transformed.base_env.unwrapped.np_random = np.random.default_rng(3)
    expected = transformed.rollout(40, break_when_any_done=False)["next"]
    env = VicariousRewardWrapper(toy_envs.ClipPlaybackEnv(), smann, rule, alpha=0.5)
    actual = []
    env.reset(seed=3)
    for _ in range(40):
        _, reward, terminated, truncated, info = env.step(0)
        actual.append([reward, info["extrinsic_reward"], info["vicarious_reward"]])
        if terminated or truncated:
            env.reset()
    components = [expected[key] for key in ("reward", "extrinsic_reward", "vicarious_reward")]
    torch.testing.assert_close(torch.tensor(actual), torch.cat(components, 1))


def test_wrapper_reads_frames_from_the_observation_or_render_or_a_function(smann):
    envs = [
        VicariousRewardWrapper(toy_envs.ColorBanditEnv(), smann),
        VicariousRewardWrapper(toy_envs.VectorBanditEnv("rgb_array"), smann),
        VicariousRewardWrapper(toy_envs.ColorBanditEnv(), smann, frames=lambda image: image[::-1]),
    ]
    assert len({(env.reset(seed=0), env.step(5))[1][1] for env in envs}) == 1
    with pytest.raises(VclightError, match="rgb_array"):
        VicariousRewardWrapper(toy_envs.VectorBanditEnv(), smann).reset()


def test_stable_baselines3_trains_on_the_wrapper_in_a_subprocess(smann):
    envs = SubprocVecEnv(
        [lambda: VicariousRewardWrapper(gym.make("tests.support.toy_envs:ClipPlayback-v0"), smann, extrinsic=False)]
    )
    model = PPO("MlpPolicy", envs, n_steps=64, n_epochs=1, device="cpu").learn(64)
    envs.close()
    assert model.rollout_buffer.rewards.min() < -0.1 and model.rollout_buffer.rewards.max() > 0.1


def test_transform_runs_inside_a_worker_of_a_parallel_env(smann):
    env = ParallelEnv(
        1, lambda: TransformedEnv(GymWrapper(toy_envs.ClipPlaybackEnv()), VicariousReward(smann, "ungated"))
    )
    steps = env.rollout(9, break_when_any_done=False)[0]
    env.close()
    episode = steps[: steps["next", "done"].nonzero()[0, 0] + 1]
    fear = smann.score(torch.cat([episode["pixels"][:1], episode["next", "pixels"]])).fear
    torch.testing.assert_close(episode["next", "vicarious_reward"][:, 0], -fear[1:], atol=1e-4, rtol=0)
