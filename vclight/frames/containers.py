"""Video containers: which ones are opened, which stream is read, and whether the file is complete."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.stream import Disposition

from vclight.frames.resampling import validate_frame_size
from vclight.utils.errors import VclightError

# Only demuxers of self-contained files. A playlist with a video suffix could make FFmpeg open other files or URLs.
_SUFFIXES_BY_DEMUXER = {
    "mov": ".mp4 .m4v .mov .3gp",
    "matroska": ".mkv .webm",
    "avi": ".avi",
    "gif": ".gif",
    "mpegts": ".mts .m2ts .ts",
    "mpeg": ".mpg .mpeg .vob",
    "flv": ".flv",
    "asf": ".wmv .asf",
    "ogg": ".ogv",
    "mxf": ".mxf",
    "dv": ".dv",
}
VIDEO_SUFFIXES = {suffix for suffixes in _SUFFIXES_BY_DEMUXER.values() for suffix in suffixes.split()}
_OPEN_OPTIONS = {"format_whitelist": ",".join(_SUFFIXES_BY_DEMUXER), "protocol_whitelist": "file"}
_MAX_AUDIO_PRIMING_SECONDS = 0.1
_UNKNOWN_AVI_LENGTH = 2**30  # The frame count in the header of an AVI file that was written to a pipe.
_TS_PACKET_SIZES = (188, 192, 204)
_GIF_TRAILER = b"\0;"
DURATION_TOLERANCE_SECONDS = 0.5


@contextmanager
def open_video_stream(path: Path) -> Iterator[Any]:
    """Yield the video stream of `path` that FFmpeg would select: the default, else the largest, never cover art."""
    with av.open(str(path.resolve()), container_options=_OPEN_OPTIONS) as container:
        streams = [
            s for s in container.streams.video if s.codec_context and Disposition.attached_pic not in s.disposition
        ]
        if not streams:
            raise VclightError(f"{path} has no video stream that FFmpeg can decode. Replace it or remove it.")
        stream = max(
            streams,
            key=lambda s: (Disposition.default in s.disposition, s.codec_context.width * s.codec_context.height),
        )
        validate_frame_size(path, stream.codec_context.width, stream.codec_context.height)
        yield stream


def get_time_origin(stream: Any) -> float:
    """The timestamp of `stream`, in seconds, that a player shows as 0:00. Audio can put it before the first frame."""
    container_start = (stream.container.start_time or 0) / av.time_base
    stream_start = container_start if stream.start_time is None else float(stream.start_time * stream.time_base)
    return container_start if stream_start - container_start > _MAX_AUDIO_PRIMING_SECONDS else stream_start


def is_truncated(path: Path, stream: Any, decoded_seconds: float) -> bool:
    """Whether the file at `path` lacks its end, given that `decoded_seconds` of its video `stream` were decoded.

    The container's duration cannot decide this: it covers audio, and may be an estimate.
    """
    file_size = path.stat().st_size
    match stream.container.format.name.split(",")[0]:
        case "mov":
            return any(entry.pos + entry.size > file_size for entry in stream.index_entries[-1:])
        case "avi" if stream.frames != _UNKNOWN_AVI_LENGTH:
            return bool(stream.frames * stream.time_base > decoded_seconds + DURATION_TOLERANCE_SECONDS)
        case "matroska":  # The Segment ID and its 8-byte size, which is all ones if unknown.
            segment = re.search(rb"\x18\x53\x80\x67\x01(\0.{6})", _read_bytes_at(path, 0), re.DOTALL)
            if segment:  # The demuxer skips a corrupt last cluster silently, which only the DURATION tag reveals.
                hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "0:0:0").split(":"))
                declared_seconds = 3600 * hours + 60 * minutes + seconds - get_time_origin(stream)
                declared_size = segment.end() + int.from_bytes(segment[1])
                return declared_size > file_size or declared_seconds > decoded_seconds + DURATION_TOLERANCE_SECONDS
        case "mpegts":
            return all(file_size % packet_size for packet_size in _TS_PACKET_SIZES)
        case "gif":
            return _GIF_TRAILER not in _read_bytes_at(path, max(file_size - 16, 0))
    return False


def _read_bytes_at(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(128)
