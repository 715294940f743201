"""The episodes of Minari and LeRobot datasets, as clips. Their actions and rewards are never used."""

import io
import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vclight.frames.containers import DURATION_TOLERANCE_SECONDS
from vclight.frames.decoding import read_video
from vclight.frames.errors import wrap_read_errors
from vclight.frames.images import read_array_frames, read_image
from vclight.frames.layout import is_image_space
from vclight.frames.resampling import ResamplingConfig, TimeRange, resample_frames
from vclight.utils.errors import VclightError, import_optional

_MINARI_METADATA = Path("data/metadata.json")
_LEROBOT_METADATA = Path("meta/info.json")

Frames = Iterator[np.ndarray]


@dataclass(frozen=True)
class DatasetEpisode:
    """One camera's view of one episode. `read_frames` takes the arguments of `reading.read_frames` after `clip`."""

    read_frames: Callable[[ResamplingConfig, TimeRange, list[float] | None], Frames]
    has_timestamps: bool
    is_depth_map: bool


EpisodesByCamera = dict[str, dict[int, DatasetEpisode]]


def is_dataset(directory: Path) -> bool:
    """Whether `directory` is a Minari or LeRobot dataset, even an incomplete one."""
    # LeRobot v3 videos without meta/info.json are an incomplete dataset, not clips: each holds many episodes.
    has_metadata = (directory / _MINARI_METADATA).is_file() or (directory / _LEROBOT_METADATA).is_file()
    return has_metadata or any(directory.glob("videos/*/chunk-000/file-000.mp4"))


def list_dataset_episodes(directory: Path) -> dict[str, DatasetEpisode]:
    """Return the episodes of the dataset in `directory` by name.

    With several cameras the names are `CAMERA/episode_3`. If only one camera is not a depth map, it has `episode_3`.
    """
    with _wrap_errors(directory):
        cameras = _read_minari(directory) if (directory / _MINARI_METADATA).is_file() else _read_lerobot(directory)
    if not any(cameras.values()):
        raise VclightError(
            f"The dataset {directory} has no episode with images. Use one that was recorded with a camera."
        )
    color_cameras = [
        name for name, episodes in cameras.items() if not any(episode.is_depth_map for episode in episodes.values())
    ]
    prefixes = {f"{camera}/": camera for camera in cameras} if len(cameras) > 1 else {}
    if len(default_cameras := color_cameras or list(cameras)) == 1:
        prefixes = {"": default_cameras[0]} | prefixes
    return {
        f"{prefix}episode_{index}": episode
        for prefix, camera in prefixes.items()
        for index, episode in cameras[camera].items()
    }


def _wrap_errors(directory: Path) -> AbstractContextManager[None]:
    return wrap_read_errors(directory, OSError, ValueError, LookupError, TypeError, AttributeError, AssertionError)


def _has_depth_name(camera: str) -> bool:
    return "depth" in camera.lower() and not re.search("rgb|colou?r", camera.lower())


def _validate_segment_end(directory: Path, episode_index: int, time_range: TimeRange, duration: float) -> None:
    if duration + DURATION_TOLERANCE_SECONDS < time_range.end < math.inf:
        raise VclightError(
            f"Episode {episode_index} of {directory} lasts {duration:.1f} s, "
            f"and the segment ends at {time_range.end:g} s. Correct its end."
        )


def _read_minari(directory: Path) -> EpisodesByCamera:
    if not {"observation_space", "action_space"} <= json.loads((directory / _MINARI_METADATA).read_bytes()).keys():
        # To get the spaces, Minari would import and run the environment that the file names.
        raise VclightError(
            f"{directory / _MINARI_METADATA} does not declare its spaces. Save the dataset with a current Minari."
        )
    minari_storage = import_optional("minari.dataset.minari_storage", extra="datasets")
    storage = minari_storage.MinariStorage.read(directory / "data")
    subspaces = getattr(storage.observation_space, "spaces", {"": storage.observation_space})

    def read_episode(key: Any, index: int, *_: object) -> Frames:
        with _wrap_errors(directory):
            (episode,) = storage.get_episodes([index])
        return read_array_frames(episode["observations"] if key == "" else episode["observations"][key], directory)

    def list_episodes(key: Any, space: Any) -> dict[int, DatasetEpisode]:
        is_depth_map = _has_depth_name(str(key)) or (space.dtype != np.uint8 and not {3, 4} & set(space.shape))
        return {
            index: DatasetEpisode(partial(read_episode, key, index), has_timestamps=False, is_depth_map=is_depth_map)
            for index in range(storage.total_episodes)
        }

    spaces = subspaces.items() if isinstance(subspaces, dict) else enumerate(subspaces)
    return {str(key): list_episodes(key, space) for key, space in spaces if is_image_space(space)}


