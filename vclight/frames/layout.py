"""The layout of image arrays: axis order, channels, frame stacks and value range. No other module infers it.

Clips, observations, render() and the wrapper's `frames` function all become uint8 RGB, [height, width, 3].
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from vclight.utils.errors import VclightError

MIN_IMAGE_SIDE = 16  # A smaller observation, such as MiniGrid's 7x7x3, holds category codes.
_CHANNEL_COUNTS = (1, 3, 4)
_DECLARED_RANGES = ((0, 1), (0, 255), (-1, 1), (-0.5, 0.5))
_MIN_PEAK_VALUE = 16  # Data that peaks between 1 and this value is in neither [0, 1] nor [0, 255].
_RANGE_TOLERANCE = 0.25  # Resampling filters overshoot. A fraction of the value range.

Shape = tuple[int, ...]
ValueRange = tuple[float, float]


def convert_to_rgb(image: np.ndarray) -> np.ndarray:
    """Convert a gray, RGB or RGBA `image`, [H, W] or [..., H, W, C], to [..., H, W, 3]."""
    image = np.atleast_3d(image)
    return image.repeat(3, -1) if image.shape[-1] == 1 else image[..., :3]


@dataclass(frozen=True)
class ImageLayout:
    """How an array stores one image. It holds plain values and no image size, so that a policy can store it.

    A frame stack is oldest first. It has a leading axis, or its frames are concatenated along the channel axis.
    """

    channels_first: bool = False
    channel_count: int = 3
    """Of one frame: 1 (gray), 3 (RGB) or 4 (RGBA)."""
    frame_count: int = 1
    value_range: ValueRange | None = None
    """The values of black and white. None is uint8."""

    def convert_stack(self, image: np.ndarray) -> np.ndarray:
        """Return all frames of `image`, as uint8 [frame_count, H, W, 3]."""
        return convert_to_rgb(self._convert_values(self._split_frames(image)))

    def convert_frame(self, image: np.ndarray) -> np.ndarray:
        """Return the newest frame of `image`, as uint8 [H, W, 3]."""
        if image.shape[2:] == (3,) and image.dtype == np.uint8 and self == _RGB_LAYOUT:  # The per-step fast path.
            return image
        return convert_to_rgb(self._convert_values(self._split_frames(image)[-1]))

    def _split_frames(self, image: np.ndarray) -> np.ndarray:
        """Return a view of `image` with shape [frame_count, H, W, channel_count]."""
        counts = self.frame_count, self.channel_count
        frames = image[..., None] if image.ndim == 2 else image
        if self.channels_first and image.ndim > 2:
            frames = np.moveaxis(frames, -3, -1)
        if frames.ndim == 3 and frames.shape[2] == counts[0] * counts[1]:
            return frames.reshape(*frames.shape[:2], *counts).transpose(2, 0, 1, 3)
        if frames.ndim == 4 and frames.shape[::3] == counts:
            return frames
        raise VclightError(
            f"The image has shape {list(image.shape)}, expected {counts[0]} frame(s) of {counts[1]} channel(s), "
            f"channels {'first' if self.channels_first else 'last'}. Return the declared layout at every step."
        )

    def _convert_values(self, frames: np.ndarray) -> np.ndarray:
        if self.value_range is None:
            if frames.dtype != np.uint8:
                raise VclightError(f"The image has dtype {frames.dtype}, expected uint8. Correct observation_space.")
            return frames
        low, high = self.value_range
        margin = _RANGE_TOLERANCE * (high - low)
        if not low - margin <= frames.min() <= frames.max() <= high + margin:
            raise VclightError(
                f"The image has values from {frames.min():g} to {frames.max():g}, expected {low:g} to {high:g}. "
                "Correct the bounds of observation_space, or return uint8."
            )
        return np.rint((frames.astype(np.float32) - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)


_RGB_LAYOUT = ImageLayout()


def _find_channel_axis(shape: Shape, stack_size: int | None = None) -> int | None:
    """-3 or -1, whichever is shorter than the image's height and width. None if neither is."""
    if len(shape) not in (3, 4):
        return None
    if shape[-3] < min(shape[-2:]) or (len(shape) == 3 and shape[0] == stack_size):
        return -3
    return -1 if shape[-1] < min(shape[-3:-1]) else None


