"""Frame threading decodes the last frames concurrently and can drop their errors. Those frames show the outcome."""

from pathlib import Path

import av
import numpy as np
import pytest

from vclight.frames.reading import read_frames
from vclight.frames.resampling import ResamplingConfig
from vclight.utils.errors import VclightError


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("packet_index", [-1, -6])
def test_corruption_in_the_last_frames_of_a_large_video_is_reported(name, packet_index):
    path = Path(name)
    rng = np.random.default_rng(0)
    with av.open(name, "w") as video:
        stream = video.add_stream("libx264", 30, {"preset": "superfast"}, width=960, height=540)
        for _ in range(20):
            image = rng.integers(256, size=(18, 32, 3), dtype=np.uint8).repeat(30, 0).repeat(30, 1)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        video.mux(stream.encode())
    assert len(list(read_frames(path, ResamplingConfig(frame_size=32)))) == 20
    with av.open(name) as video:
        packet = [bytes(packet) for packet in video.demux() if packet.size][packet_index]
    path.write_bytes(path.read_bytes().replace(packet[20:], bytes(len(packet) - 20)))
    with pytest.raises(VclightError, match="is corrupt"):
        list(read_frames(path, ResamplingConfig(frame_size=32)))