def _read_lerobot(directory: Path) -> EpisodesByCamera:
    """In v2 each episode has its own files. In v3 episodes share them, and meta/episodes/ holds their offsets."""
    info = json.loads((directory / _LEROBOT_METADATA).read_bytes())
    version = str(info["codebase_version"])
    frame_duration = 1 / info["fps"]
    if not version.startswith(("v2", "v3")):
        raise VclightError(f"{directory} has LeRobot format {version}, expected v2 or v3. Convert it with LeRobot.")
    parquet = import_optional("pyarrow.parquet", extra="datasets")
    is_v2 = version.startswith("v2")
    if is_v2:
        lines = (directory / "meta/episodes.jsonl").read_bytes().splitlines()
        rows = [json.loads(line) for line in lines if line.strip()]
    else:
        files = sorted(directory.glob("meta/episodes/*/[!.]*.parquet"))
        rows = [row for file in files for row in parquet.read_table(file).to_pylist()]
    if len(rows) < (expected_count := info.get("total_episodes", 1)):
        raise VclightError(
            f"{directory} is incomplete: meta/episodes lists {len(rows)} episodes, expected {expected_count}. "
            "Copy its meta directory again."
        )

    def get_path(template: str, prefix: str, camera: str, row: dict[str, Any]) -> Path:
        if is_v2:
            indices = {
                "episode_index": row["episode_index"],
                "episode_chunk": row["episode_index"] // info["chunks_size"],
            }
        else:
            indices = {key: row[f"{prefix}/{key}"] for key in ("chunk_index", "file_index")}
        path = Path(info[template].format(video_key=camera, **indices))
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"{template} points outside the dataset")
        return directory / path

    def read_episode(
        camera: str, row: dict[str, Any], resampling: ResamplingConfig, time_range: TimeRange, timestamps: Any
    ) -> Frames:
        with _wrap_errors(directory):
            episode_index = row["episode_index"]
            if info["features"][camera]["dtype"] == "image":
                path = get_path("data_path", "data", camera, row)
                table = parquet.read_table(path, columns=[camera], filters=[("episode_index", "=", episode_index)])
                images = table[camera].to_pylist()
                _validate_segment_end(directory, episode_index, time_range, len(images) * frame_duration)
                timed_images = [(index * frame_duration, image["bytes"]) for index, image in enumerate(images)]
                encoded_images = resample_frames(timed_images, resampling.seconds_per_step, time_range, timestamps)
                return (read_image(path, io.BytesIO(image)) for image in encoded_images)
            if not is_v2:
                start = row[f"videos/{camera}/from_timestamp"]
                end = row[f"videos/{camera}/to_timestamp"]
                _validate_segment_end(directory, episode_index, time_range, end - start)
                # The frame at to_timestamp is the first of the next episode.
                last_time = min(start + time_range.end, end - frame_duration)
                is_end_shared = time_range.is_end_shared and start + time_range.end < end - frame_duration / 2
                time_range = TimeRange(start + time_range.start, last_time, is_end_shared)
            path = get_path("video_path", f"videos/{camera}", camera, row)
            return read_video(path, resampling, time_range, timestamps)

    def is_depth_map(camera: str) -> bool:
        details = info["features"][camera].get("info") or info["features"][camera].get("video_info") or {}
        return bool(details.get("is_depth_map") or details.get("video.is_depth_map")) or _has_depth_name(camera)

    return {
        camera: {
            row["episode_index"]: DatasetEpisode(
                partial(read_episode, camera, row), has_timestamps=True, is_depth_map=is_depth_map(camera)
            )
            for row in rows
        }
        for camera, feature in info["features"].items()
        if feature["dtype"] in ("video", "image")
    }
