"""One image task in each layout that Gymnasium environments use."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.wrappers import FrameStackObservation, GrayscaleObservation, TransformObservation


class MovingBarEnv(gym.Env):
    """A bar moves left or right. The third action must name the direction, which no single frame shows."""

    observation_space = Box(0, 255, (16, 16, 3), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.column = 4 * self.np_random.integers(4)
        self.direction = self.np_random.integers(2)
        self.step_count = 0
        return self.draw_frame(), {}

    def step(self, action):
        self.step_count += 1
        self.column = (self.column + (4 if self.direction else -4)) % 16
        is_success = self.step_count == 3 and action == self.direction
        return self.draw_frame(), float(is_success), self.step_count == 3, False, {"is_success": is_success}

    def draw_frame(self):
        frame = np.full((16, 16, 3), (20, 40, 60), np.uint8)
        frame[:, self.column : self.column + 4] = (250, 150, 50)
        return frame


class SmallNetwork(torch.nn.Linear):
    """A policy network on the vector, small enough for a stored fixture."""

    def __init__(self, shapes):
        super().__init__(*shapes["vector"], 2)

    def forward(self, inputs):
        return super().forward(inputs["vector"])


def transpose_image(env, axes):
    space = env.observation_space
    transposed = Box(space.low.transpose(axes), space.high.transpose(axes), dtype=space.dtype)
    return TransformObservation(env, lambda image: image.transpose(axes), transposed)


def scale_image(env):
    return TransformObservation(env, lambda image: image / np.float32(255), Box(0, 1, env.observation_space.shape))


def add_alpha(env):
    space = Box(0, 255, (16, 16, 4), np.uint8)
    return TransformObservation(env, lambda image: np.dstack([image, np.full((16, 16), 255, np.uint8)]), space)


WRAPPERS = {
    "plain": lambda env: env,
    "channels_first": lambda env: transpose_image(env, (2, 0, 1)),
    "float": scale_image,
    "rgba": add_alpha,
    "rgb_stack": lambda env: FrameStackObservation(env, 2),
    "float_channels_first_stack": lambda env: FrameStackObservation(scale_image(transpose_image(env, (2, 0, 1))), 2),
    "float_gray": lambda env: scale_image(GrayscaleObservation(env)),
    "gray": GrayscaleObservation,
    "gray_stack": lambda env: FrameStackObservation(GrayscaleObservation(env), 3),
    "gray_channels_last_stack": lambda env: transpose_image(
        FrameStackObservation(GrayscaleObservation(env), 4), (1, 2, 0)
    ),
}


def make_moving_bar(layout="plain", integer_actions=False):
    env = WRAPPERS[layout](MovingBarEnv())
    if integer_actions:
        return gym.wrappers.TransformAction(env, lambda action: int(action[0] > 0), Box(-3, 3, (1,), np.int64))
    return env


ENV_ID = "tests.support.image_envs:MovingBar-v0"
gym.register("MovingBar-v0", "tests.support.image_envs:make_moving_bar")
