from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from vclight import VclightError, read_demonstrations


@pytest.fixture(autouse=True)
def clip_directory(isolate_environment):
    Path("demos/bad/clip").mkdir(parents=True)


def read_levels():
    return read_demonstrations("demos")[0].frames[:, 0, 0, 0].tolist()


@pytest.mark.parametrize(
    "stems",
    [
        "0.0 0.05 0.1 0.15 0.2 1.0 9.95 10",
        "t_0.25s t_0.5s t_1s t_1.125s",
        "t=-0.1 t=-0.05 t=0.0 t=0.05",
        "frame-1 frame-2 frame-10",
        "frame.1 frame.2 frame.10",
        "1.1 1.2 1.9 1.10 1.11 2.1",
        "9.59.9 9.59.11 10.0.1",
        "1700000000.123456788 1700000000.123456789 1700000000.2",
        "a b c",
    ],
)
def test_images_are_sorted_by_the_numbers_in_their_names(stems):
    for index, stem in enumerate(stems.split()):
        Image.new("L", (8, 8), index).save(f"demos/bad/clip/{stem}.png")
    assert read_levels() == list(range(len(stems.split())))


def test_two_image_sequences_in_one_directory_are_rejected():
    for stem in ("rgb_0", "rgb_1", "depth_0", "depth_1"):
        Image.new("L", (8, 8)).save(f"demos/bad/clip/{stem}.png")
    with pytest.raises(VclightError, match="same frame number"):
        read_levels()


@pytest.mark.parametrize("value", [np.float32(0.4), np.int32(102), np.uint16(102 * 257), np.uint8(102)])
def test_pixel_formats_are_scaled_to_uint8(value):
    Image.fromarray(np.full((8, 8), value)).save("demos/bad/clip/0.tiff")
    assert read_levels() == [102]


@pytest.mark.parametrize("value", [np.float32(3.5), np.float32("nan"), np.int32(4000), np.int32(-1)])
def test_pixels_with_an_ambiguous_scale_are_rejected(value):
    Image.fromarray(np.full((8, 8), value)).save("demos/bad/clip/0.tiff")
    with pytest.raises(VclightError, match=r"0\.tiff has .* values from"):
        read_levels()


@pytest.mark.parametrize("suffix", ["tiff", "webp", "png"])
def test_multi_frame_image_is_not_reduced_to_its_first_frame(suffix):
    Image.new("L", (8, 8)).save(f"demos/bad/clip/0.{suffix}", save_all=True, append_images=[Image.new("L", (8, 8), 99)])
    with pytest.raises(VclightError, match="several frames"):
        read_levels()
