"""The LightningDataModule of demonstrations, with cross-validation by whole clip."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from lightning import LightningDataModule

from vclight.demos.demonstration import Demonstration
from vclight.demos.directory import iterate_demonstrations
from vclight.demos.windows import PreprocessedClip, WindowBatch, WindowConfig, WindowDataset, preprocess_clips
from vclight.frames.resampling import ResamplingConfig
from vclight.utils.errors import VclightError

_EVALUATION_BATCH_SIZE = 512


def split_clips(
    clips: Sequence[PreprocessedClip], fold_count: int, fold: int, seed: int
) -> tuple[list[PreprocessedClip], list[PreprocessedClip]]:
    """Return the training and validation `clips` of `fold`, in a stratified `fold_count`-fold split from `seed`.

    The only clip of a label is never held out.
    """
    permutation = np.random.default_rng(seed).permutation(len(clips))
    validation_indices: set[int] = set()
    for sign in (-1, 0, 1):
        label_indices = [index for index in permutation if np.sign(clips[index].value) == sign]
        if len(label_indices) > 1:
            validation_indices.update(label_indices[fold::fold_count])
    training_clips = [clip for index, clip in enumerate(clips) if index not in validation_indices]
    validation_clips = [clip for index, clip in enumerate(clips) if index in validation_indices]
    return training_clips, validation_clips


class _SamplingLoader:
    """An epoch samples as many augmented windows as `windows` has. A DataLoader would only add copies."""

    def __init__(self, windows: WindowDataset, batch_size: int, generator: torch.Generator) -> None:
        self._windows = windows
        self._batch_size = min(batch_size, len(windows))
        self._generator = generator

    def __len__(self) -> int:
        return math.ceil(len(self._windows) / self._batch_size)

    def __iter__(self) -> Iterator[WindowBatch]:
        return (self._windows.sample_batch(self._batch_size, self._generator) for _ in range(len(self)))


class SequentialLoader:
    """Yields each of `windows` once, in order and without augmentation."""

    def __init__(self, windows: WindowDataset) -> None:
        self._windows = windows
        self._batch_indices = torch.arange(len(windows)).split(_EVALUATION_BATCH_SIZE)

    def __len__(self) -> int:
        return len(self._batch_indices)

    def __iter__(self) -> Iterator[WindowBatch]:
        return map(self._windows.get_batch, self._batch_indices)


class DemonstrationDataModule(LightningDataModule):
    """Serves windows of demonstrations to a SMANN, which sets their preprocessing through `cut`.

    Args:
        demonstrations: A directory of demonstrations, or the demonstrations themselves.
        batch_size: Windows in a training batch.
        folds: The number of cross-validation folds.
        fold: The index of the fold to hold out for validation. None trains on every clip.
        seed: Seeds the split and the sampling of batches.
        seconds_per_step: The step duration to which video in a directory is resampled. With None each frame is a step,
            and the mean frame duration is stored as the step duration.
    """

    def __init__(
        self,
        demonstrations: str | Path | Sequence[Demonstration],
        batch_size: int = 128,
        folds: int = 5,
        fold: int | None = None,
        seed: int = 0,
        seconds_per_step: float | None = None,
    ) -> None:
        super().__init__()
        if batch_size < 1 or folds < 2 or not 0 <= (fold or 0) < folds:
            raise VclightError(
                "Expected batch_size >= 1, folds >= 2, and fold None or from 0 to folds - 1, "
                f"got batch_size={batch_size}, folds={folds}, fold={fold}."
            )
        self._source = demonstrations
        self._seconds_per_step = seconds_per_step
        self.batch_size = batch_size
        self.folds = folds
        self.fold = fold
        self.seed = seed
        self.draws = torch.Generator().manual_seed(seed)
        self._window_config: WindowConfig | None = None

    def cut(self, config: WindowConfig) -> None:
        """Read the clips, and build the datasets `training` and `held_out` with `config`, unless it is unchanged."""
        if config == self._window_config:
            return
        if isinstance(self._source, str | Path):
            resampling = ResamplingConfig(self._seconds_per_step, config.preprocessor.size)
            clips = preprocess_clips(iterate_demonstrations(self._source, resampling), config)
        else:
            clips = preprocess_clips(self._source, config)
        training_clips, validation_clips = (
            (clips, []) if self.fold is None else split_clips(clips, self.folds, self.fold, self.seed)
        )
        self.training = WindowDataset(training_clips, config.resolve_discounts(clips))
        self.held_out = WindowDataset(validation_clips, self.training.config) if validation_clips else None
        self._window_config = config

    def train_dataloader(self) -> Iterable[WindowBatch]:
        """Return a loader of augmented windows, sampled with the generator `draws`."""
        self.cut(self._window_config or WindowConfig())
        return _SamplingLoader(self.training, self.batch_size, self.draws)

    def val_dataloader(self) -> Iterable[WindowBatch]:
        """Return a loader of the held-out windows. It is empty if `fold` is None."""
        self.cut(self._window_config or WindowConfig())
        return SequentialLoader(self.held_out) if self.held_out else []
