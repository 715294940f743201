"""Reading one clip, in any supported format, as a stream of frames."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched, groupby
from pathlib import Path

import numpy as np

from vclight.frames.containers import VIDEO_SUFFIXES
from vclight.frames.datasets import DatasetEpisode
from vclight.frames.decoding import read_video
from vclight.frames.errors import wrap_read_errors
from vclight.frames.images import IMAGE_SUFFIXES, get_natural_sort_key, read_array_frames, read_image, sort_images
from vclight.frames.preprocessing import FramePreprocessor
from vclight.frames.resampling import ResamplingConfig, TimeRange
from vclight.utils.errors import VclightError

CLIP_SUFFIXES = VIDEO_SUFFIXES | {".npy", ".npz"}
MAX_UNPACKED_BYTES = 2_000_000_000
_RESIZE_CHUNK_BYTES = 1_000_000
FULL_TIME_RANGE = TimeRange()
_IGNORED_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "icon\r"}
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".numbers", ".json", ".jsonl", ".yaml", ".yml"}
_IGNORED_SUFFIXES = TABLE_SUFFIXES | {".md", ".srt", ".xml", ".xmp", ".aae", ".thm", ".lrv", ".lnk"}
_ARRAY_ERRORS = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def list_directory(directory: Path) -> list[Path]:
    """List `directory` in natural order, without hidden files, sidecar files and macOS or Windows system files."""
    paths = (
        path
        for path in directory.iterdir()
        if not (
            path.name.startswith((".", "~$"))
            or path.name.lower() in _IGNORED_NAMES
            or path.suffix.lower() in _IGNORED_SUFFIXES
        )
    )
    return sorted(paths, key=lambda path: (get_natural_sort_key(path), path.name))


def is_image_directory(path: Path) -> bool:
    """Whether `path` is a directory that contains only images, and at least one."""
    entries = list_directory(path) if path.is_dir() else []
    return bool(entries) and all(image.suffix.lower() in IMAGE_SUFFIXES for image in entries)


@contextmanager
def open_array(path: Path) -> Iterator[np.ndarray | np.lib.npyio.NpzFile]:
    """Yield the `.npy` (memory-mapped) or `.npz` file at `path`, without unpickling. Wraps errors in the block."""
    with wrap_read_errors(path, *_ARRAY_ERRORS, problem="is corrupt, or has no array named `frames`"):
        contents = np.load(path, mmap_mode="r", allow_pickle=False)
        if (
            not isinstance(contents, np.ndarray)
            and sum(entry.file_size for entry in contents.zip.infolist()) > MAX_UNPACKED_BYTES
        ):
            raise VclightError(
                f"{path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Save it as .npy, or as video."
            )
        try:
            yield contents
        except MemoryError as error:
            if math.prod(getattr(error, "shape", ())) > MAX_UNPACKED_BYTES:  # NumPy's error has the requested shape.
                raise ValueError("its header declares more data than the file holds") from error
            raise


def has_timestamps(clip: Path | DatasetEpisode) -> bool:
    """Whether `clip` is a video file or a LeRobot episode, and so can be resampled and cut by time."""
    if isinstance(clip, DatasetEpisode):
        return clip.has_timestamps
    return clip.suffix.lower() in VIDEO_SUFFIXES and clip.is_file()


def read_frames(
    clip: Path | DatasetEpisode,
    resampling: ResamplingConfig,
    time_range: TimeRange = FULL_TIME_RANGE,
    timestamps: list[float] | None = None,
) -> Iterator[np.ndarray]:
    """Yield a uint8 RGB frame, [H, W, 3], for each step of `clip`.

    Args:
        clip: A video file, an image directory, an array file or a dataset episode.
        resampling: The step duration and frame size. In a clip without timestamps, each frame is one step.
        time_range: The segment to read. A clip without timestamps can only be read whole.
        timestamps: Receives the time of each yielded frame in seconds, if the clip has timestamps.
    """
    if time_range != FULL_TIME_RANGE and not has_timestamps(clip):
        source = "A Minari episode" if isinstance(clip, DatasetEpisode) else clip
        raise VclightError(f"{source} is not a video, so it cannot have a start or end. Remove them.")
    if isinstance(clip, DatasetEpisode):
        frames = clip.read_frames(resampling, time_range, timestamps)
    else:
        frames = (
            read_video(clip, resampling, time_range, timestamps) if has_timestamps(clip) else _read_untimed_frames(clip)
        )
    return _preprocess_frames(frames, FramePreprocessor(resampling.frame_size)) if resampling.frame_size else frames


def _preprocess_frames(frames: Iterator[np.ndarray], preprocessor: FramePreprocessor) -> Iterator[np.ndarray]:
    """Resize `frames` in chunks, which for small frames is several times as fast as one at a time."""
    for shape, same_shape_frames in groupby(frames, np.shape):
        for chunk in batched(same_shape_frames, max(_RESIZE_CHUNK_BYTES // math.prod(shape), 1), strict=False):
            yield from preprocessor(np.stack(chunk)).numpy()


def _read_untimed_frames(path: Path) -> Iterator[np.ndarray]:
    if is_image_directory(path):
        return map(read_image, sort_images(list_directory(path)))
    if not path.exists():
        raise VclightError(f"{path} does not exist. Check the path.")
    if path.suffix.lower() not in CLIP_SUFFIXES:
        raise VclightError(
            f"{path} is not a clip. Expected a directory that contains only images, "
            f"or one of {', '.join(sorted(CLIP_SUFFIXES))}."
        )
    with open_array(path) as contents:
        array = (
            contents
            if isinstance(contents, np.ndarray)
            else contents[contents.files[0] if len(contents) == 1 else "frames"]
        )
        return read_array_frames(array, path)
