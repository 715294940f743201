"""A demonstration: frames and a signed value, without actions or rewards."""

import math
from dataclasses import dataclass

import numpy as np

from vclight.utils.errors import VclightError

CLIP_LABEL_VALUES = {"bad": -1.0, "good": 1.0, "safe": 0.0}


@dataclass(frozen=True, eq=False)
class Demonstration:
    """One labeled clip."""

    frames: np.ndarray
    """uint8 RGB [T, H, W, 3], a frame for each step, ending with the outcome."""
    value: float
    """The value of the outcome: negative if it is bad, positive if it is good, and 0 if nothing happens."""
    trust: float = 1.0
    """The clip's weight relative to the others, from 0 to 1 (k in Eq. 3)."""
    name: str = "a demonstration"
    """Identifies the clip in scores and messages. `save_demonstration` uses it as a relative path."""
    demonstrator: str = ""
    """Who made the clip. With `--experience`, trust is estimated for each name."""
    seconds_per_step: float | None = None
    """The step duration. None if it is unknown."""

    def __post_init__(self) -> None:
        frames = self.frames
        if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[-1] != 3 or not frames.size:
            raise VclightError(
                f"{self.name} has {frames.dtype} frames of shape {list(frames.shape)}. "
                "Pass at least one uint8 RGB frame, as [frames, height, width, 3]."
            )
        if not math.isfinite(self.value):
            raise VclightError(f"{self.name} has value={self.value}. Use a finite number, such as -1 or 1.")
        if not 0 <= self.trust <= 1:
            raise VclightError(f"{self.name} has trust={self.trust}. Use a number from 0 to 1.")

    @property
    def verdict(self) -> str:
        """The clip label: `bad`, `good` or `safe`, from the sign of `value`."""
        return "bad" if self.value < 0 else "good" if self.value > 0 else "safe"


def compute_discounted_values(value: float, length: int, discount: float) -> np.ndarray:
    """Eq. 3 at a trust of 1: `value * discount ** steps_to_end` for each step of a clip. Returns [length]."""
    return value * discount ** np.arange(length - 1, -1, -1)
