"""Recording the frames of episodes in one environment."""

from typing import Any, Self

import numpy as np

from vclight.demos.demonstration import CLIP_LABEL_VALUES, Demonstration
from vclight.demos.settings import MAX_CLIP_STEPS, RecordSettings
from vclight.envs.factory import get_env_info, make_env
from vclight.envs.observations import RENDERED, create_frame_reader, create_frame_size_error
from vclight.envs.outcomes import Outcome, classify_outcome
from vclight.envs.settings import EnvSettings
from vclight.frames.images import downsample_image


class EpisodeRecorder:
    """Steps one environment and records its frames. A clip keeps no actions, rewards or other observations.

    Args:
        env: The environment. `settings.env_kwargs` overrides its `kwargs`.
        settings: Which frames a clip keeps.
        demonstrator: The name to store in each clip.

    Attributes:
        frames: The frames of the current episode, each uint8 [H, W, 3].
        observation: The latest observation, for the demonstrator's policy.
        outcome: How the episode ended. None while it runs.
    """

    def __init__(self, env: EnvSettings, settings: RecordSettings, demonstrator: str) -> None:
        env = env.model_copy(update={"kwargs": env.kwargs | settings.env_kwargs})
        self.settings = settings
        self._demonstrator = demonstrator
        self.env_info = get_env_info(env)
        self.env = make_env(env, render=self.env_info.reward_frame_key == RENDERED)
        self._read_frame = create_frame_reader(
            self.env, None if self.env_info.reward_frame_key == RENDERED else self.env_info.layout
        )
        self._narrow_seed = env.narrow_seed
        self.frames: list[np.ndarray] = []
        self.observation: Any = None
        self.outcome: Outcome | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.env.close()

    def reset(self, seed: int) -> None:
        """Discard the recorded frames, and start an episode from `seed`."""
        self.frames = []
        self.outcome = None
        self._append_frame(self.env.reset(seed=self._narrow_seed(seed))[0])

    def step(self, action: Any) -> None:
        """Take `action` and record the next frame. Sets `outcome` at the end of the episode."""
        observation, _, terminated, truncated, info = self.env.step(action)
        self._append_frame(observation)
        if terminated or truncated or len(self.frames) == MAX_CLIP_STEPS:
            self.outcome = classify_outcome(info["is_success"], terminated)

    def _append_frame(self, observation: Any) -> None:
        self.observation = observation
        self.frames.append(np.array(downsample_image(self._read_frame(observation))))
        if self.frames[-1].shape != self.frames[0].shape:
            raise create_frame_size_error(frame.shape for frame in self.frames)

    @property
    def is_long_enough(self) -> bool:
        """Whether there are enough frames for `record.frames` and `record.stride`, and at least 3."""
        return len(self.frames) >= max((self.settings.frames or 1) * self.settings.stride, 3)

    def create_demonstration(self, clip_label: str, index: int) -> Demonstration:
        """Return the episode as clip number `index` of `clip_label`, which is `bad`, `good` or `safe`."""
        frames = self.frames[:: -self.settings.stride][: self.settings.frames][::-1]
        return Demonstration(
            np.stack(frames),
            CLIP_LABEL_VALUES[clip_label],
            name=f"{clip_label}/{index:03}.npz",
            demonstrator=self._demonstrator,
            seconds_per_step=self.env_info.seconds_per_step,
        )
