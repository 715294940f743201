"""Clip-level metrics of a SMANN: the ranking of held-out clips, and the detection of mislabeled ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from vclight.demos.windows import OUTCOME_STEPS, WindowDataset
from vclight.smann.network import SMANNNetwork
from vclight.smann.output import evaluate_batch


class ClipScore(NamedTuple):
    """The score of a clip's last steps. The field order is stored in `progress.pt`."""

    name: str
    sign: int
    """The sign of the clip's value: -1, 0 or 1."""
    terminal_score: float
    """Mean of hope minus fear over the last OUTCOME_STEPS windows, each as a fraction of its peak."""


@torch.no_grad()
def evaluate_clips(network: SMANNNetwork, windows: WindowDataset | None, *, mask_source_clip: bool) -> list[ClipScore]:
    """Score each clip of `windows`. With `mask_source_clip`, a clip does not read its own memory slots."""
    if windows is None:
        return []
    peak_fear, peak_hope = network.peak_values.clamp(min=1e-12)
    indices_by_clip = torch.arange(len(windows)).split(windows.clip_index.bincount().tolist())
    clip_scores = []
    for clip, indices in zip(windows.clips, indices_by_clip, strict=True):
        batch = windows.get_batch(indices[-OUTCOME_STEPS:])
        fear, hope, _ = evaluate_batch(network, batch, mask_source_clip=mask_source_clip).base_scores
        terminal_score = float((hope / peak_hope - fear / peak_fear).mean())
        clip_scores.append(ClipScore(clip.name, int(np.sign(clip.value)), terminal_score))
    return clip_scores


def compute_ranking_accuracy(folds: Sequence[Sequence[ClipScore]]) -> float | None:
    """Return the fraction of correctly ordered pairs of clips with different labels, or None if there are no pairs.

    Pairs are formed only within each of `folds`, because the scores of different models are not comparable.
    """
    is_ordered = [
        worse.terminal_score < better.terminal_score
        for fold in folds
        for worse in fold
        for better in fold
        if worse.sign < better.sign
    ]
    return float(np.mean(is_ordered)) if is_ordered else None


def find_mislabeled_clips(clip_scores: Sequence[ClipScore]) -> set[str]:
    """Return the names in `clip_scores` whose score is nearer the median of an opposite label than their own."""
    medians = {
        sign: float(np.median([clip.terminal_score for clip in clip_scores if clip.sign == sign]))
        for sign in {clip.sign for clip in clip_scores}
    }
    # Only bad is compared with not bad: a safe clip can look like the beginning of a good one.
    return {
        clip.name
        for clip in clip_scores
        for sign, median in medians.items()
        if (sign < 0) != (clip.sign < 0)
        and abs(clip.terminal_score - median) < abs(clip.terminal_score - medians[clip.sign])
    }
