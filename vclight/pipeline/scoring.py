"""Fear and hope over a whole clip, as a table, a plot and a video, for checking a SMANN before training on it."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.signal import find_peaks

from vclight.frames.overlay import SCORE_COLORS, draw_score_overlay
from vclight.frames.reading import read_frames
from vclight.frames.resampling import DEFAULT_FPS, ResamplingConfig
from vclight.frames.video_writer import write_video
from vclight.smann.frozen import FrozenSMANN
from vclight.smann.network import Scores
from vclight.utils.device import use_torch_threads
from vclight.utils.errors import VclightError
from vclight.utils.files import escape_surrogates, write_csv

_CHUNK_SIZE = 256
_MAX_PEAKS = 5
_MIN_PROMINENCE = 0.2


class Peak(NamedTuple):
    """A local maximum of the `curve` "fear" or "hope", and the name of the most similar demonstration there."""

    curve: str
    step: int
    height: float
    nearest_clip: str


class ScoredClip:
    """Scores the clip at `path` with `smann`, in chunks, so that its frames are never all in memory.

    Attributes:
        curves: "fear" and "hope", [T] each.
        nearest: The name of the most similar demonstration at each step.
        color_check: Compares the colors of the clip with those of the demonstrations.
    """

    def __init__(self, smann: FrozenSMANN, path: Path) -> None:
        self._path = path
        self._seconds_per_step = smann.seconds_per_step
        frames = read_frames(path, ResamplingConfig(self._seconds_per_step, smann.preprocessor.size))
        self.color_check = smann.create_color_check()

        def read_batches() -> Iterator[torch.Tensor]:
            for batch in batched(frames, _CHUNK_SIZE, strict=False):
                self.color_check.update(preprocessed := smann.preprocessor(np.stack(batch)))
                yield preprocessed

        with use_torch_threads(1):  # Idle torch threads busy-wait on the cores that the decoder needs.
            chunks = list(smann.score_batches(read_batches()))
        if not chunks:
            raise VclightError(f"{path} has no frames. Use another clip.")
        scores = Scores(*map(torch.cat, zip(*chunks, strict=True)))
        self.curves = {"fear": scores.fear.numpy(), "hope": scores.hope.numpy()}
        names = list(map(escape_surrogates, smann.names))
        self.nearest = [names[index] for index in scores.nearest.tolist()]

    def get_peaks(self) -> list[Peak]:
        """Return the highest peaks of each curve, in order of time."""
        peaks = []
        for name, curve in self.curves.items():
            # Padded, because the peak that matters most is often the last frame.
            steps = find_peaks(np.pad(curve, 1), prominence=_MIN_PROMINENCE)[0] - 1
            highest = sorted(steps.tolist(), key=curve.__getitem__)[-_MAX_PEAKS:]
            peaks += [Peak(name, step, float(curve[step]), self.nearest[step]) for step in highest]
        return sorted(peaks, key=lambda peak: peak.step)

    def write_table(self, path: Path) -> None:
        """Write a CSV row for each step to `path`."""
        steps = np.arange(len(self.nearest))
        columns = {"step": steps, "seconds": steps * (self._seconds_per_step or np.nan), **self.curves}
        rounded = (column.round(5) for column in columns.values())
        write_csv(path, [*columns, "nearest"], zip(*rounded, self.nearest, strict=True))

    def write_plot(self, path: Path) -> None:
        """Plot both curves, with the nearest demonstration at each peak, to the image file `path`."""
        figure = Figure((10, 3.5), layout="constrained")
        axes = figure.add_subplot(xlabel="step")
        for name, curve in self.curves.items():
            axes.plot(curve, label=name, color=np.divide(SCORE_COLORS[name], 255).tolist())
        for peak in self.get_peaks():
            axes.annotate(
                peak.nearest_clip, (peak.step, peak.height), ha="right", va="bottom", size=8, parse_math=False
            )
        axes.legend()
        figure.savefig(path, dpi=120)

    def write_video(self, path: Path) -> None:
        """Write the clip at full size, with both curves beside it, to `path`."""
        frames = read_frames(self._path, ResamplingConfig(self._seconds_per_step))
        write_video(
            path,
            draw_score_overlay(frames, self.curves, escape_surrogates(self._path.name)),
            self._seconds_per_step or 1 / DEFAULT_FPS,
        )
