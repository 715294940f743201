"""Temporal resampling of video to one frame for each step, and the limits on frame size and step duration."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

from vclight.utils.errors import VclightError

MAX_FRAME_SIDE = 8192
DEFAULT_FPS = 30
_MAX_DURATION_RATIO = 1.5
_TIMESTAMP_TOLERANCE_SECONDS = 0.002  # Containers round their timestamps, often to a millisecond.
_MAX_BOUNDARY_FRAME_AGE = 0.5  # Seconds. An older frame is a still image, which the segments on both sides show.


@dataclass(frozen=True)
class ResamplingConfig:
    """The step duration and frame size at which a clip is read."""

    seconds_per_step: float | None = None
    """The step duration to which video is resampled. None keeps every frame."""
    frame_size: int | None = None
    """Frames are resized to this many pixels a side. None keeps their size."""


@dataclass(frozen=True)
class TimeRange:
    """A segment, in seconds as a player shows them. It includes `start` and, unless `is_end_shared`, `end`."""

    start: float = 0.0
    end: float = math.inf
    is_end_shared: bool = False
    """Another segment starts at `end`, and owns the frame at that time."""


def validate_frame_size(source: object, *sides: int) -> None:
    """Raise if any of `sides`, in pixels, exceeds MAX_FRAME_SIDE. `source` names the clip in the error."""
    if max(sides) > MAX_FRAME_SIDE:
        raise VclightError(
            f"{source} has a side of {max(sides):,} pixels, and the limit is {MAX_FRAME_SIDE:,}. Downscale it."
        )


def validate_step_duration(duration: float | None, source: str, other_duration: float | None, other: str) -> None:
    """Raise if the step `duration` of `source` differs too much from the `other_duration` of `other`.

    Durations are in seconds, and None is unknown. Windows and discounts count steps, so a model that was fitted at one
    step duration misestimates speed and time at another.
    """
    if duration and other_duration and not 1 / _MAX_DURATION_RATIO <= duration / other_duration <= _MAX_DURATION_RATIO:
        raise VclightError(
            f"A step lasts {duration:.3g} s in {source}, and {other_duration:.3g} s in {other}. "
            "Record, fit and train with the same --env.id, or set --env.seconds_per_step (seconds_per_step in Python)."
        )


def resample_frames[T](
    timed_frames: Iterable[tuple[float, T]],
    seconds_per_step: float | None,
    time_range: TimeRange,
    timestamps: list[float] | None = None,
) -> Iterator[T]:
    """Yield the frame that is displayed at each step. The last frame is always kept, because it shows the outcome.

    Args:
        timed_frames: (seconds, frame) pairs in presentation order.
        seconds_per_step: The step duration. None keeps every frame.
        time_range: The segment to keep.
        timestamps: Receives the time of each yielded frame, in seconds.
    """
    for time, frame in _select_frames(timed_frames, seconds_per_step, time_range):
        if timestamps is not None:
            timestamps.append(time)
        yield frame


def _select_frames[T](
    timed_frames: Iterable[tuple[float, T]], seconds_per_step: float | None, time_range: TimeRange
) -> Iterator[tuple[float, T]]:
    """Zero-order hold: each step gets the latest frame whose time is not after the step's."""
    tolerance = _TIMESTAMP_TOLERANCE_SECONDS
    if time_range.is_end_shared:
        max_age = _MAX_BOUNDARY_FRAME_AGE if seconds_per_step else tolerance
        timed_frames = _stop_before_boundary(timed_frames, time_range.end, max_age)
    first_step_time = time_range.start
    step_count = 0
    current: tuple[float, T] | None = None
    is_current_pending = False  # It lies in `time_range`, and has not been yielded.
    for time, frame in timed_frames:
        if current is None:
            first_step_time = max(first_step_time, time)
        while seconds_per_step and current:
            step_time = first_step_time + step_count * seconds_per_step
            if step_time >= time - tolerance or step_time > time_range.end + tolerance:
                break
            yield current
            step_count += 1
            is_current_pending = False
        if time > time_range.end + tolerance:
            break
        current = time, frame
        is_current_pending = time >= time_range.start - tolerance
        if is_current_pending and not seconds_per_step:
            yield current
            is_current_pending = False
    if current and is_current_pending:
        yield current


def _stop_before_boundary[T](
    timed_frames: Iterable[tuple[float, T]], boundary: float, max_age: float
) -> Iterator[tuple[float, T]]:
    """Stop before the frame that is displayed at `boundary`, or after it if it is older than `max_age` seconds."""
    for (time, frame), (next_time, _) in pairwise(chain[tuple[float, Any]](timed_frames, [(math.inf, None)])):
        if next_time > boundary + _TIMESTAMP_TOLERANCE_SECONDS and time >= boundary - max_age:
            return
        yield time, frame
