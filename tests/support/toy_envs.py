"""Tiny environments whose optimal policies are known by construction."""

import gymnasium as gym
import numpy as np

from tests.support.synthetic import BLUE, GREEN, RED, make_fade, make_frame


class ColorBanditEnv(gym.Env):
    """A contextual bandit: the action must match the frame's color, red or green. A wrong action is a death."""

    observation_space = gym.spaces.Box(0, 255, (16, 16, 3), np.uint8)

    def __init__(self, continuous=False, reports_success=True, reward=1.0):
        self.action_space = gym.spaces.Box(10, 20, (1,)) if continuous else gym.spaces.Discrete(2, start=5)
        self.action_threshold = 15 if continuous else 5.5
        self.reports_success = reports_success
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_green = bool(self.np_random.integers(2))
        return make_frame(GREEN if self.is_green else RED, 200), {}

    def step(self, action):
        assert self.action_space.contains(action)
        is_correct = bool(np.ravel(action)[0] > self.action_threshold) == self.is_green
        return (
            make_frame(BLUE, 200),
            self.reward * is_correct,
            True,
            False,
            {"is_success": is_correct} if self.reports_success else {},
        )


class VectorBanditEnv(ColorBanditEnv):
    """The bandit with its context as a number far from zero. Only render() returns the color."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = gym.spaces.Dict({"gauge": gym.spaces.Box(0, 2000, (1,))})

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def reset(self, **options):
        self.frame, info = super().reset(**options)
        return {"gauge": np.float32([1000 + self.is_green])}, info

    def step(self, action):
        self.frame, *result = super().step(action)
        return {"gauge": np.float32([1000])}, *result

    def render(self):
        return self.frame


class ClipPlaybackEnv(gym.Env):
    """Plays red and green clips of random length, whatever the action. Red ones terminate, green ones truncate."""

    observation_space = ColorBanditEnv.observation_space
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.ends_in_death = bool(self.np_random.integers(2))
        self.frames = list(
            make_fade(RED if self.ends_in_death else GREEN, self.np_random.integers(2, 9), self.np_random)
        )
        return self.frames.pop(0), {}

    def step(self, action):
        frame = self.frames.pop(0)
        is_last = not self.frames
        return frame, 2.0, is_last and self.ends_in_death, is_last and not self.ends_in_death, {"is_success": False}


gym.register("ColorBandit-v0", "tests.support.toy_envs:ColorBanditEnv")
gym.register("ClipPlayback-v0", "tests.support.toy_envs:ClipPlaybackEnv")
gym.register("VectorBandit-v0", "tests.support.toy_envs:VectorBanditEnv")
