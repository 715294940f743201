"""The `env` group of settings."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from vclight.config.base import Settings

SuccessRule = Literal["info", "positive_reward", "terminated", "survived"]


class EnvSettings(Settings):
    """Which environment to create, and how to read its observations and outcomes."""

    id: str = "vclight/Sidewalk-v0"
    """A Gymnasium id, or module:Id to import a module first."""
    kwargs: dict[str, Any] = Field(default={})
    """Keyword arguments of the environment, as in --env.kwargs.continuous=true."""
    success: SuccessRule | None = None
    """What counts as success: info (info["is_success"]), positive_reward (terminates on one), terminated, or survived
    (reaches the time limit). None is info."""
    watch: Literal["auto", "observation", "render"] = "auto"
    """Source of the SMANN's frames. auto is the observation's image if it has one, and otherwise render()."""
    image: str | None = None
    """The key of the image to use, in an observation that has several."""
    image_channels: int | None = Field(default=None, ge=1, le=4)
    """Channels in one frame of that image, if its shape is ambiguous: 1 (gray), 3 (RGB) or 4 (RGBA)."""
    max_episode_steps: int | None = Field(default=None, ge=1)
    """Truncate each episode at this step. None is the environment's TimeLimit, or 10,000 if it has none."""
    seconds_per_step: float | None = Field(default=None, gt=0)
    """Duration of a step in seconds, to which video is resampled. None is 1 / render_fps of the environment."""
    death_penalty: float = Field(default=0.0, ge=0)
    """Subtracted from the environment's reward at each death in training, as a reward-shaping baseline."""
    workers: int | None = Field(default=None, ge=1, le=256)
    """Number of processes that step the environments, including the main one. None is one per core."""
    timeout: float = Field(default=120.0, gt=0, le=1_000_000)
    """Seconds to wait for a worker process to reset or step its environments, before the run stops with an error."""
    adapter_version: int = Field(default=2, ge=1, le=2)
    """1 reads images, integer actions and seeds as vclight 0.1 did. Runs of that release get it automatically."""

    @model_validator(mode="after")
    def _validate_time_limit(self) -> Self:
        kwargs_limit = self.kwargs.get("max_episode_steps", self.max_episode_steps)
        if self.max_episode_steps and kwargs_limit != self.max_episode_steps:
            raise ValueError(
                f"env.max_episode_steps={self.max_episode_steps} differs from "
                f"env.kwargs.max_episode_steps={kwargs_limit}. Remove the latter."
            )
        return self

    def narrow_seed(self, seed: int) -> int:
        """Reduce `seed` to a signed 32-bit integer, which RandomState and many simulators require of `reset`."""
        return seed if self.adapter_version == 1 else seed % 2**31
