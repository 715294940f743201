"""Writing video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from vclight.utils.files import write_atomically

_BT601 = 6  # AVCOL_SPC_SMPTE170M, the matrix that converts RGB frames by default.


def write_video(path: Path, frames: Iterable[np.ndarray], seconds_per_frame: float) -> None:
    """Write `frames`, uint8 RGB [H, W, 3] with even H and W, to `path` as H.264 of `1 / seconds_per_frame` fps."""
    with write_atomically(path) as partial_path, av.open(str(partial_path), "w") as container:
        rate = Fraction(1 / seconds_per_frame).limit_denominator(1001)
        stream = container.add_stream("libx264", rate=rate, options={"preset": "veryfast"})
        stream.codec_context.colorspace = _BT601  # Browsers assume BT.709 for untagged HD video.
        for index, frame in enumerate(frames):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
