"""Settings of W&B tracking."""

from typing import Literal

from pydantic import Field

from vclight.config.base import Settings


class WandbSettings(Settings):
    """The `wandb` group: whether and where a run is logged."""

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """The W&B mode. auto uses WANDB_MODE if it is set, and otherwise online if you are logged in, else offline."""
    project: str | None = Field(default=None, pattern=r"^[^/\\#?%:]+$", max_length=128)
    """The W&B project. None uses WANDB_PROJECT if it is set, and otherwise vclight."""
    entity: str | None = None
    """The W&B team or user."""
    group: str | None = None
    """A name under which W&B groups this run with others."""
    footage: bool = False
    """Upload the evaluation video of any environment. By default, only that of a built-in one is uploaded."""
