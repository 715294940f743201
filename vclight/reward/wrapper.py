"""The vicarious reward as a Gymnasium wrapper, for any RL library."""

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch

from vclight.envs.observations import ObservationLayout, create_frame_reader
from vclight.envs.settings import EnvSettings
from vclight.envs.validation import convert_scalar
from vclight.frames.layout import FrameConverter
from vclight.reward.computation import REWARD_COMPONENT_KEYS, RewardComputer
from vclight.reward.rules import Rule
from vclight.smann.fitted import FittedSMANN
from vclight.utils.errors import VclightError


class VicariousRewardWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Returns the reward `extrinsic + alpha * vicarious` (Eq. 1).

    The unweighted parts are added to `info` as `extrinsic_reward` and `vicarious_reward`.

    Args:
        env: The environment to wrap.
        smann: From `load_smann` or `SMANN.frozen`. None is valid for the rules `constant` and `none`.
        rule: The name of a reward rule, or an instance of a custom one.
        frames: The source of the frame to score: "render", the key of an image in the observation, or a function of
            the observation. None is the observation's image if it has one, and otherwise `render()`. Of a frame stack,
            the newest frame is scored.
        **options: Settings of the `reward` group, such as `alpha`. `scale_extrinsic` is false by default.

    Attributes:
        streams: The `RewardComputer`, with the state of the episode.
    """

    def __init__(
        self,
        env: gym.Env,
        smann: FittedSMANN | None,
        rule: Rule | str = "goal_gradient",
        *,
        frames: str | Callable[[Any], np.ndarray] | None = None,
        **options: Any,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, smann=smann, rule=rule, frames=frames, _disable_deepcopy=True, **options
        )
        gym.Wrapper.__init__(self, env)
        self.streams = RewardComputer.from_options(smann, rule, options)
        self._get_image = frames if callable(frames) else None
        self._read_frame = _select_frame_reader(env, frames) if self.streams.settings.uses_smann else None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        """Reset the environment with `options`, and start the SMANN's window at its first frame."""
        observation, info = self.env.reset(**options)
        self.streams.reset(self._get_frames(observation))
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the environment with `action`, and replace its reward."""
        observation, extrinsic, terminated, truncated, info = self.env.step(action)
        extrinsic = convert_scalar("reward", extrinsic, float)
        rewards = self.streams.step(self._get_frames(observation), torch.tensor([extrinsic]))
        components = dict(zip(REWARD_COMPONENT_KEYS, (extrinsic, float(rewards.vicarious)), strict=True))
        return observation, float(rewards.total), terminated, truncated, info | components

    def _get_frames(self, observation: Any) -> torch.Tensor:
        """Return a batch of one frame, [1, H, W, 3], or [1, 0] if the rule reads no SMANN."""
        if self._read_frame is None:
            return torch.empty(1, 0)
        frame = self._read_frame(self._get_image(observation) if self._get_image else observation)
        return torch.from_numpy(frame[None].copy())


def _select_frame_reader(env: gym.Env, frames: str | Callable[[Any], np.ndarray] | None) -> Callable[[Any], np.ndarray]:
    if callable(frames):
        return FrameConverter("The frames function")
    try:
        layout = None if frames == "render" else ObservationLayout.from_env(env, EnvSettings(image=frames))
        return create_frame_reader(env, layout)
    except VclightError as error:
        raise VclightError(
            f'{error} For VicariousRewardWrapper, set frames= to "render", to the key of an image, or to a function '
            "that returns one frame."
        ) from None
