"""Color histograms of frames, and the check that new frames have the colors of a set of clips."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

_BINS_PER_CHANNEL = 8
COLOR_HISTOGRAM_SHAPE = (2, _BINS_PER_CHANNEL, _BINS_PER_CHANNEL, _BINS_PER_CHANNEL)
UNCALIBRATED_MIN_OVERLAP = 0.7
_MAX_FREQUENCY_RATIO = 5  # An agent visits other states than a demonstrator, so a color may be this much rarer.
_MAX_SIDE = 32
_MAX_CLIPS = 256
_FRAMES_PER_CLIP = 16
_MIN_CALIBRATION_FRAMES = 256
_FRAMES_PER_UPDATE = 64


def compute_color_histograms(frames: Tensor, max_count: int) -> Tensor:
    """RGB histograms of the upper and lower half of up to `max_count` evenly spaced frames.

    uint8 [N, H, W, 1 or 3] -> [min(N, max_count), 1024], in which each row sums to 1.
    """
    indices = torch.linspace(0, len(frames) - 1, min(len(frames), max_count)).round().long()
    stride = math.ceil(frames.shape[1] / _MAX_SIDE)
    halves = []
    for half in frames[indices, ::stride, ::stride].cpu().expand(-1, -1, -1, 3).chunk(2, 1):
        levels = half.flatten(1, 2) / 255 * (_BINS_PER_CHANNEL - 1)
        # Linear interpolation between the two nearest bins keeps compression noise from changing a color's bin.
        red, green, blue = (1 - (levels[..., None] - torch.arange(_BINS_PER_CHANNEL)).abs()).clamp(min=0).unbind(2)
        counts = (red[..., None] * green[..., None, :]).flatten(2).transpose(1, 2) @ blue
        halves.append(counts.flatten(1) / (2 * levels.shape[1]))
    return torch.cat(halves, 1)


def compute_best_overlap(histograms: Tensor, reference: Tensor) -> float:
    """The highest overlap, from 0 to 1, of `reference` [1024] with a row of `histograms` [N, 1024] or their mean.

    The overlap of two histograms is the fraction of either's colors that the other has too, whichever is lower.
    """
    rows = torch.cat([histograms, histograms.mean(0, keepdim=True)])
    in_reference = rows.minimum(_MAX_FREQUENCY_RATIO * reference).sum(1)
    in_rows = reference.minimum(_MAX_FREQUENCY_RATIO * rows).sum(1)
    return float(in_reference.minimum(in_rows).max())


def calibrate_color_check(clips: Sequence[Tensor]) -> tuple[Tensor, float]:
    """Return the mean color histogram of `clips` (each uint8 [T, H, W, C]), and the `min_overlap` of a match.

    `min_overlap` is the lowest leave-one-out overlap of any clip, times a margin that is wider for fewer clips.
    """
    clips = clips[:: math.ceil(len(clips) / _MAX_CLIPS)]
    frame_count = max(_FRAMES_PER_CLIP, _MIN_CALIBRATION_FRAMES // len(clips))
    histograms = [compute_color_histograms(clip, frame_count) for clip in clips]
    counts = torch.stack([rows.mean(0) * len(clip) for rows, clip in zip(histograms, clips, strict=True)])
    total_counts = counts.sum(0)
    other_counts = total_counts - counts if len(clips) > 1 else counts
    lowest_overlap = min(
        map(compute_best_overlap, histograms, other_counts / other_counts.sum(1, keepdim=True), strict=True)
    )
    return (total_counts / total_counts.sum()).view(COLOR_HISTOGRAM_SHAPE), lowest_overlap * (0.85 - 0.25 / len(clips))


class ColorCheck:
    """Checks whether any frame passed to `update` matches the clips. Fear and hope are noise on frames that do not.

    `reference` is the clips' mean histogram, of COLOR_HISTOGRAM_SHAPE, and `min_overlap` is from 0 to 1.
    """

    def __init__(self, reference: Tensor, min_overlap: float) -> None:
        self._reference = reference.cpu().flatten()
        self.min_overlap = min_overlap
        self._histogram_sum = torch.zeros_like(self._reference)
        self.overlap = 0.0
        self.frame_count = 0

    @property
    def has_match(self) -> bool:
        """Whether the best `overlap` so far reaches `min_overlap`."""
        return self.overlap >= self.min_overlap

    def update(self, frames: Tensor) -> None:
        """Compare `frames`, uint8 [N, H, W, C] preprocessed like the clips. Does nothing after the first match."""
        if self.has_match:
            return
        histograms = compute_color_histograms(frames, _FRAMES_PER_UPDATE)
        self.frame_count += len(frames)
        self._histogram_sum += histograms.mean(0) * len(frames)
        mean_histogram = self._histogram_sum[None] / self.frame_count
        self.overlap = max(
            self.overlap, *(compute_best_overlap(rows, self._reference) for rows in (histograms, mean_histogram))
        )

    def format_mismatch(self, source: str) -> str:
        """Return the warning for a failed check. `source` names the origin of the frames."""
        return (
            f"The frames of {source} do not match the SMANN's clips: their color overlap is {self.overlap:.0%}, "
            f"expected at least {self.min_overlap:.0%}. Fear and hope are unreliable on frames of another task."
        )
