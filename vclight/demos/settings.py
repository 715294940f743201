"""The recording settings, and the limits on demonstrations."""

from typing import Any, Self

from pydantic import Field, model_validator

from vclight.config.base import Settings

MAX_CLIPS = 10_000
MAX_CLIP_STEPS = 200_000
MAX_TOTAL_STEPS = 1_000_000


class RecordSettings(Settings):
    """The `record` group: how many clips to record, and which frames to keep."""

    good: int = Field(default=26, ge=0, le=MAX_CLIPS)
    """The number of clips to record that end in success."""
    bad: int = Field(default=26, ge=0, le=MAX_CLIPS)
    """The number of clips to record that end in death."""
    safe: int = Field(default=0, ge=0, le=MAX_CLIPS)
    """The number of clips to record in which nothing happens, such as the first part of a successful episode."""
    frames: int | None = Field(default=None, ge=1)
    """Keep only this many frames from the end of each clip. None keeps the whole episode."""
    stride: int = Field(default=1, ge=1)
    """Keep the frame of every Nth step, counting back from the last."""
    env_kwargs: dict[str, Any] = Field(default={})
    """Overrides of env.kwargs for the demonstrator's environment, as in --record.env_kwargs.continuous=true."""

    @model_validator(mode="after")
    def _validate_clip_counts(self) -> Self:
        if self.good + self.bad == 0:
            raise ValueError("record.good and record.bad are both 0. Set at least one of them to 1 or more.")
        return self
