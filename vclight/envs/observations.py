"""Splitting an observation of any structure into an image, a flat vector, or both."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import getitem
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

from vclight.envs.settings import EnvSettings
from vclight.envs.validation import find_wrappers
from vclight.frames.images import downsample_image
from vclight.frames.layout import (
    MIN_IMAGE_SIDE,
    FrameConverter,
    ImageLayout,
    convert_to_rgb,
    infer_space_layout,
    is_image_space,
)
from vclight.utils.errors import VclightError, get_first_line

PIXELS = "pixels"
VECTOR = "vector"
RENDERED = "rendered"
FRAME_STACK = "frame_stack"

KeyPath = tuple[str | int, ...]
"""The keys and indices that lead to a leaf of a nested observation."""


def _iterate_leaves(space: gym.Space, key_path: KeyPath = ()) -> Iterator[tuple[KeyPath, gym.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, subspace in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _iterate_leaves(subspace, (*key_path, key))
    else:
        yield key_path, space


def _is_version_1_image(space: gym.Space) -> bool:
    """Adapter version 1 flattens every other image into the vector, and reads 4 channels as RGBA."""
    shape = space.shape or ()
    has_image_shape = len(shape) in (2, 3) and min(shape[:2]) >= MIN_IMAGE_SIDE and shape[2:] in ((), (1,), (3,), (4,))
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and has_image_shape


@dataclass(frozen=True)
class ObservationLayout:
    """The locations of the image and the vector parts in an observation. The fields are stored in `policy.pt`."""

    image_key_path: KeyPath | None = ()
    """None if there is no image."""
    vector_entries: tuple[tuple[KeyPath, tuple[int, int] | None], ...] = ()
    """The key path of each part of the vector, with `(start, n)` for a Discrete space, which is one-hot encoded."""
    vector_size: int = 0
    image_layout: ImageLayout | None = None
    """None is uint8 gray, RGB or RGBA, channels last."""
    adapter_version: int = 2

    @classmethod
    def from_env(cls, env: gym.Env, settings: EnvSettings) -> Self:
        """Infer the layout of `env` under `settings`. A FrameStackObservation wrapper resolves ambiguous shapes."""
        stack_size = next((wrapper.stack_size for wrapper in find_wrappers(env, FrameStackObservation)), None)
        return cls.from_space(
            env.observation_space, settings.image, stack_size, settings.image_channels, settings.adapter_version
        )

    @classmethod
    def from_space(
        cls,
        space: gym.Space,
        image_key: str | None = None,
        stack_size: int | None = None,
        channel_count: int | None = None,
        adapter_version: int = 2,
    ) -> Self:
        """Infer the layout of an observation space. Text, graph and sequence spaces are ignored.

        Args:
            space: The observation space.
            image_key: The dotted key of the image to use, if there are several (`env.image`).
            stack_size: The number of stacked frames, if known.
            channel_count: The channels of one frame, if the shape is ambiguous (`env.image_channels`).
            adapter_version: 1 recognizes only the images that release 0.1.0 did.
        """
        leaves: dict[KeyPath, Any] = dict(_iterate_leaves(space))
        is_image = _is_version_1_image if adapter_version == 1 else partial(is_image_space, stack_size=stack_size)
        images = {".".join(map(str, key_path)): key_path for key_path, leaf in leaves.items() if is_image(leaf)}
        if image_key not in images and (image_key or len(images) > 1):
            raise VclightError(
                f"env.image is {image_key!r}, but the observation's images are {list(images)}. Choose one, or unset it."
                if image_key
                else f"The observation has several images, {list(images)}. Choose one with --env.image."
            )
        vector_leaves = {
            key_path: leaf
            for key_path, leaf in leaves.items()
            if key_path not in images.values()
            and isinstance(leaf, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
        }
        if not images and not vector_leaves:
            raise VclightError(f"The observation space {space} has no images or numbers. Add an ObservationWrapper.")
        vector_entries = tuple(
            (key_path, (int(leaf.start), int(leaf.n)) if isinstance(leaf, spaces.Discrete) else None)
            for key_path, leaf in vector_leaves.items()
        )
        vector_size = sum(
            discrete[1] if discrete else int(np.prod(vector_leaves[key_path].shape or ()))
            for key_path, discrete in vector_entries
        )
        image_key_path = images[image_key] if image_key else next(iter(images.values()), None)
        image_layout = None
        if image_key_path is not None and adapter_version > 1:
            remedy = "Set --env.image_channels to the channels of one frame: 1 (gray), 3 (RGB) or 4 (RGBA)."
            image_layout = infer_space_layout(leaves[image_key_path], remedy, stack_size, channel_count)
        return cls(image_key_path, vector_entries, vector_size, image_layout, adapter_version)

    @property
    def frame_count(self) -> int:
        """The number of frames stacked in the image."""
        return self.image_layout.frame_count if self.image_layout else 1

    def __call__(self, observation: Any) -> dict[str, np.ndarray]:
        """Split `observation` into those of these arrays that it has.

        `pixels` is the newest frame, uint8 [H, W, 3]. `frame_stack` has all frames, [frames, H, W, 3], if there are
        several. `vector` is float32 [vector_size].
        """
        arrays = {}
        try:
            if self.image_layout and self.image_layout.frame_count > 1:
                arrays[FRAME_STACK] = self.image_layout.convert_stack(self._get_image(observation))
                arrays[PIXELS] = arrays[FRAME_STACK][-1]
            elif self.image_key_path is not None:
                arrays[PIXELS] = self.extract_frame(observation)
            if self.vector_entries:
                parts = [_flatten_entry(observation, *entry) for entry in self.vector_entries]
                arrays[VECTOR] = np.concatenate(parts, dtype=np.float32)
                if arrays[VECTOR].shape != (self.vector_size,):
                    raise ValueError(f"it has {arrays[VECTOR].size} numbers, expected {self.vector_size}")
        except (LookupError, TypeError, ValueError) as error:
            raise _create_mismatch_error(error) from error
        return arrays

    def extract_frame(self, observation: Any) -> np.ndarray:
        """Return the newest frame of `observation`, uint8 [H, W, 3]."""
        image = self._get_image(observation)
        return self.image_layout.convert_frame(image) if self.image_layout else convert_to_rgb(image)

    def _get_image(self, observation: Any) -> np.ndarray:
        try:
            return np.asarray(reduce(getitem, self.image_key_path or (), observation))
        except (LookupError, TypeError, ValueError) as error:
            raise _create_mismatch_error(error) from error


def _flatten_entry(observation: Any, key_path: KeyPath, discrete_range: tuple[int, int] | None) -> np.ndarray:
    value = reduce(getitem, key_path, observation)
    if discrete_range is None:
        return np.ravel(value)
    start, count = discrete_range
    return np.arange(start, start + count) == value


def _create_mismatch_error(error: Exception) -> VclightError:
    problem = f"it has no key {error}" if isinstance(error, KeyError) else get_first_line(error)
    return VclightError(f"The observation does not match observation_space: {problem}. Correct one of the two.")


class DictObservationWrapper(gym.ObservationWrapper):
    """Observes the dictionary that `layout` extracts and, with `render`, the frame from `render()` as `rendered`."""

    def __init__(self, env: gym.Env, layout: ObservationLayout, render: bool) -> None:
        super().__init__(env)
        self.layout = layout
        self._read_frame = create_frame_reader(env, None) if render else None
        self._shapes: list[tuple[int, ...]] | None = None

    def observation(self, observation: Any) -> dict[str, np.ndarray]:
        """Convert `observation`. Raise if its shapes differ from those of the first one."""
        arrays = self.layout(observation)
        if self._read_frame:
            arrays[RENDERED] = self._read_frame(observation)
        shapes = [array.shape for array in arrays.values()]
        self._shapes = self._shapes or shapes
        if shapes != self._shapes:
            raise create_frame_size_error([*self._shapes, *shapes])
        return arrays


def create_frame_size_error(shapes: Iterable[tuple[int, ...]]) -> VclightError:
    """Create the error for frames of different sizes. Those of `shapes` that are not images are ignored."""
    sizes = ", ".join(dict.fromkeys(f"{shape[-3]}x{shape[-2]}" for shape in shapes if len(shape) > 2))
    return VclightError(f"The environment's frames vary in size: {sizes}. Return one size at every step.")


def create_frame_reader(env: gym.Env, layout: ObservationLayout | None) -> Callable[[Any], np.ndarray]:
    """Create a function from an observation to uint8 [H, W, 3]: the image in `layout`, or else `env.render()`."""
    if layout is not None and layout.image_key_path is not None:
        return layout.extract_frame
    return partial(_render_frame, env, FrameConverter("render()", allow_stack=False))


def _render_frame(env: gym.Env, convert_frame: FrameConverter, _: Any) -> np.ndarray:
    if env.render_mode != "rgb_array":
        raise VclightError(
            f'render() gives no frame with render_mode={env.render_mode!r}. Use render_mode="rgb_array".'
        )
    try:
        return downsample_image(convert_frame(env.render()))
    except NotImplementedError:
        raise VclightError("The environment has no render(). Make it return uint8 [height, width, 3].") from None
