import numpy as np
import pytest
from gymnasium.spaces import Box

from vclight import VclightError
from vclight.frames.layout import FrameConverter, convert_clip, infer_space_layout, is_image_space

RGB = np.random.default_rng(0).integers(256, size=(9, 16, 20, 3), dtype=np.uint8)
GRAY = RGB[..., 0]
GRAY_AS_RGB = np.stack([GRAY] * 3, -1)
RGBA = np.pad(RGB, [(0, 0)] * 3 + [(0, 1)], constant_values=255)


def stack_frames(frames, count):
    """[T, ...] -> [T, count, ...], oldest first, padded with the first frame."""
    return frames[(np.arange(len(frames))[:, None] + np.arange(1 - count, 1)).clip(0)]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (RGB, RGB),
        (RGB.transpose(0, 3, 1, 2), RGB),
        (RGB / 255, RGB),
        (RGB.transpose(0, 3, 1, 2).astype(np.float32), RGB),
        (RGB.astype(np.int64), RGB),
        (RGBA, RGB),
        (RGBA.transpose(0, 3, 1, 2), RGB),
        (GRAY, GRAY_AS_RGB),
        (GRAY[:, None], GRAY_AS_RGB),
        (GRAY_AS_RGB, GRAY_AS_RGB),
        (stack_frames(GRAY, 3), GRAY_AS_RGB),
        (stack_frames(GRAY, 4), GRAY_AS_RGB),
        (stack_frames(GRAY, 4).transpose(0, 2, 3, 1), GRAY_AS_RGB),
        (stack_frames(RGB, 4), RGB),
        (stack_frames(RGB.transpose(0, 3, 1, 2), 3).reshape(9, 9, 16, 20), RGB),
    ],
)
def test_clip_in_any_layout_gives_its_newest_frames(array, expected):
    np.testing.assert_array_equal(list(convert_clip(array, "clip")), expected, strict=True)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (RGB[0], "unclear"),
        (GRAY[:3], "unclear"),
        (GRAY[0], "unclear"),
        (RGB[:0], "unclear"),
        (RGB[None], "unclear"),
        (np.stack([RGB, RGB[::-1]]), "unclear"),
        (stack_frames(GRAY, 4)[::2], "unclear"),
        (np.zeros((5, 8, 9, 6), np.uint8), "unclear"),
        (RGB / 64 - 2, "scale is ambiguous"),
        (RGB / 64, "scale is ambiguous"),
        (RGB * np.nan, "scale is ambiguous"),
        (RGB.astype(np.uint16) << 4, "scale is ambiguous"),
    ],
)
def test_ambiguous_clip_raises_at_the_call(array, message):
    with pytest.raises(VclightError, match=message):
        convert_clip(array, "clip")


@pytest.mark.parametrize(
    ("space", "stack_size"),
    [
        (Box(0, 255, (7, 7, 3), np.uint8), None),
        (Box(0, 255, (4, 7, 7, 3), np.uint8), 4),
        (Box(0, 255, (16, 128), np.uint8), 16),
        (Box(-np.inf, np.inf, (30, 20)), None),
        (Box(-1, 1, (30, 20)), None),
        (Box(0, 5, (20, 20, 1), np.int64), None),
        (Box(0, 1, (19, 19, 17)), None),
    ],
)
def test_numeric_table_is_not_an_image(space, stack_size):
    assert not is_image_space(space, stack_size)


@pytest.mark.parametrize(
    ("image", "bounds", "options", "expected"),
    [
        (RGB[0] / 127.5 - 1, (-1, 1), {}, RGB[:1]),
        (GRAY[0] / 255, (0, 1), {}, GRAY_AS_RGB[:1]),
        (RGB[0].transpose(2, 0, 1), (0, 255), {}, RGB[:1]),
        (GRAY[:3], (0, 255), {"stack_size": 3}, GRAY_AS_RGB[:3]),
        (GRAY[:4].transpose(1, 2, 0), (0, 255), {"channel_count": 1}, GRAY_AS_RGB[:4]),
        (RGBA[0], (0, 255), {"channel_count": 4}, RGB[:1]),
        (np.concatenate(RGB[:2], -1), (0, 255), {"stack_size": 2}, RGB[:2]),
        (RGB[:4].transpose(0, 3, 1, 2), (0, 255), {}, RGB[:4]),
    ],
)
def test_observation_gives_all_frames_oldest_first(image, bounds, options, expected):
    space = Box(*bounds, image.shape, image.dtype)
    assert is_image_space(space, options.get("stack_size"))
    layout = infer_space_layout(space, "", **options)
    np.testing.assert_array_equal(layout.convert_stack(image), expected, strict=True)
    np.testing.assert_array_equal(layout.convert_frame(image), expected[-1], strict=True)


@pytest.mark.parametrize(
    ("space", "image", "message"),
    [
        (Box(0, 255, (16, 20, 4), np.uint8), None, "unclear"),
        (Box(0, 255, (9, 16, 20), np.uint8), None, "unclear"),
        (Box(-np.inf, np.inf, (16, 20, 3)), None, "scale is ambiguous"),
        (Box(0, 1, (16, 20, 3)), RGB[0].astype(np.float32), "from 0 to 255, expected 0 to 1"),
        (Box(0, 255, (16, 20, 3), np.uint8), RGB[0] / 255, "float64, expected uint8"),
        (Box(0, 255, (16, 20, 3), np.uint8), RGB[0].transpose(2, 0, 1), r"shape \[3, 16, 20\]"),
    ],
)
def test_ambiguous_space_or_mismatched_observation_raises(space, image, message):
    with pytest.raises(VclightError, match=message):
        infer_space_layout(space, "").convert_frame(image)


def test_frame_converter_keeps_the_layout_of_the_first_image():
    convert = FrameConverter("source")
    np.testing.assert_array_equal(convert(RGB[0].astype(np.float32)), RGB[0])
    assert convert(np.ones((16, 20, 3), np.float32)).max() == 1
    with pytest.raises(VclightError, match=r"shape \[3, 16, 20\], expected 1 frame"):
        convert(np.ones((3, 16, 20), np.float32))
