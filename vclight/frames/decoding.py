"""Video decoding: seeking, timestamps and the detection of corrupt frames."""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, dropwhile, pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np
from av import VideoFrame
from av.video.frame import PictureType

from vclight.frames.containers import DURATION_TOLERANCE_SECONDS, get_time_origin, is_truncated, open_video_stream
from vclight.frames.display import LARGE_FRAME_PIXELS, VideoFrameConverter
from vclight.frames.errors import wrap_read_errors
from vclight.frames.resampling import MAX_FRAME_SIDE, ResamplingConfig, TimeRange, resample_frames
from vclight.utils.errors import VclightError

_OVERSAMPLING = 4
# A thread for each. With only one for each core, the decoder stalls while a frame is being consumed.
_FRAMES_IN_FLIGHT = 16
_MAX_CONSECUTIVE_B_FRAMES = 16
_MAX_TIMESTAMP_GAP_SECONDS = 10  # FFmpeg treats a longer gap in an MPEG stream as a discontinuity.
_FORMATS_WITHOUT_PTS = ("avi", "asf")
_FORMATS_WITH_INEXACT_SEEK = ("gif", "asf", "mpeg")
_FORMATS_WITH_DISCONTINUITIES = ("mpeg", "mpegts")

type TimedFrames = Iterator[tuple[float, VideoFrame]]


def read_video(
    path: Path, resampling: ResamplingConfig, time_range: TimeRange, timestamps: list[float] | None = None
) -> Iterator[np.ndarray]:
    """Yield the upright uint8 sRGB frames [H, W, 3] of the video at `path` that lie in `time_range`.

    Args:
        path: The video file.
        resampling: Its step duration selects the frames. They are at most `_OVERSAMPLING * frame_size` pixels a side.
        time_range: The segment to read.
        timestamps: Receives the presentation time of each yielded frame, in seconds.
    """
    converter = None
    with wrap_read_errors(path, av.FFmpegError, problem="is corrupt, or is not a video"):
        timed_frames = _decode_segment(path, time_range, is_downscaled=bool(resampling.frame_size))
        for frame in resample_frames(timed_frames, resampling.seconds_per_step, time_range, timestamps):
            converter = converter or VideoFrameConverter(
                frame, _OVERSAMPLING * (resampling.frame_size or MAX_FRAME_SIDE)
            )
            yield converter(frame)


def _decode_segment(path: Path, time_range: TimeRange, is_downscaled: bool) -> TimedFrames:
    """Yield the frames from one at or before `time_range.start`. A seek that lands late is retried earlier."""
    seek_margin = 0.0
    while True:
        with open_video_stream(path) as stream:
            _configure_decoder(stream, is_downscaled)
            seek_time = time_range.start - seek_margin
            if seek_time <= 0 or not _is_seekable(path, stream):
                yield from _decode_timed_frames(path, stream, time_range)
                return
            try:
                stream.container.seek(int((get_time_origin(stream) + seek_time) / stream.time_base), stream=stream)
                frames = _decode_timed_frames(path, stream, time_range)
                # The keyframe is skipped: without PTS it gets the time of an undecodable frame of an open GOP.
                _, keyframe = next(frames)
                first_frame = next(frames)
            except av.FFmpegError, VclightError, StopIteration:
                pass  # Real corruption is raised by the last attempt, which does not seek.
            else:
                # With intra refresh a keyframe is a P-frame, from which the decoder recovers only approximately.
                if first_frame[0] <= time_range.start and keyframe.pict_type != PictureType.P:
                    yield from chain([first_frame], frames)
                    return
        seek_margin = 4 * seek_margin or 1.0


def _configure_decoder(stream: Any, is_downscaled: bool) -> None:
    codec = stream.codec_context
    # Frame threading delays errors, and the frames that are lost that way can be detected only by their PTS.
    codec.thread_type = "AUTO" if _has_pts(stream) else "SLICE"
    # With `explode`, H.264 rejects the missing references of an open GOP. Its frames are checked after decoding.
    codec.options = {} if codec.name == "h264" else {"err_detect": "explode"}
    if codec.width * codec.height >= LARGE_FRAME_PIXELS:
        codec.thread_count = _FRAMES_IN_FLIGHT
        if is_downscaled:  # Downscaling hides block edges. Reference frames are still deblocked.
            codec.options |= {"skip_loop_filter": "noref"}


def _has_pts(stream: Any) -> bool:
    return stream.container.format.name not in _FORMATS_WITHOUT_PTS


def _is_seekable(path: Path, stream: Any) -> bool:
    if stream.container.format.name == "mpegts":
        return not _has_discontinuity(path.resolve(), path.stat().st_mtime_ns)
    return stream.container.format.name not in _FORMATS_WITH_INEXACT_SEEK


