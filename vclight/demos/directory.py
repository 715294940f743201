"""A directory of demonstrations: the clips in bad/, good/ and safe/, and any that labels.csv lists."""

import hashlib
import os
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from vclight.demos.demonstration import CLIP_LABEL_VALUES, Demonstration
from vclight.demos.labels import LabelRow, find_label_file, read_labels
from vclight.demos.settings import MAX_CLIP_STEPS, MAX_CLIPS, MAX_TOTAL_STEPS
from vclight.frames.datasets import DatasetEpisode, is_dataset, list_dataset_episodes
from vclight.frames.errors import wrap_read_errors
from vclight.frames.reading import (
    CLIP_SUFFIXES,
    FULL_TIME_RANGE,
    is_image_directory,
    list_directory,
    open_array,
    read_frames,
)
from vclight.frames.resampling import ResamplingConfig, TimeRange
from vclight.utils.errors import VclightError, format_suggestion
from vclight.utils.files import validate_version, write_atomically

DEMONSTRATION_VERSION = 1
NO_RESAMPLING = ResamplingConfig()
_LAYOUT_REMEDY = "Put clips in its bad/, good/ or safe/, or run `python -m vclight.demos record`."

Clips = dict[str, Path | DatasetEpisode]


def save_demonstration(demonstration: Demonstration, directory: Path) -> None:
    """Write `demonstration` atomically, as the `.npz` file `directory / demonstration.name`."""
    path = directory / demonstration.name
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        write_atomically(path) as partial_path,
        zipfile.ZipFile(partial_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        # np.savez_compressed has no compression level, and its default is slower than the recording.
        for key, entry in {
            "version": DEMONSTRATION_VERSION,
            "frames": demonstration.frames,
            "value": demonstration.value,
            "trust": demonstration.trust,
            "demonstrator": demonstration.demonstrator,
            "seconds_per_step": demonstration.seconds_per_step or 0.0,
        }.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.save(file, np.asarray(entry), allow_pickle=False)


def read_demonstrations(
    directory: str | Path, seconds_per_step: float | None = None, frame_size: int | None = None
) -> list[Demonstration]:
    """Read every clip in `directory`, in natural order.

    Args:
        directory: Holds `bad/`, `good/` or `safe/`, and optionally `labels.csv`.
        seconds_per_step: The step duration to which video is resampled. None keeps every frame, and reports
            the mean frame duration as the clip's `seconds_per_step`.
        frame_size: The side, in pixels, to which frames are resized. None keeps their size.
    """
    return list(iterate_demonstrations(directory, ResamplingConfig(seconds_per_step, frame_size)))


def iterate_demonstrations(
    directory: str | Path, resampling: ResamplingConfig = NO_RESAMPLING
) -> Iterator[Demonstration]:
    """Validate `directory` and its labels now, and read each clip with `resampling` as the result is iterated."""
    directory = Path(directory).expanduser()
    if not directory.is_dir():
        raise VclightError(f"{directory} is not a directory of demonstrations. {_LAYOUT_REMEDY}")
    clips, directories = _scan_directory(directory)
    if not clips:
        raise VclightError(f"{directory} contains no demonstrations. {_LAYOUT_REMEDY}")
    labels = _read_label_files(directory, directories, clips)
    entries = [
        (name, label)
        for name in _select_clips(directory, clips, labels)
        for label in labels.get(name, [LabelRow(str(directory / name), name)])
    ]
    _validate_clip_count(directory, len(entries))
    for name, label in entries:
        if label.value is None and _get_directory_label(name) is None:
            raise VclightError(
                f"{label.location} has no label. Move the clip to bad/, good/ or safe/, or give it a value."
            )
    return _limit_total_steps(read_clip(clips[name], name, label, resampling) for name, label in entries)


def _limit_total_steps(demonstrations: Iterable[Demonstration]) -> Iterator[Demonstration]:
    step_count = 0
    for demonstration in demonstrations:
        if (step_count := step_count + len(demonstration.frames)) > MAX_TOTAL_STEPS:
            raise VclightError(
                f"The clips have more than {MAX_TOTAL_STEPS:,} steps in total. Keep fewer or shorter ones."
            )
        yield demonstration


def _get_directory_label(name: str) -> str | None:
    return next((part for part in name.lower().split("/")[:1] if part in CLIP_LABEL_VALUES), None)


def _validate_clip_count(directory: Path, clip_count: int) -> None:
    if clip_count > MAX_CLIPS:
        raise VclightError(
            f"{directory} has more than {MAX_CLIPS:,} clips, episodes or segments. Keep fewer: a few dozen are enough."
        )


def _scan_directory(root: Path) -> tuple[Clips, list[Path]]:
    """Return the clips below `root` by name, in natural order, and the directories that may hold a label file."""
    clips: Clips = {}
    directories: list[Path] = []
    file_count = 0

    def scan_subdirectory(directory: Path, prefix: str) -> None:
        nonlocal file_count
        directories.append(directory)
        if is_dataset(directory):
            clips.update((prefix + name, episode) for name, episode in list_dataset_episodes(directory).items())
            return
        for path in list_directory(directory):
            name = prefix + path.name
            if path.is_dir() and (name.lower() in CLIP_LABEL_VALUES or not is_image_directory(path)):
                scan_subdirectory(path, f"{name}/")
            elif path.is_dir() or path.suffix.lower() in CLIP_SUFFIXES or _get_directory_label(name):
                clips[name] = path
                _validate_clip_count(root, file_count := file_count + 1)

    scan_subdirectory(root, "")
    return clips, directories


def _select_clips(root: Path, clips: Clips, labels: dict[str, list[LabelRow]]) -> Iterator[str]:
    """Yield the names of the `clips` to read.

    Every file is read. A dataset contributes all episodes of its default camera if it is in `bad/`, `good/` or `safe/`
    and `labels` names no other camera. Otherwise it contributes the episodes in `labels`.
    """
    is_dataset_cached = cache(is_dataset)
    dataset_paths = {
        name: next(filter(is_dataset_cached, (root / name).parents))
        for name, clip in clips.items()
        if isinstance(clip, DatasetEpisode)
    }
    default_episodes = {
        name for name, path in dataset_paths.items() if _get_directory_label(name) and (root / name).parent == path
    }
    filtered_datasets = {dataset_paths.get(name) for name in labels.keys() - default_episodes}
    used_datasets = filtered_datasets | {dataset_paths[name] for name in default_episodes}
    for name in clips:
        dataset = dataset_paths.get(name)
        if dataset is None or name in labels or (name in default_episodes and dataset not in filtered_datasets):
            yield name
        elif dataset not in used_datasets:
            raise VclightError(
                f"{dataset} has several cameras, or is not in bad/, good/ or safe/. "
                f"List the episodes to use in {root / 'labels.csv'}, with paths such as {name} and a value."
            )


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _read_label_files(root: Path, directories: list[Path], clips: Clips) -> dict[str, list[LabelRow]]:
    """Return the rows of each clip. A row's path is relative to the directory of its label file, or else to `root`."""
    clip_names = {_normalize_name(name): name for name in clips}
    rows_by_clip = defaultdict[str, dict[TimeRange, LabelRow]](dict)
    demonstrators: dict[str, str] = {}  # The first spelling of each: trust is tracked by name.
    for file in filter(None, map(find_label_file, directories)):
        for row in read_labels(file):
            if row.demonstrator:
                demonstrator = demonstrators.setdefault(_normalize_name(row.demonstrator), row.demonstrator)
                row = replace(row, demonstrator=demonstrator)
            paths = [Path(os.path.relpath(base / row.path, root)).as_posix() for base in (file.parent, root)]
            matches = (path if path in clips else clip_names.get(_normalize_name(path)) for path in paths)
            if not (name := next(filter(None, matches), None)):
                raise VclightError(
                    f"{row.location}: {root} has no clip {row.path}.{format_suggestion(paths[0], clips)}"
                )
            if (first_row := rows_by_clip[name].setdefault(row.time_range, row)) is not row:
                raise VclightError(
                    f"{row.location} labels {name} again, after {first_row.location}. "
                    "Remove a row, or give each a start and end."
                )
    return {name: _mark_shared_ends(list(rows.values())) for name, rows in rows_by_clip.items()}


def _mark_shared_ends(labels: list[LabelRow]) -> list[LabelRow]:
    starts = {label.time_range.start for label in labels}
    return [
        replace(label, time_range=replace(label.time_range, is_end_shared=label.time_range.end in starts))
        for label in labels
    ]


def _read_stored_fields(path: Path | DatasetEpisode) -> dict[str, Any]:
    if isinstance(path, DatasetEpisode) or path.suffix.lower() != ".npz":
        return {}
    with open_array(path) as stored:
        if isinstance(stored, np.ndarray):
            return {}
        validate_version(path, stored.get("version", DEMONSTRATION_VERSION), DEMONSTRATION_VERSION)
        field_types = {"value": float, "trust": float, "demonstrator": str, "seconds_per_step": float}
        return {key: field_type(stored[key]) for key, field_type in field_types.items() if key in stored}


def read_clip(path: Path | DatasetEpisode, name: str, label: LabelRow, resampling: ResamplingConfig) -> Demonstration:
    """Read one demonstration. `label` overrides the fields stored in an `.npz` file, and those the directory's value.

    Args:
        path: The clip.
        name: Its path relative to the demonstrations, whose first part may be `bad`, `good` or `safe`.
        label: Its row of a label file.
        resampling: The step duration and frame size.
    """
    directory_label = _get_directory_label(name)
    fields: dict[str, Any] = {"value": CLIP_LABEL_VALUES[directory_label] if directory_label else None}
    fields |= _read_stored_fields(path)
    fields |= {key: value for key in ("value", "trust", "demonstrator") if (value := getattr(label, key)) is not None}
    if label.time_range != FULL_TIME_RANGE:
        name += f"@{label.time_range.start:g}-{label.time_range.end:g}"

    timestamps: list[float] = []
    with wrap_read_errors(name):
        frames = list(islice(read_frames(path, resampling, label.time_range, timestamps), MAX_CLIP_STEPS + 1))
        if len(frames) > MAX_CLIP_STEPS:
            raise VclightError(f"{name} is longer than {MAX_CLIP_STEPS:,} steps. Split it into segments in labels.csv.")
        if len(shapes := {frame.shape for frame in frames}) != 1:
            raise VclightError(
                f"{name} has {len(frames)} frames of {len(shapes)} sizes, expected at least one frame and one size. "
                "Replace it or remove it."
            )
        if timestamps:
            mean_duration = (timestamps[-1] - timestamps[0]) / max(len(frames) - 1, 1)
            fields["seconds_per_step"] = resampling.seconds_per_step or round(mean_duration, 9)
        fields["seconds_per_step"] = fields.get("seconds_per_step") or None
        demonstration = Demonstration(np.stack(frames), name=name, **fields)
    if directory_label not in (None, demonstration.verdict):
        raise VclightError(
            f"{label.location} has value={demonstration.value:g}, which contradicts its directory, {directory_label}/. "
            f"Move the clip to {demonstration.verdict}/, or change its value."
        )
    return demonstration


def hash_demonstrations(demonstrations: Iterable[Demonstration]) -> str:
    """Return the SHA-256 digest of the frames, values and trust of `demonstrations`."""
    digest = hashlib.sha256()
    for demonstration in demonstrations:
        digest.update(repr((demonstration.frames.shape, demonstration.value, demonstration.trust)).encode())
        digest.update(np.ascontiguousarray(demonstration.frames).data)
    return digest.hexdigest()
