from contextlib import closing

import gymnasium as gym
from torchrl.envs import TransformedEnv

from vclight import make_batched_env
from vclight.agent.past_actions import PastActions


def test_past_actions_are_the_latest_of_the_current_episode():
    with closing(make_batched_env("tests.support.toy_envs:ClipPlayback-v0", 1, workers=1)) as base_env:
        env = TransformedEnv(base_env, PastActions(gym.spaces.Discrete(2), 2))
        steps = env.rollout(30, break_when_any_done=False)[0]
    expected = [0.0] * 4
    for step in steps:
        assert step["past_actions"].tolist() == expected
        action = step["action"].item()
        expected = [0.0] * 4 if step["next", "done"] else [*expected[2:], 1 - action, action]