@lru_cache
def _has_discontinuity(path: Path, _modification_time: int) -> bool:
    """Concatenated MPEG streams repeat their timestamps, so a seek could land in the wrong part."""
    with open_video_stream(path) as stream:
        timestamps = (packet.dts for packet in stream.container.demux(stream) if packet.dts is not None)
        return any(_is_discontinuity(stream, later - earlier) for earlier, later in pairwise(timestamps))


def _is_discontinuity(stream: Any, dts_delta: int) -> bool:
    return not -0.1 < dts_delta * float(stream.time_base) < _MAX_TIMESTAMP_GAP_SECONDS


def _read_packets(path: Path, stream: Any) -> Iterator[Any]:
    """Yield the packets from the first keyframe, with continuous timestamps. The last one flushes the decoder."""
    has_pts = _has_pts(stream)
    may_jump = stream.container.format.name in _FORMATS_WITH_DISCONTINUITIES
    offset = 0
    next_dts = None
    is_incomplete = False
    for packet in dropwhile(lambda packet: not packet.is_keyframe, stream.container.demux(stream)):
        if not has_pts:
            packet.pts = packet.dts
        elif may_jump and packet.dts is not None:
            if next_dts is not None and _is_discontinuity(stream, packet.dts - next_dts):
                offset += next_dts - packet.dts
            next_dts = packet.dts + (packet.duration or 0)
            packet.pts = None if packet.pts is None else packet.pts + offset
        is_incomplete = packet.is_corrupt if packet.size else is_incomplete
        yield packet
    if is_incomplete:
        raise VclightError(f"{path} is corrupt: its last frame is incomplete. Copy it again.")


def _decode_frames(path: Path, stream: Any, packet_pts_heap: list[int]) -> Iterator[tuple[int, VideoFrame]]:
    """Yield (PTS, frame) in presentation order, and push the PTS of each packet onto `packet_pts_heap`.

    AVI, and an MP4 remuxed from AVI or raw H.264, stamp B-frames in decode order. Until the packets prove that they
    have real PTS, frames are therefore buffered, and their timestamps are reassigned in ascending order.
    """
    frames: deque[VideoFrame] = deque()
    frame_pts_heap: list[int] = []
    previous_pts = -math.inf
    next_pts = stream.start_time or 0
    has_real_pts = False
    for packet in _read_packets(path, stream):
        if packet.size and packet.pts is not None and not packet.is_discard:
            has_real_pts = has_real_pts or packet.pts < previous_pts
            previous_pts = packet.pts
            heapq.heappush(packet_pts_heap, packet.pts)
        # Xvid's packed B-frames swap the PTS of adjacent frames, so one frame is always buffered.
        buffer_size = _MAX_CONSECUTIVE_B_FRAMES if stream.codec_context.has_b_frames and not has_real_pts else 1
        for frame in packet.decode():
            pts = next_pts if frame.pts is None else frame.pts
            next_pts = pts + frame.duration
            frames.append(frame)
            heapq.heappush(frame_pts_heap, pts)
            while len(frames) > buffer_size:
                yield heapq.heappop(frame_pts_heap), frames.popleft()
    yield from zip(sorted(frame_pts_heap), frames, strict=True)


def _decode_timed_frames(path: Path, stream: Any, time_range: TimeRange) -> TimedFrames:
    """Yield (seconds, frame), and raise if a frame is corrupt or lost, or the video ends before `time_range.end`."""
    origin = get_time_origin(stream)
    time_base = float(stream.time_base)
    is_h264 = stream.codec_context.name == "h264"
    pending_pts: list[int] = []
    end_time = 0.0
    is_interlaced = False
    for index, (pts, frame) in enumerate(_decode_frames(path, stream, pending_pts)):
        time = round(pts * time_base - origin, 9)
        is_interlaced = frame.interlaced_frame
        end_time = time + frame.duration * time_base
        # The leading packets of an open GOP yield no frame, and neither does the second field of an interlaced frame.
        follows_lost_frame = is_h264 and index > 1 and not is_interlaced and pending_pts and pending_pts[0] < pts
        if frame.is_corrupt or follows_lost_frame:
            raise VclightError(f"{path} is corrupt at {time:.1f} s. Copy it again, or replace it.")
        while pending_pts and pending_pts[0] <= pts:
            heapq.heappop(pending_pts)
        yield time, frame
    # PyAV suppresses an error in the frames that are in flight at the end, and drops them. They show the outcome.
    if _has_pts(stream) and len(pending_pts) > int(is_interlaced):
        raise VclightError(f"{path} is corrupt in its last frames. Copy it again, or replace it.")
    if is_truncated(path, stream, end_time):
        raise VclightError(f"{path} is corrupt: it is truncated after {end_time:.1f} s. Copy it again.")
    if end_time + DURATION_TOLERANCE_SECONDS < time_range.end < math.inf:
        raise VclightError(
            f"{path} lasts {end_time:.1f} s, and the segment ends at {time_range.end:g} s. Correct its end."
        )
