"""The default fit: cross-validate on whole demonstrations, then fit on all of them."""

import logging
import math
import tempfile
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.plugins.environments import LightningEnvironment
from tqdm import tqdm

from vclight.demos.datamodule import DemonstrationDataModule
from vclight.demos.demonstration import Demonstration
from vclight.runs.resume_checkpoint import ResumeCheckpoint
from vclight.smann.accuracy import (
    WindowPredictions,
    compute_balanced_accuracy,
    compute_hope_skill,
    predict_dataset_outcomes,
)
from vclight.smann.callbacks import MetricsLogger, ProgressCallback, ResumeCallback
from vclight.smann.clip_evaluation import ClipScore, compute_ranking_accuracy, evaluate_clips, find_mislabeled_clips
from vclight.smann.frozen import FrozenSMANN
from vclight.smann.module import SMANN
from vclight.smann.network import create_window_config
from vclight.smann.settings import ModelSettings
from vclight.utils.seeding import SeedStream, derive_seed


@dataclass(frozen=True)
class FitResult:
    """A fitted SMANN and its metrics. A metric is None if the clips are too few to measure it."""

    smann: FrozenSMANN
    train_accuracy: float | None
    """Balanced accuracy on the training windows, each without the memory slots of its own clip."""
    validation_accuracy: float | None
    """Balanced accuracy on the windows of held-out clips."""
    ranking_accuracy: float | None
    """The fraction of correctly ordered pairs of held-out clips with different labels."""
    mislabeled_clip_candidates: list[str]
    """The names of the clips that score like clips with the opposite label."""

    def get_metrics(self) -> dict[str, Any]:
        """Return the metrics under their keys in `summary.json`."""
        return {
            "train_accuracy": self.train_accuracy,
            "validation_accuracy": self.validation_accuracy,
            "hope_skill": self.smann.hope_skill,
            "ranked_rightly": self.ranking_accuracy,
            "suspects": self.mislabeled_clip_candidates,
        }


def fit_smann(
    demonstrations: Sequence[Demonstration],
    settings: ModelSettings,
    seed: int,
    device: torch.device,
    log_metrics: MetricsLogger,
    checkpoint: ResumeCheckpoint | None = None,
) -> FitResult:
    """Fit one SMANN per validation fold to measure accuracy, and then the returned one on every clip.

    Args:
        demonstrations: The labeled clips.
        settings: The `model` settings.
        seed: The run's seed, from which the folds, the initial weights and the batches are derived.
        device: The device to fit on.
        log_metrics: Receives the loss and accuracy curves.
        checkpoint: Where to save progress, and to resume from.
    """
    if settings.shuffle_values:
        demonstrations = _shuffle_values(demonstrations, derive_seed(seed, SeedStream.FIT, 0))
    fold_count, validated_fold_count = _count_folds(demonstrations, settings)
    resume_callback = ResumeCallback(checkpoint or ResumeCheckpoint())
    fold_results = resume_callback.fold_results

    def fit_fold(fold: int | None) -> tuple[FrozenSMANN, DemonstrationDataModule]:
        fit_seed = derive_seed(seed, SeedStream.FIT)
        datamodule = DemonstrationDataModule(demonstrations, settings.batch_size, fold_count, fold, fit_seed)
        return _run_trainer(datamodule, settings, device, log_metrics, resume_callback).frozen(), datamodule

    for fold in range(len(fold_results), validated_fold_count):
        smann, datamodule = fit_fold(fold)
        predictions = predict_dataset_outcomes(smann.network, datamodule.held_out, mask_source_clip=False)
        clip_scores = evaluate_clips(smann.network, datamodule.held_out, mask_source_clip=False)
        # Plain tuples, because `progress.pt` is loaded with weights_only=True.
        fold_results.append([list(map(tuple, predictions)), list(map(tuple, clip_scores))])
    held_out_predictions = [
        WindowPredictions(*(tensor.cpu() for tensor in batch)) for batches, _ in fold_results for batch in batches
    ]
    held_out_clip_scores = [[ClipScore(*clip) for clip in clips] for _, clips in fold_results]

    smann, datamodule = fit_fold(None)
    train_predictions = predict_dataset_outcomes(smann.network, datamodule.training, mask_source_clip=True)
    train_clip_scores = evaluate_clips(smann.network, datamodule.training, mask_source_clip=True)
    mislabeled = find_mislabeled_clips(list(chain(*held_out_clip_scores))) | find_mislabeled_clips(train_clip_scores)
    return FitResult(
        smann=replace(smann, hope_skill=compute_hope_skill(held_out_predictions)),
        train_accuracy=compute_balanced_accuracy(train_predictions),
        validation_accuracy=compute_balanced_accuracy(held_out_predictions),
        ranking_accuracy=compute_ranking_accuracy(held_out_clip_scores),
        mislabeled_clip_candidates=sorted(mislabeled),
    )


def _shuffle_values(demonstrations: Sequence[Demonstration], seed: int) -> list[Demonstration]:
    values = np.random.default_rng(seed).permutation([clip.value for clip in demonstrations])
    return [replace(clip, value=float(value)) for clip, value in zip(demonstrations, values, strict=True)]


def _count_folds(demonstrations: Sequence[Demonstration], settings: ModelSettings) -> tuple[int, int]:
    """Return the number of folds, and how many of them hold out `settings.min_validation_clips` minority clips."""
    label_counts = Counter(clip.verdict for clip in demonstrations if clip.value and clip.trust)
    minority_count = min(label_counts.values(), default=0)
    fold_count = min(max(minority_count, 2), settings.max_folds)
    if minority_count < 2:
        return fold_count, 0
    return fold_count, min(fold_count, math.ceil(settings.min_validation_clips * fold_count / minority_count))


def _run_trainer(
    datamodule: DemonstrationDataModule,
    settings: ModelSettings,
    device: torch.device,
    log_metrics: MetricsLogger,
    resume_callback: ResumeCallback,
) -> SMANN:
    datamodule.cut(create_window_config(settings))
    steps_per_epoch = len(datamodule.train_dataloader())  # type: ignore[arg-type]
    total_steps = settings.epochs * steps_per_epoch if settings.epochs else settings.steps
    initial_step = resume_callback.get_initial_step()
    torch.manual_seed(datamodule.seed)
    module = SMANN(**settings.model_dump())
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    title = "Fitting" if datamodule.fold is None else f"Validating, fold {datamodule.fold + 1}"
    with (
        warnings.catch_warnings(),
        tempfile.TemporaryDirectory() as empty_directory,
        tqdm(desc=title, initial=initial_step, total=total_steps, leave=False, disable=None) as progress_bar,
        resume_callback.checkpoint.defer_signals(),
    ):
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", ".*barebones.*")
        warnings.filterwarnings("ignore", ".*LeafSpec.*")  # Lightning's use of a name that torch has deprecated.
        Trainer(
            accelerator=device.type,
            devices=[device.index or 0] if device.type == "cuda" else 1,
            max_steps=total_steps - initial_step,
            limit_val_batches=0,
            barebones=True,
            # Under Slurm, Lightning would resume from any hpc_ckpt_N.ckpt in its root and take over the signals.
            default_root_dir=empty_directory,
            plugins=[LightningEnvironment()],
            callbacks=[ProgressCallback(progress_bar, initial_step, total_steps, log_metrics), resume_callback],
        ).fit(module, datamodule)
    return module.to(device)
