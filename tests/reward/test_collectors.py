"""In every collector and auto-reset mode, the reward equals that of each episode scored alone, or there is an error."""

from functools import partial

import gymnasium as gym
import pytest
import torch
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper, SerialEnv, TransformedEnv

from tests.support import toy_envs
from vclight import VclightError, VicariousReward

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def create_env(seed=0, **options):
    env = GymWrapper(toy_envs.ClipPlaybackEnv(), categorical_action_encoding=True, **options)
    env.set_seed(seed)
    return env


def create_vector_env(mode):
    env = gym.vector.SyncVectorEnv([toy_envs.ClipPlaybackEnv] * 2, autoreset_mode=mode)
    return GymWrapper(env, categorical_action_encoding=True)


def collect_batches(env, batch_count=8, **options):
    collector = Collector(env, frames_per_batch=6, total_frames=6 * batch_count, **options)
    return [batch.clone() for batch in collector]


def assert_rewards_match_episodes(smann, batches, key="pixels"):
    steps = torch.cat([batch.reshape(-1) for batch in batches])
    for trajectory_id in steps["collector", "traj_ids"].unique():
        episode = steps[steps["collector", "traj_ids"] == trajectory_id]
        scores = smann.score(torch.cat([episode[key][:1], episode["next", key]]))
        expected = (3 * scores.hope - scores.fear).diff()
        torch.testing.assert_close(episode["next", "vicarious_reward"][:, 0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("options", [{"reset_at_each_iter": True}, {"set_truncated": True}])
def test_postproc_follows_resets_without_a_done_flag(smann, options):
    batches = collect_batches(SerialEnv(2, create_env), postproc=VicariousReward(smann), **options)
    assert_rewards_match_episodes(smann, batches)


@pytest.mark.parametrize("index", [None, [1]])
def test_postproc_follows_collector_reset(smann, index):
    collector = Collector(
        SerialEnv(2, create_env), frames_per_batch=4, total_frames=32, postproc=VicariousReward(smann)
    )
    batches = []
    for batch in collector:
        batches.append(batch.clone())
        collector.reset(index)
    assert_rewards_match_episodes(smann, batches)


@pytest.mark.parametrize("has_ids", [True, False])
def test_postproc_shared_by_workers_keeps_their_episodes_apart(smann, has_ids):
    def apply_reward(reward, batch):
        return reward(batch.clone() if has_ids else batch.exclude("collector").clone())["next", "reward"]

    create_reward = partial(VicariousReward, smann, scale_extrinsic=False)
    workers = [collect_batches(create_env(seed)) for seed in range(3)]
    shared, separate = create_reward(), [create_reward() for _ in workers]
    for index in [0, 0, 1, 2, 1, 0, 2, 2, 1, 0, 1, 2]:
        batch = workers[index].pop(0)
        torch.testing.assert_close(apply_reward(shared, batch), apply_reward(separate[index], batch))


@pytest.mark.parametrize("mode", [gym.vector.AutoresetMode.SAME_STEP, gym.vector.AutoresetMode.DISABLED])
def test_gymnasium_vector_env_is_rewarded_on_its_terminal_frames(smann, mode):
    create_reward = partial(VicariousReward, smann, pixels_key="observation")
    as_postproc = collect_batches(create_vector_env(mode), postproc=create_reward())
    as_transform = collect_batches(TransformedEnv(create_vector_env(mode), create_reward()))
    for batches in (as_postproc, as_transform):
        assert_rewards_match_episodes(smann, batches, "observation")


@pytest.mark.parametrize("replace", [True, False])
def test_auto_reset_that_replaces_terminal_frames_is_rejected(smann, replace):
    def create_auto_reset_env():
        wrapper = gym.Wrapper(toy_envs.ClipPlaybackEnv())

        def step(action):
            frame, reward, terminated, truncated, info = wrapper.env.step(action)
            return wrapper.env.reset()[0] if terminated or truncated else frame, reward, terminated, truncated, info

        wrapper.step = step
        env = GymWrapper(wrapper, categorical_action_encoding=True, auto_reset=True, auto_reset_replace=replace)
        env.set_seed(0)
        return env

    with pytest.raises(VclightError, match="auto-reset"):
        collect_batches(create_auto_reset_env(), postproc=VicariousReward(smann))
    with pytest.raises(VclightError, match="auto-reset"):
        create_auto_reset_env().append_transform(VicariousReward(smann)).rollout(3)


def test_padded_or_concatenated_batches_are_rejected(smann):
    with pytest.raises(VclightError, match="split_trajs"):
        collect_batches(create_env(), postproc=VicariousReward(smann), split_trajs=True)
    first, second = (collect_batches(create_env(seed), 1)[0][:1] for seed in range(2))
    with pytest.raises(VclightError, match="cat_results"):
        VicariousReward(smann)(torch.cat([first, second]).refine_names("time"))
