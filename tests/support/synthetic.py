"""Frames, clips and videos whose expected results are known by construction."""

from pathlib import Path

import av
import numpy as np
from PIL import Image

from vclight import Demonstration

RED, GREEN, BLUE = np.eye(3)


def make_frame(color, level, size=16):
    """Return uint8 [size, size, 3], filled with `color * level`."""
    return np.broadcast_to((color * level).astype(np.uint8), (size, size, 3)).copy()


def make_fade(color, length, rng):
    """Return uint8 [length, 16, 16, 3]: gray noise from `rng` that fades to `color`."""
    noise = rng.integers(60, 100, (length, 16, 16, 3))
    return (noise + np.linspace(0, 1, length)[:, None, None, None] ** 3 * 150 * color).astype(np.uint8)


def make_clips(bad=6, good=6, safe=0, seed=0, length=14):
    """Return `bad` clips that fade to red, `good` ones that fade to green, and `safe` ones that stay gray."""
    rng = np.random.default_rng(seed)
    clip_specs = [("bad", RED, -1.0, bad), ("good", GREEN, 1.0, good), ("safe", 0 * RED, 0.0, safe)]
    return [
        Demonstration(make_fade(color, length, rng), value, name=f"{label}/private-{index}.npz")
        for label, color, value, count in clip_specs
        for index in range(count)
    ]


def write_ramp_video(path, times=range(30), noise=0):
    """Write a video whose frame n has the gray level 8n, plus up to `noise`. `times` are in tenths of a second."""
    suffix = Path(path).suffix.lower()
    rng = np.random.default_rng(0)
    images = [
        np.full((48, 64, 3), 8 * n, np.uint8) + rng.integers(noise + 1, size=(48, 64, 1), dtype=np.uint8)
        for n in range(len(times))
    ]
    if suffix == ".gif":
        first, *rest = map(Image.fromarray, images)
        return first.save(path, save_all=True, append_images=rest, duration=100)
    with av.open(str(path), "w") as container:
        codec = {".webm": "libvpx-vp9", ".avi": "mpeg4"}.get(suffix, "libx264")
        quality = {"qmax": "2"} if suffix == ".avi" else {"crf": "4", "qmax": "31"}
        stream = container.add_stream(codec, 10, quality | {"g": "8"}, width=64, height=48)
        for time, image in zip(times, images, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = time
            container.mux(stream.encode(frame))
        return container.mux(stream.encode())
