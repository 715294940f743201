"""Scoring and saving, shared by `FrozenSMANN` and `MutableSMANN`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vclight.frames.color_histogram import ColorCheck
from vclight.frames.preprocessing import FramePreprocessor
from vclight.runs.checkpoint import CheckpointFormat
from vclight.smann.network import Scores, SMANNNetwork
from vclight.smann.output import SMANNOutput
from vclight.smann.padding import compute_window_indices
from vclight.smann.residual_memory import compute_color_features
from vclight.smann.settings import ModelSettings
from vclight.utils.errors import VclightError
from vclight.utils.files import write_json

SMANN_FORMAT = CheckpointFormat("smann", 2, "python -m vclight.fit smann")
CLIP_NAMES_FILENAME = "smann-clips.json"
_SCORE_CHUNK_SIZE = 1024


class FittedSMANN:
    """The read-only interface of a SMANN. It is not an nn.Module, so no parent's `train()` or optimizer reaches it.

    Attributes:
        network: The layers and memory, in eval mode and without gradients.
        names: The names of the demonstrations, indexed by `Scores.nearest`.
        seconds_per_step: The step duration of the demonstrations, or None if unknown.
        hope_skill: The correlation of hope with Eq. 3 on held-out good clips, or None if it was not measured.
    """

    network: SMANNNetwork
    names: list[str]
    seconds_per_step: float | None
    hope_skill: float | None

    @property
    def includes_color_features(self) -> bool:
        """Whether `encode` appends the color features that residual memory needs."""
        return bool(len(self.network.residual_memory.keys))

    @property
    def settings(self) -> ModelSettings:
        """The `model` settings, with the discounts that the fit resolved."""
        return self.network.settings

    @property
    def preprocessor(self) -> FramePreprocessor:
        """The preprocessing that the network was fitted with."""
        return self.network.preprocessor

    @property
    def device(self) -> torch.device:
        """The device of the network."""
        return self.network.class_values.device

    def create_color_check(self) -> ColorCheck:
        """Create a comparison of frames with the colors of the clips.

        With a pretrained backbone every frame matches, because it is meant for clips that differ from the environment.
        """
        min_overlap = 0.0 if self.settings.pretrained else float(self.network.min_overlap)
        return ColorCheck(self.network.color_histogram, min_overlap)

    def encode(self, frames: Tensor | np.ndarray) -> Tensor:
        """Compute per-frame features. `frames`, raw or preprocessed uint8 [..., H, W, C] -> [..., features]."""
        frames = self.preprocessor(frames).to(self.device)
        features = self.network.encode(frames)
        if not self.includes_color_features:
            return features
        color_features = self.compute_color_features(frames.flatten(0, -4))
        return torch.cat([features, color_features.unflatten(0, frames.shape[:-3])], -1)

    def compute_color_features(self, frames: Tensor | np.ndarray) -> Tensor:
        """Compute the color part of residual keys. `frames`, raw or preprocessed uint8 [N, H, W, C] -> [N, 25 * C]."""
        frames = self.preprocessor(frames).to(self.device)
        return compute_color_features(frames, self.network.encoder, self.settings.residual_color_bandwidth)

    def evaluate_windows(self, window_features: Tensor) -> SMANNOutput:
        """Embed, address and score `window_features`, [B, window, features] from `encode`."""
        return SMANNOutput(self.network, window_features)

    def score(self, frames: Tensor | np.ndarray) -> Scores:
        """Score each frame of one clip. `frames`, uint8 RGB [T, H, W, 3] -> fear, hope and nearest, [T] each.

        The first frame pads the first windows, as it does at the start of an episode.
        """
        if frames.ndim != 4 or not len(frames):
            raise VclightError(
                f"frames has shape {list(frames.shape)}, expected a nonempty clip, [frames, height, width, 3]. "
                "For a single frame, pass frame[None]."
            )
        chunks = (frames[start : start + _SCORE_CHUNK_SIZE] for start in range(0, len(frames), _SCORE_CHUNK_SIZE))
        return Scores(*map(torch.cat, zip(*self.score_batches(chunks), strict=True)))

    def score_batches(self, batches: Iterable[Tensor | np.ndarray]) -> Iterator[Scores]:
        """Yield the CPU scores of each of `batches`, consecutive uint8 RGB [N, H, W, 3] segments of one clip."""
        window = self.settings.window
        history = torch.empty(0, device=self.device)
        for frames in batches:
            features = torch.cat([history, self.encode(frames)])
            indices = compute_window_indices(torch.arange(len(history), len(features)), window)
            history = features[-window:]
            yield Scores(*(column.cpu() for column in self.evaluate_windows(features[indices]).scores))

    def to_checkpoint(self) -> dict[str, Any]:
        """Return the contents of `smann.pt`, on the CPU and without the header or the names."""
        return {
            "settings": self.settings.model_dump(),
            "network": {key: value.cpu() for key, value in self.network.state_dict().items()},
            "backbone": self.network.backbone_spec,
            "seconds_per_step": self.seconds_per_step,
            "hope_skill": self.hope_skill,
        }

    def save(self, folder: str | Path) -> Path:
        """Write `smann.pt` into the directory `folder`, and return its path.

        The names of the clips go in a separate file, so that the checkpoint can be shared without them.
        """
        path = Path(folder) / SMANN_FORMAT.filename
        if path.exists():
            raise VclightError(f"{path} already exists. Save into another directory.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path.with_name(CLIP_NAMES_FILENAME), {"version": 1, "names": self.names})
        SMANN_FORMAT.save(path, self.to_checkpoint())
        return path
