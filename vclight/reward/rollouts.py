"""Episode boundaries in a Collector's batches. A `postproc` sees no resets, and may be shared by several workers."""

from collections.abc import Hashable

import numpy as np
import torch
from tensordict import TensorDictBase
from torch import Tensor

from vclight.reward.computation import EpisodeState, RewardComputer
from vclight.utils.errors import VclightError

_MAX_SUSPENDED_EPISODES = 16_384
_MAX_SUSPENDED_BATCHES = 64
_MIN_ABRUPT_PIXEL_CHANGE = 64
_LAYOUT_ERROR = (
    "As a postproc, VicariousReward needs batches of shape [..., time] with consecutive steps of one environment in "
    "each row, which split_trajs, cat_results, preemptive_threshold and replay_buffer do not give. Append it to the "
    "environment instead: TransformedEnv(env, VicariousReward(smann)). For stored frames, use smann.score."
)
AUTO_RESET_ERROR = (
    "The environment's auto-reset replaces the last frame of each episode, which VicariousReward needs. Create it "
    "without auto_reset or native_autoreset. If its last frames are not replaced, pass has_terminal_frames=True."
)


def validate_batch_layout(batch: TensorDictBase) -> None:
    """Raise unless `batch` is unpadded and its last dimension is time."""
    if batch.names[-1:] != ["time"] or batch.get(("collector", "mask"), None) is not None:
        raise VclightError(_LAYOUT_ERROR)


def find_blank_frames(previous_frames: Tensor, frames: Tensor) -> Tensor:
    """Return whether each of the terminal `frames`, [N, H, W, C], is all 0 or all 255, TorchRL's fill values, [N].

    Raises:
        VclightError: If all of them are, and they differ abruptly from `previous_frames`, [N, H, W, C].
    """
    pixels = frames.flatten(1).float()
    previous_pixels = previous_frames.flatten(1).float()
    is_blank = (pixels.amax(1) == 0) | (pixels.amin(1) == 255)
    if is_blank.all() and ((pixels - previous_pixels).abs() >= _MIN_ABRUPT_PIXEL_CHANGE).any():
        raise VclightError(AUTO_RESET_ERROR)
    return is_blank


def validate_terminal_frames(frames: Tensor, next_frames: Tensor, done: Tensor, terminated: Tensor) -> bool:
    """Raise if an auto-reset replaced the terminal frames of a batch, and return whether one is provably intact.

    `frames` and `next_frames` are [B, T, H, W, C]. `done` and `terminated` are bool [B, T].
    """
    if find_blank_frames(frames[done], next_frames[done]).all():
        return False
    # With auto_reset_replace=False, the terminal frame is the first frame of the next episode.
    if (done[:, :-1] & _compare_frames(frames[:, 1:], next_frames[:, :-1])).any():
        return True
    if (terminated & _compare_frames(frames, next_frames))[:, :-1].any():
        raise VclightError(AUTO_RESET_ERROR)
    return False


def _compare_frames(first: Tensor, second: Tensor) -> Tensor:
    """Return whether frames differ. [B, T, ...] twice -> bool [B, T]. XOR is several times faster than `!=`."""
    difference = first.flatten(2).view(torch.uint8) ^ second.flatten(2).view(torch.uint8)
    return difference.amax(2) > 0 if difference.numel() else difference.any(2) > 0


class EpisodeTracker:
    """Matches each row of a batch with the episode that it continues, whichever earlier batch that was in.

    An episode's key is its trajectory id (or its row index, if ids are not tracked) and a hash of its latest frame.
    """

    def __init__(self) -> None:
        self._last_keys: list[Hashable] | None = None
        self._suspended_states: dict[Hashable, EpisodeState] = {}

    def find_episode_starts(
        self, computer: RewardComputer, batch: TensorDictBase, frames: Tensor, next_frames: Tensor
    ) -> np.ndarray:
        """Load the episodes that `batch` continues into `computer`, and return `is_init`, bool [B, T].

        `frames` and `next_frames`, [B, T, ...], are the frames before and after each step of `batch`.
        """
        done = batch.get(("next", "done")).reshape(frames.shape[:2])
        tracked_ids = batch.get(("collector", "traj_ids"), None)
        if tracked_ids is None:
            ids = torch.arange(len(done), device=done.device)[:, None].expand_as(done)
        else:
            ids = tracked_ids.reshape(done.shape)
        is_discontinuous = (ids[:, 1:] != ids[:, :-1]) | _compare_frames(frames[:, 1:], next_frames[:, :-1])
        if (is_discontinuous & ~done[:, :-1]).any():
            raise VclightError(_LAYOUT_ERROR)

        is_init = done.roll(1, 1).cpu().numpy()
        is_init[:, 0] = self._switch_episodes(computer, _compute_keys(ids[:, 0], frames[:, 0]))
        # With set_truncated, `done` is set although the episode continues. An episode that ends gets a new id.
        computer.last_done = done[:, -1].clone() if tracked_ids is None else torch.zeros_like(done[:, -1])
        self._last_keys = _compute_keys(ids[:, -1], next_frames[:, -1])
        return is_init

    def _switch_episodes(self, computer: RewardComputer, keys: list[Hashable]) -> list[bool]:
        """Suspend the episodes in `computer`, load those with `keys`, and return whether each key is new."""
        if computer.last_done is None:
            self._suspended_states.clear()
        else:
            # A resumed run has no `_last_keys`. It restores its environments, so each row continues.
            rows = zip(self._last_keys or keys, computer.get_episode_states(), computer.last_done.tolist(), strict=True)
            self._suspended_states |= {key: state for key, state, is_done in rows if not is_done}
        states = [self._suspended_states.pop(key, None) for key in keys]
        computer.set_episode_states(states)
        while len(self._suspended_states) > max(_MAX_SUSPENDED_EPISODES, _MAX_SUSPENDED_BATCHES * len(keys)):
            del self._suspended_states[next(iter(self._suspended_states))]
        return [state is None for state in states]


def _compute_keys(ids: Tensor, frames: Tensor) -> list[Hashable]:
    return [(index, hash(frame.tobytes())) for index, frame in zip(ids.tolist(), frames.cpu().numpy(), strict=True)]
