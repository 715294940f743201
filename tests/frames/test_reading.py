from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from tests.support.synthetic import write_ramp_video
from vclight import VclightError
from vclight.frames.preprocessing import FramePreprocessor
from vclight.frames.reading import read_frames
from vclight.frames.resampling import ResamplingConfig, TimeRange, resample_frames
from vclight.frames.video_writer import write_video

NO_RESAMPLING = ResamplingConfig()


def read_frame_indices(path, resampling=NO_RESAMPLING, *time_range):
    """Return the index of each frame that is read from a ramp video."""
    return [round(frame.mean() / 8) for frame in read_frames(Path(path), resampling, TimeRange(*time_range))]


@pytest.mark.parametrize(
    ("seconds_per_step", "time_range", "expected"),
    [
        (1.0, (), "abbbde"),
        (2.0, (), "abde"),
        (None, (), "abcde"),
        (1.0, (2, 4), "bbd"),
        (1.0, (1, 3.6), "bbbc"),
        (None, (1, 4), "bcd"),
        (1.0, (9, 10), ""),
    ],
)
def test_each_step_gets_the_displayed_frame_and_the_last_frame_is_kept(seconds_per_step, time_range, expected):
    timed_frames = zip([0, 1.001, 3.5, 3.9, 4.4], "abcde", strict=True)
    assert "".join(resample_frames(timed_frames, seconds_per_step, TimeRange(*time_range))) == expected


@pytest.mark.parametrize("name", ["a.mp4", "a b é.MOV", "a.mkv", "a.webm", "a.avi", "a.gif"])
def test_each_container_is_resampled_by_time(name):
    write_ramp_video(name)
    assert read_frame_indices(name) == list(range(30))
    assert read_frame_indices(name, ResamplingConfig(0.3, frame_size=8)) == [*range(0, 30, 3), 29]
    assert read_frame_indices(name, ResamplingConfig(0.05), 1.5, 1.7) == [15, 15, 16, 16, 17]
    with pytest.raises(VclightError, match="Correct its end"):
        read_frame_indices(name, NO_RESAMPLING, 0, 9)


def test_variable_frame_rate_is_resampled_by_timestamp():
    write_ramp_video("a.mkv", times=[0, 1, 2, 8, 9])
    assert read_frame_indices("a.mkv", ResamplingConfig(0.2)) == [0, 2, 2, 2, 3, 4]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm", "a.avi", "a.mts", "a.gif"])
@pytest.mark.parametrize("kept_fraction", [0, 0.6])
def test_truncated_video_is_reported(name, kept_fraction):
    write_ramp_video(name, noise=6)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(kept_fraction * len(content))])
    with pytest.raises(VclightError, match=f"{name} is corrupt"):
        read_frame_indices(name)


@pytest.mark.parametrize("name", ["a.avi", "a.ts", "a.mpg"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_playlist_with_a_video_suffix_opens_no_other_file(name, playlist):
    write_ramp_video("other.ts")
    Path(name).write_text(playlist)
    with pytest.raises(VclightError, match="not a video"):
        read_frame_indices(name)


def test_mixed_image_formats_are_read_in_natural_order():
    Path("clip").mkdir()
    Image.new("L", (9, 9), 8).save("clip/Frame1.PNG")
    Image.new("RGBA", (9, 9), (16, 16, 16, 255)).save("clip/frame2.png")
    Image.new("I;16", (9, 9), 24 * 256).save("clip/frame10.png")
    Image.new("RGB", (9, 9), (32, 32, 32)).save("clip/frame11.jpg")
    for ignored_name in ("._frame1.png", ".DS_Store", "Thumbs.db"):
        Path("clip", ignored_name).write_text("not an image")
    assert read_frame_indices("clip") == [1, 2, 3, 4]


@pytest.mark.parametrize("shape", [(5, 8, 9, 3), (5, 3, 8, 9), (5, 8, 9), (5, 8, 9, 4), (5, 1, 8, 9)])
def test_array_with_an_unambiguous_layout_is_read(shape):
    np.save("a.npy", np.zeros(shape, np.uint8))
    assert np.stack(list(read_frames(Path("a.npy"), NO_RESAMPLING))).shape == (5, 8, 9, 3)


@pytest.mark.parametrize("shape", [(5, 3, 8, 3), (8, 9, 3), (3, 8, 9), (8, 9), (5, 8, 9, 6)])
def test_array_with_an_ambiguous_or_invalid_layout_is_rejected(shape):
    np.save("a.npy", np.zeros(shape, np.uint8))
    with pytest.raises(VclightError, match="unclear"):
        read_frame_indices("a.npy")


def test_fast_downscaling_of_hd_video_approximates_area_averaging():
    frame = gym.make("vclight/Sidewalk-v0").reset(seed=0)[0]
    write_video(Path("large.mp4"), [frame.repeat(12, 0).repeat(16, 1)] * 2, 0.1)
    original, downscaled = (
        next(read_frames(Path("large.mp4"), ResamplingConfig(frame_size=size))) for size in (None, 32)
    )
    assert original.shape == (720, 1280, 3)
    assert np.abs(downscaled - FramePreprocessor()(original).numpy().astype(int)).mean() < 3
