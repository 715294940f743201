"""Conversion from the policy's actions to those of an environment's action space."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor


def to_env_actions[A: (np.ndarray, Tensor)](actions: A, space: gym.Space, adapter_version: int = 2) -> A:
    """Scale the policy's `actions` to `space`, and clip them to its bounds. Tensor inputs can be exported to ONNX.

    Args:
        actions: Indices from 0, [N], for a Discrete space. For a Box, [N, size], where [-1, 1] spans each bounded
            dimension; other dimensions are not scaled.
        space: A Discrete or a Box.
        adapter_version: Version 2 rounds the actions of an integer Box. Version 1 leaves them to be truncated.

    Returns:
        [N, *space.shape]. An array has the dtype of `space`. A tensor keeps its dtype, or is int64 if rounded.
    """
    if isinstance(space, gym.spaces.Discrete):
        return actions + int(space.start)
    assert isinstance(space, gym.spaces.Box)
    box: gym.spaces.Box = space
    convert: Any = np.asarray
    if isinstance(actions, Tensor):
        convert = partial(torch.tensor, dtype=actions.dtype, device=actions.device)
    low, high, min_action, max_action = map(convert, (*_get_scaling_range(box), box.low, box.high))
    scaled = (low + (actions.reshape(-1, *space.shape) + 1) / 2 * (high - low)).clip(min_action, max_action)
    is_rounded = space.low.dtype.kind != "f" and adapter_version > 1
    if isinstance(actions, Tensor):
        return scaled.round().long() if is_rounded else scaled
    return (scaled.round() if is_rounded else scaled).astype(space.dtype)


def get_neutral_action(space: gym.spaces.Box) -> np.ndarray:
    """Return the policy action, [size], that `to_env_actions` maps to the point of `space` nearest to zero."""
    low, high = _get_scaling_range(space)
    return (2 * (np.clip(0, low, high) - low) / np.maximum(high - low, 1e-12) - 1).ravel()


def _get_scaling_range(space: gym.spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the values to which the policy actions -1 and 1 map."""
    is_bounded = space.bounded_below & space.bounded_above
    dtype = np.promote_types(space.low.dtype, np.float32)  # high - low overflows a small integer type.
    return np.where(is_bounded, space.low.astype(dtype), -1), np.where(is_bounded, space.high.astype(dtype), 1)
