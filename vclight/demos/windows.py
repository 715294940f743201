"""The dataset of sliding windows that a SMANN is fitted on, with their targets and augmentation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from vclight.demos.demonstration import Demonstration, compute_discounted_values
from vclight.frames.preprocessing import FramePreprocessor
from vclight.frames.resampling import validate_step_duration
from vclight.utils.errors import VclightError

BAD, NEUTRAL, GOOD = range(3)
NO_CLIP = -2
"""A `masked_clip_index` that matches no memory slot."""
OUTCOME_STEPS = 5
"""The number of final steps of a clip whose class is the clip's label. Every earlier window is NEUTRAL."""


@dataclass(frozen=True)
class WindowConfig:
    """How clips become windows, and how their targets and sampling weights are computed."""

    preprocessor: FramePreprocessor = FramePreprocessor()  # noqa: RUF009
    window: int = 3
    """Frames in a window."""
    fear_discount: float | None = None
    """The discount per step of a bad clip's value (Eq. 3). None is derived by `resolve_discounts`."""
    hope_discount: float | None = None
    """The same for a good clip."""
    shift: int = 0
    """Augmentation: the largest random translation, in pixels."""
    jitter: bool = False
    """Augmentation: random gaps of 0, 1 or 2 steps between frames, as an agent may be slower or faster."""
    mirror: bool = False
    """Augmentation: flip every second window of a batch horizontally."""
    max_fear_discount: float = 0.8
    """The upper bound on a derived `fear_discount`."""
    max_hope_discount: float = 0.985
    """The upper bound on a derived `hope_discount`."""
    initial_fear_fraction: float = 0.02
    """A derived `fear_discount` leaves at most this fraction of the value at the start of a clip of median length."""
    initial_hope_fraction: float = 1 / 3
    """The same for `hope_discount`."""
    fear_sampling_fraction: float = 0.25
    """The fraction of the sampling probability that is proportional to fear. The rest is uniform."""

    def resolve_discounts(self, clips: Sequence[PreprocessedClip]) -> Self:
        """Derive the discounts that are None from the lengths of `clips`.

        With the upper bounds, the first and last steps of a short clip would have similar targets.
        """

        def derive_discount(sign: int, max_discount: float, initial_fraction: float) -> float:
            step_counts = [max(len(clip.frames) - 1, OUTCOME_STEPS) for clip in clips if clip.value * sign > 0]
            if not step_counts:
                return max_discount
            return min(max_discount, round(initial_fraction ** (1 / float(np.median(step_counts))), 3))

        return replace(
            self,
            fear_discount=self.fear_discount or derive_discount(-1, self.max_fear_discount, self.initial_fear_fraction),
            hope_discount=self.hope_discount or derive_discount(1, self.max_hope_discount, self.initial_hope_fraction),
        )


@dataclass(frozen=True, eq=False)
class PreprocessedClip:
    """A demonstration whose `frames` are preprocessed: uint8 [T, size, size, C]."""

    frames: Tensor
    value: float
    trust: float
    name: str
    seconds_per_step: float | None

    @classmethod
    def from_demonstration(cls, demonstration: Demonstration, config: WindowConfig) -> PreprocessedClip:
        """Preprocess `demonstration` with `config`. Raise if it is shorter than a window."""
        if len(demonstration.frames) < config.window:
            raise VclightError(
                f"{demonstration.name} has {len(demonstration.frames)} frames, expected at least "
                f"model.window={config.window}. Use a longer clip or a smaller model.window."
            )
        frames = config.preprocessor(demonstration.frames)
        return cls(frames, demonstration.value, demonstration.trust, demonstration.name, demonstration.seconds_per_step)


class WindowBatch(NamedTuple):
    """B windows and their targets."""

    frames: Tensor  # uint8 [B, window, H, W, C]
    values: Tensor  # [B, 2]: the fear and hope targets (Eq. 3)
    label: Tensor  # [B]: BAD, NEUTRAL or GOOD
    clip_index: Tensor  # [B]: the source clip
    clip_label: Tensor  # [B]: the class of the source clip
    masked_clip_index: Tensor  # [B]: the clip whose memory slots are masked during fitting, or NO_CLIP


