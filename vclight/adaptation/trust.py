"""Trust in each demonstrator, learned from how they labeled the clips that end like the agent's own deaths."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vclight.adaptation.settings import AdaptationSettings
from vclight.conditioning.td_learning import apply_rescorla_wagner_update
from vclight.demos.demonstration import Demonstration
from vclight.runs.resume_checkpoint import Resumable
from vclight.smann.fitted import FittedSMANN
from vclight.utils.errors import VclightError


class TrustEstimator(Resumable):
    """Estimates for each demonstrator the fraction of the agent's deaths that they labeled bad.

    Args:
        demonstrations: The clips. Those without a demonstrator or with zero trust are ignored.
        smann: Provides the preprocessing and the standardization under which frames are compared.
        settings: The `adaptation` settings.
    """

    state_attributes = ("trust_levels", "_update_counts")

    def __init__(
        self, demonstrations: Sequence[Demonstration], smann: FittedSMANN, settings: AdaptationSettings
    ) -> None:
        self._smann = smann
        self._settings = settings
        self._clip_demonstrators = [clip.demonstrator for clip in demonstrations]
        clips = [clip for clip in demonstrations if clip.demonstrator and clip.trust]
        self._names = sorted({clip.demonstrator for clip in clips})
        self._terminal_frames = [smann.preprocessor(clip.frames[-1]) for clip in clips]
        self._is_bad = np.array([clip.value < 0 for clip in clips])
        self._clip_masks = np.array([[clip.demonstrator == name for clip in clips] for name in self._names])
        self.trust_levels = np.ones(len(self._names))
        self._update_counts = np.zeros(len(self._names))

    def update_trust(self, death_frames: Tensor) -> None:
        """Compare each of `death_frames`, [N, H, W, C], with each demonstrator's most similar terminal frame."""
        if not (len(death_frames) and self._terminal_frames):
            return
        death_features = self._smann.compute_color_features(death_frames)
        clip_features = self._smann.compute_color_features(torch.stack(self._terminal_frames))
        one_hot = np.eye(len(self._names))
        similarity_matrix = self._smann.network.residual_memory.compute_similarity(death_features, clip_features)
        for clip_similarities in similarity_matrix.cpu().numpy():
            for index, similarities in enumerate(self._clip_masks * clip_similarities):
                if similarities.max() > self._settings.trust_min_similarity:
                    self._update_counts[index] += 1
                    rate = 1 / (self._update_counts[index] + self._settings.trust_prior_count)
                    target = float(self._is_bad[similarities.argmax()])
                    self.trust_levels = apply_rescorla_wagner_update(self.trust_levels, one_hot[index], target, rate)

    def get_trust_by_demonstrator(self) -> dict[str, float]:
        """Return each demonstrator's trust, in [0, 1], by name."""
        return dict(zip(self._names, self.trust_levels.tolist(), strict=True))

    def get_distrusted_demonstrators(self) -> list[str]:
        """Return the names of the demonstrators whose trust is below `adaptation.trust_threshold`."""
        return [
            name for name, trust in self.get_trust_by_demonstrator().items() if trust < self._settings.trust_threshold
        ]

    def state_dict(self) -> dict[str, Any]:
        """Return the trust levels, and the demonstrator of each clip."""
        return super().state_dict() | {"demonstrators": self._clip_demonstrators}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state`, or raise if it was saved with other demonstrators."""
        super().load_state_dict({name: state[name] for name in self.state_attributes})
        # Checkpoints of release 0.1.0 have no demonstrators, so only their count can be compared.
        demonstrators = state.get("demonstrators", self._clip_demonstrators)
        if demonstrators != self._clip_demonstrators or len(self.trust_levels) != len(self._names):
            raise VclightError(
                "The clips' demonstrators have changed since the run began, so its trust levels no longer apply. "
                "Restore the demonstrator column of labels.csv, or start a new run."
            )
