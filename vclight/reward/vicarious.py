"""The vicarious part of the reward, computed over sliding windows that continue from one call to the next."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from vclight.reward.rules import Rule
from vclight.runs.resume_checkpoint import Resumable
from vclight.smann.fitted import FittedSMANN
from vclight.smann.output import SMANNOutput
from vclight.smann.padding import compute_window_indices


class VicariousRewardComputer(Resumable):
    """Applies `rule` to the outputs of `smann`.

    It caches the features of each environment's last window, so that every frame is encoded once.
    """

    state_attributes = ("_window_state",)

    def __init__(self, smann: FittedSMANN, rule: Rule) -> None:
        self.smann = smann
        self.rule = rule
        self._window_state: tuple[Tensor, Tensor] | None = None  # Features, [B, window, F], and their values, [B].

    def compute_rewards(self, first_frames: Tensor, is_init: np.ndarray, frames: Tensor) -> tuple[Tensor, SMANNOutput]:
        """Advance each of B environments by T steps.

        Args:
            first_frames: The reset frame of each episode that starts, in the order of `is_init`, [N, H, W, C].
            is_init: Marks the first step of each episode, bool [B, T], with N true entries.
            frames: The frame after each step, [B, T, H, W, C].

        Returns:
            The rewards, [B, T], and the SMANN's output for the flattened `frames` and then `first_frames`, [B * T + N].
        """
        smann = self.smann
        window = smann.settings.window
        env_count, step_count = is_init.shape
        preprocessed = [smann.preprocessor(batch) for batch in (frames.flatten(0, 1), first_frames) if len(batch)]
        features = smann.encode(torch.cat(preprocessed))
        zero_state = features.new_zeros(env_count, window, features.shape[1]), features.new_zeros(env_count)
        cached_windows, cached_values = (tensor.to(smann.device) for tensor in self._window_state or zero_state)

        window_indices, previous_indices = _compute_indices(is_init, window)
        windows = torch.cat([features, cached_windows.flatten(0, 1)])[window_indices]
        smann_output = smann.evaluate_windows(windows)
        values = self.rule.value(smann_output)
        previous_values = torch.cat([values, cached_values.repeat_interleave(window)])[previous_indices]

        last_steps = slice(step_count - 1, is_init.size, step_count)
        self._window_state = windows[last_steps], values[last_steps]
        return self.rule.reward(values[: is_init.size], previous_values).view(env_count, step_count), smann_output

    def recompute_values(self) -> None:
        """Re-evaluate the cached windows, so that a change of the SMANN or the rule does not appear as reward."""
        if self._window_state:
            windows = self._window_state[0].to(self.smann.device)
            self._window_state = windows, self.rule.value(self.smann.evaluate_windows(windows))

    def get_window_states(self) -> list[tuple[Tensor, ...]]:
        """Return a copy of each environment's cached window features, [window, F], and their scalar value."""
        assert self._window_state
        return list(zip(*(tensor.clone() for tensor in self._window_state), strict=True))

    def set_window_states(self, states: Sequence[tuple[Tensor, ...] | None]) -> None:
        """Restore `states` from `get_window_states`. None marks an environment that starts a new episode."""
        self._window_state = None
        if placeholder := next(filter(None, states), None):  # A new episode never reads its cached window.
            windows, values = map(torch.stack, zip(*(state or placeholder for state in states), strict=True))
            self._window_state = windows, values


def _compute_indices(is_init: np.ndarray, window: int) -> tuple[Tensor, Tensor]:
    """Return the indices of each new frame's window, [B * T + N, window], and of the frame before each step, [B * T].

    They index the concatenation of the B * T step frames, the N first frames and the B * `window` cached frames.
    """
    env_count = len(is_init)
    frame_count = is_init.size + is_init.sum()
    step_indices = np.arange(is_init.size).reshape(is_init.shape)
    first_indices = np.full(is_init.shape, -1)
    first_indices[is_init] = np.arange(is_init.size, frame_count)
    cached_indices = frame_count + np.arange(env_count * window).reshape(env_count, window)

    # All frames in order of time, one environment after another.
    timeline = np.hstack([cached_indices, np.dstack([first_indices, step_indices]).reshape(env_count, -1)])
    timeline = timeline[timeline >= 0]
    times = timeline.argsort()[:frame_count]
    is_first = (is_init.size <= timeline) & (timeline < frame_count)
    start_times = np.maximum.accumulate(is_first * np.arange(len(timeline)))[times]

    window_times = compute_window_indices(torch.from_numpy(times), window, torch.from_numpy(start_times))
    return torch.from_numpy(timeline)[window_times], torch.from_numpy(timeline[times[: is_init.size] - 1])
