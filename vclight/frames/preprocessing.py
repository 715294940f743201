"""Frame preprocessing, shared by demonstrations, training, scoring and export."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vclight.utils.errors import VclightError

_LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601


@dataclass(frozen=True)
class FramePreprocessor:
    """Resizes frames to `size` pixels a side, and converts them to one channel if `grayscale`."""

    size: int = 32
    grayscale: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        """The (H, W, C) of a preprocessed frame."""
        return self.size, self.size, 1 if self.grayscale else 3

    @property
    def network_shape(self) -> tuple[int, int, int]:
        """The (C, H, W) of an encoder's input."""
        return self.shape[-1], self.size, self.size

    def __call__(self, frames: Tensor | np.ndarray) -> Tensor:
        """`frames`: uint8 RGB [..., H, W, 3] -> uint8 [..., size, size, C]. Preprocessed frames pass unchanged."""
        if not isinstance(frames, Tensor):
            frames = torch.from_numpy(np.require(frames, requirements=["C", "W"]))
        if frames.dtype == torch.uint8 and frames.shape[-3:] == self.shape:
            return frames
        if frames.dtype != torch.uint8 or frames.ndim < 3 or frames.shape[-1] != 3:
            raise VclightError(
                f"Frames must be uint8 RGB, [..., height, width, 3], got {frames.dtype} {list(frames.shape)}. "
                "Pass the raw frames, before any scaling or ToTensorImage."
            )
        # Only the CPU kernel resizes uint8. Using it also makes the pixels independent of the model's device.
        images = self.resize_images(frames.cpu().reshape(-1, *frames.shape[-3:]))
        return images.reshape(*frames.shape[:-3], *self.shape).to(frames.device)

    def preprocess_stack(self, stacks: Tensor | np.ndarray) -> Tensor:
        """`stacks`: uint8 RGB [..., T, H, W, 3] -> uint8 [..., size, size, T * C], oldest frame first."""
        return self(stacks).movedim(-4, -2).flatten(-2)

    def resize_images(self, images: Tensor) -> Tensor:
        """`images`: RGB [N, H, W, 3] -> [N, size, size, C], of the same dtype."""
        resized = F.interpolate(images.permute(0, 3, 1, 2), (self.size, self.size), mode="bilinear", antialias=True)
        resized = resized.permute(0, 2, 3, 1)
        return (
            (resized.float() @ torch.tensor(_LUMA_WEIGHTS)[:, None]).round().to(images.dtype)
            if self.grayscale
            else resized
        )


def to_network_input(frames: Tensor, mean_frame: Tensor, gain: Tensor) -> Tensor:
    """Return `(frames - mean_frame) * gain`. uint8 [N, H, W, C] -> float [N, C, H, W]. No other code scales pixels."""
    return frames.float().sub_(mean_frame).mul_(gain).permute(0, 3, 1, 2)