class WindowDataset:
    """Every complete window of `clips`. No window spans two clips.

    Args:
        clips: The preprocessed clips.
        config: The window length, discounts and augmentation.
        initial_hope: The hope target at the start of a bad clip. None is the median of that of the good clips.

    Attributes:
        frames: The frames of all clips, uint8 [frame_count, H, W, C].
        values, label, clip_index, clip_label, masked_clip_index: As in WindowBatch, with a row for each window.
        step_index: The index of each window's last frame in its clip, [window_count].
        trust: The trust of each window's clip, [window_count].
    """

    def __init__(
        self, clips: Sequence[PreprocessedClip], config: WindowConfig, initial_hope: float | None = None
    ) -> None:
        self.clips = list(clips)
        self.config = config.resolve_discounts(clips)
        self.frames = torch.cat([clip.frames for clip in clips])
        if initial_hope is None:
            initial_hopes = [self._discount_value(clip)[0] for clip in clips if clip.value > 0]
            initial_hope = float(np.median(initial_hopes or [0]))
        lengths = np.array([len(clip.frames) for clip in clips])
        clip_labels = np.sign([clip.value for clip in clips]).astype(int) + NEUTRAL

        # These arrays have a row for each frame.
        clip_index = np.repeat(np.arange(len(clips)), lengths)
        step_index = np.concatenate([np.arange(length) for length in lengths])
        values = np.concatenate([self._compute_targets(clip, initial_hope) for clip in clips])
        clip_label = clip_labels[clip_index]
        label = np.where(lengths[clip_index] - step_index <= OUTCOME_STEPS, clip_label, NEUTRAL)

        ends_window = step_index >= config.window - 1
        self._last_frame_index = torch.from_numpy(np.flatnonzero(ends_window))
        self.clip_index = torch.from_numpy(clip_index[ends_window])
        self.step_index = torch.from_numpy(step_index[ends_window])
        self.clip_label = torch.from_numpy(clip_label[ends_window])
        self.label = torch.from_numpy(label[ends_window])
        self.values = torch.from_numpy(values[ends_window]).float()
        self.trust = torch.tensor([clip.trust for clip in clips], dtype=torch.float32)[self.clip_index]
        # The only clip of a label is not masked: the model would learn to predict the opposite of what it reads.
        shares_label = torch.from_numpy(np.bincount(clip_labels)[clip_labels] > 1)
        self.masked_clip_index = torch.where(shares_label[self.clip_index], self.clip_index, NO_CLIP)

    def __len__(self) -> int:
        return len(self.clip_index)

    def _discount_value(self, clip: PreprocessedClip) -> np.ndarray:
        discount = self.config.fear_discount if clip.value < 0 else self.config.hope_discount
        assert discount
        return compute_discounted_values(clip.value, len(clip.frames), discount)

    def _compute_targets(self, clip: PreprocessedClip, initial_hope: float) -> np.ndarray:
        """Return the fear and hope targets, [T, 2]. A bad clip starts at `initial_hope`, and loses it as fear rises.

        Otherwise equal initial states would have different targets in good and bad clips. The model would separate
        them by spurious features, and the agent would stop wherever it saw the features of a good clip.
        """
        signed_values = self._discount_value(clip)
        hope = initial_hope * (1 - np.sqrt(signed_values / clip.value)) if clip.value < 0 else signed_values
        return np.column_stack([(-signed_values).clip(min=0), hope])

    @cached_property
    def sampling_weights(self) -> Tensor:
        """Probabilities, [window_count], that oversample the steps before a death, which are few and matter most."""
        fear = self.values[:, 0]
        uniform = torch.full_like(fear, 1 / len(self))
        return torch.lerp(uniform, fear / fear.sum(), self.config.fear_sampling_fraction) if fear.any() else uniform

    def get_batch(self, indices: Tensor) -> WindowBatch:
        """Return the windows at `indices`, [B], without augmentation."""
        frame_indices = self._last_frame_index[indices, None] + torch.arange(1 - self.config.window, 1)
        return self._create_batch(indices, self.frames[frame_indices])

    def sample_batch(self, window_count: int, generator: torch.Generator | None = None) -> WindowBatch:
        """Sample `window_count` augmented windows with replacement, using `generator`.

        The sampling probability is proportional to `sampling_weights * trust`. The targets are not scaled by `trust`.
        """
        weights = self.sampling_weights * self.trust
        indices = torch.multinomial(weights, window_count, replacement=True, generator=generator)
        shape = (window_count, self.config.window)
        gaps = torch.randint(3, shape, generator=generator) if self.config.jitter else torch.ones(shape)
        gaps[:, 0] = 0
        offsets = gaps.cumsum(1).flip(1).long().minimum(self.step_index[indices, None])
        frame_indices = self._last_frame_index[indices, None] - offsets
        y_shifts, x_shifts = torch.randint(2 * self.config.shift + 1, (2, window_count, 1), generator=generator)
        frames = self._shifted_frames[frame_indices.numpy(), y_shifts.numpy(), x_shifts.numpy()]
        if self.config.mirror:
            frames[::2] = frames[::2, :, :, ::-1]
        return self._create_batch(indices, torch.from_numpy(np.ascontiguousarray(frames)))

    @cached_property
    def _shifted_frames(self) -> np.ndarray:
        """A view [frame, y_shift, x_shift, H, W, C] of every translation of every frame."""
        shift = self.config.shift
        padded = np.pad(self.frames.numpy(), ((0, 0), (shift, shift), (shift, shift), (0, 0)), mode="edge")
        return np.lib.stride_tricks.sliding_window_view(padded, self.frames.shape[1:], axis=(1, 2, 3))[:, :, :, 0]

    def _create_batch(self, indices: Tensor, frames: Tensor) -> WindowBatch:
        return WindowBatch(
            frames,
            self.values[indices],
            self.label[indices],
            self.clip_index[indices],
            self.clip_label[indices],
            self.masked_clip_index[indices],
        )


def preprocess_clips(demonstrations: Iterable[Demonstration], config: WindowConfig) -> list[PreprocessedClip]:
    """Preprocess the `demonstrations` whose trust is above 0 with `config`. Raise if they have only one class."""
    clips = [
        PreprocessedClip.from_demonstration(demonstration, config)
        for demonstration in demonstrations
        if demonstration.trust > 0
    ]
    if not any(clip.value for clip in clips):
        raise VclightError("No demonstration has both a nonzero value and trust above 0. Add clips to bad/ or good/.")
    for previous, clip in pairwise(clip for clip in clips if clip.seconds_per_step):
        validate_step_duration(clip.seconds_per_step, clip.name, previous.seconds_per_step, previous.name)
    has_neutral_windows = any(not clip.value or len(clip.frames) - config.window >= OUTCOME_STEPS for clip in clips)
    if not has_neutral_windows and len({clip.value > 0 for clip in clips}) == 1:
        raise VclightError(
            f"Every demonstration has the same label and no window before its last {OUTCOME_STEPS} steps, "
            "so there is only one class. Use longer clips, or add some to safe/."
        )
    return clips
