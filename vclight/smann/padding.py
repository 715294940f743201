"""First-frame padding of the sliding windows that a SMANN reads."""

import torch
from torch import Tensor


def compute_window_indices(last_indices: Tensor, window: int, first_indices: Tensor | int = 0) -> Tensor:
    """Return the frame indices of each window, oldest first. An episode's first frame pads the windows at its start.

    Args:
        last_indices: Index of the last frame of each window, [...].
        window: Frames in a window.
        first_indices: Index of the first frame of each window's episode, [...], or one index for all.

    Returns:
        Indices, [..., window].
    """
    indices = last_indices[..., None] + torch.arange(1 - window, 1, device=last_indices.device)
    return indices.clamp(min=first_indices[..., None] if isinstance(first_indices, Tensor) else first_indices)