def _infer_layout(
    shape: Shape, value_range: ValueRange | None, stack_size: int | None, channel_count: int | None
) -> ImageLayout | None:
    """None if `shape` is ambiguous: 4 channels are RGBA or 4 gray frames, and 6 are 2 RGB or 6 gray frames."""
    if len(shape) == 2:
        return ImageLayout(False, 1, 1, value_range)
    if (axis := _find_channel_axis(shape, stack_size)) is None:
        return None
    length = shape[axis]
    if len(shape) == 4:
        return ImageLayout(axis == -3, length, shape[0], value_range) if length in _CHANNEL_COUNTS else None
    if not channel_count and stack_size and length % stack_size == 0:
        channel_count = length // stack_size
    elif not channel_count and length in (1, 3):
        channel_count = length
    if not channel_count or channel_count not in _CHANNEL_COUNTS or length % channel_count:
        return None
    return ImageLayout(axis == -3, channel_count, length // channel_count, value_range)


def _get_bounds(space: spaces.Box) -> ValueRange:
    return float(space.low.min()), float(space.high.max())


def is_image_space(space: spaces.Space, stack_size: int | None = None) -> bool:
    """Whether `space` holds an image, and not a table of numbers. `stack_size` is that of a frame stack wrapper."""
    if not isinstance(space, spaces.Box):
        return False
    shape = space.shape
    if len(shape) == 2:
        has_pixel_values = space.dtype == np.uint8 or _get_bounds(space) == (0, 255)
        has_pixel_values |= space.low.dtype.kind == "f" and _get_bounds(space) == (0, 1)
        return min(shape) >= MIN_IMAGE_SIDE and shape[0] != stack_size and has_pixel_values
    if (axis := _find_channel_axis(shape, stack_size)) is None:
        return False
    sides = shape[-2:] if axis == -3 else shape[-3:-1]
    has_image_shape = min(sides) >= MIN_IMAGE_SIDE and (shape[axis] < MIN_IMAGE_SIDE or bool(stack_size))
    return has_image_shape and (space.dtype == np.uint8 or space.low.dtype.kind == "f" or space.high.max() == 255)


def infer_space_layout(
    space: spaces.Box, remedy: str, stack_size: int | None = None, channel_count: int | None = None
) -> ImageLayout:
    """Infer the layout of the image `space`.

    Args:
        space: A space for which `is_image_space` is true.
        remedy: The sentence of the error message that says how to resolve an ambiguous layout.
        stack_size: The frame count of a frame stack wrapper, if there is one.
        channel_count: The channels of one frame, if the user gave them. It overrides `stack_size`.
    """
    value_range = None if space.dtype == np.uint8 else _get_bounds(space)
    if value_range and value_range not in _DECLARED_RANGES:
        raise VclightError(
            f"The observed image {list(space.shape)} has bounds {list(value_range)}, so its scale is ambiguous. "
            "Declare [0, 1], [-1, 1] or [0, 255] in observation_space, or use FlattenObservation if it is no image."
        )
    if layout := _infer_layout(space.shape, value_range, stack_size, channel_count):
        return layout
    raise VclightError(
        f"The layout of the observed image {list(space.shape)} is unclear: its channels may be RGBA, or stacked gray "
        f"or RGB frames. {remedy} If it is no image, use FlattenObservation."
    )


def _infer_value_range(images: np.ndarray, name: object) -> ValueRange | None:
    if images.dtype == np.uint8:
        return None
    if images.dtype.kind in "iuf" and images.size and images.min() >= 0:
        if (peak := images.max()) <= 1 and images.dtype.kind == "f":
            return 0, 1
        if _MIN_PEAK_VALUE <= peak <= 255:
            return 0, 255
    raise VclightError(
        f"{name} has dtype {images.dtype}, and its scale is ambiguous. Use uint8, or floats from 0 to 1."
    )


def _detect_stack_size(images: np.ndarray, axis: int) -> int | None:
    """The frame count, if each image repeats the previous one shifted by one frame along `axis` of the image."""
    stacks = images if images.ndim == 5 else np.moveaxis(images, axis, 1)
    for shift in (1,) if images.ndim == 5 else (1, 3):
        is_shifted = (np.array_equal(new[:-shift], old[shift:]) for old, new in pairwise(stacks))
        if stacks.shape[1] > shift and all(is_shifted):
            # A clip without motion is no evidence.
            return stacks.shape[1] // shift if any((new != old).any() for old, new in pairwise(stacks)) else None
    return None


def _infer_data_layout(images: np.ndarray, name: object, channel_count: int | None = None) -> ImageLayout | None:
    """Infer the layout of consecutive `images`, [T, ...]. Their content resolves an ambiguous shape."""
    shape = images.shape[1:]
    stack_size = None
    if axis := _find_channel_axis(shape):
        stack_size = _detect_stack_size(images, axis)
        if shape[axis] == 4 and not stack_size and np.ptp(np.moveaxis(images, axis, 0)[3]) == 0:
            channel_count = 4  # A constant alpha channel.
    if len(shape) == 4 and len(images) > 1 and shape[0] > 1 and not stack_size:
        return None  # Several clips or cameras in one array.
    return _infer_layout(shape, _infer_value_range(images, name), stack_size, channel_count)


def convert_clip(array: np.ndarray, name: object) -> Iterator[np.ndarray]:
    """Yield uint8 [H, W, 3] for each step of `array`, [T, ...]. Of a frame stack, that is the newest frame.

    The layout is validated at the call, and the frames are converted during iteration. `name` is for errors.
    """
    is_one_image = array.ndim == 3 and (array.shape[0] in _CHANNEL_COUNTS or array.shape[2] in _CHANNEL_COUNTS)
    is_batch = array.ndim == 5 and len(array) == 1
    if array.ndim > 2 and array.size and not (is_one_image or is_batch) and (layout := _infer_data_layout(array, name)):
        return map(layout.convert_frame, array)
    raise VclightError(f"The layout of {name}, {list(array.shape)}, is unclear. Save [frames, height, width, 3].")


class FrameConverter:
    """Converts the images of a source that declares no space. The first image sets the layout."""

    def __init__(self, name: str, allow_stack: bool = True) -> None:
        """Without `allow_stack`, 4 channels are always RGBA. `name` is for errors."""
        self._name = name
        self._allow_stack = allow_stack
        self._layout: ImageLayout | None = None

    def __call__(self, image: Any) -> np.ndarray:
        """Convert `image` to uint8 [H, W, 3]."""
        try:
            array = np.asarray(image)
        except TypeError, ValueError:
            array = np.empty(0)
        is_array = array.ndim > 1 and array.size > 0
        if is_array and self._layout is None:
            channel_count = None if self._allow_stack or array.shape[-1] != 4 else 4
            layout = _infer_data_layout(array[None], f"The result of {self._name}", channel_count)
            self._layout = layout if layout and (self._allow_stack or layout.frame_count == 1) else None
        if not (is_array and self._layout):
            actual = f"shape {list(array.shape)}" if is_array else f"a {type(image).__name__}"
            raise VclightError(f"{self._name} returned {actual}, expected one image. Return uint8 [height, width, 3].")
        return self._layout.convert_frame(array)
