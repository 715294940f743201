"""The adaptation stage of the training loop: it updates the run's own copy of the SMANN between rollouts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase
from torch import Tensor

from vclight.adaptation.deaths import DeathDetector
from vclight.adaptation.memory_updater import OUTCOME_KEY, MemoryUpdater
from vclight.adaptation.settings import AdaptationSettings
from vclight.adaptation.trust import TrustEstimator
from vclight.demos.demonstration import Demonstration
from vclight.demos.windows import GOOD
from vclight.reward.transform import SMANN_OUTPUT_KEY
from vclight.runs.resume_checkpoint import Resumable
from vclight.smann.frozen import FrozenSMANN
from vclight.smann.mutable import MutableSMANN
from vclight.smann.padding import compute_window_indices
from vclight.utils.errors import VclightError

type RefitFunction = Callable[[Sequence[Demonstration]], FrozenSMANN]
type ClipValues = list[float | None]
"""The value of each clip, or None for a clip that is excluded from the fit."""


class OnlineAdapter(Resumable):
    """Updates memory and trust from rollouts, and refits the SMANN when experience contradicts the clips' labels.

    Args:
        smann: The fitted SMANN, which is copied and never modified.
        settings: The `adaptation` settings.
        clips: The demonstrations that `smann` was fitted on. If empty, only memory is updated.
        refit: Fits a SMANN with the same settings on other demonstrations.
        env_count: The number of parallel environments, B.
        action_count: The number of discrete actions, or 1 for continuous ones.
        fear_weight: `reward.fear_weight`, which scales the death penalty.

    Attributes:
        smann: The adapted copy. After each change, pass it to `VicariousReward.set_smann`.
        refit_error: Why the latest refit failed. None if it succeeded, or if none was needed.
    """

    state_attributes = ("memory_updater", "trust_estimator", "_clip_values", "death_detector", "refit_error")

    def __init__(
        self,
        smann: FrozenSMANN,
        settings: AdaptationSettings,
        clips: Sequence[Demonstration],
        refit: RefitFunction,
        *,
        env_count: int,
        action_count: int,
        fear_weight: float,
    ) -> None:
        self.smann = MutableSMANN(smann)
        self.memory_updater = MemoryUpdater(self.smann, settings, env_count, action_count)
        self.trust_estimator = TrustEstimator(clips, smann, settings)
        self.death_detector = DeathDetector(env_count)
        self.refit_error: str | None = None
        self._settings = settings
        self._clips = clips
        self._refit = refit
        self._fear_weight = fear_weight
        self._clip_values: ClipValues = [clip.value for clip in clips]
        self._failed_clip_values: ClipValues | None = None
        self._terminal_windows = []
        for clip in clips:
            indices = compute_window_indices(torch.tensor(len(clip.frames) - 1), smann.settings.window)
            self._terminal_windows.append(smann.preprocessor(clip.frames[indices.numpy()]))

    def detect_deaths(self, rollout: TensorDictBase) -> Tensor:
        """Write `OUTCOME_KEY` into `rollout`, and return the death penalties to add to its vicarious reward, [B, T].

        A death that ends an unrewarded episode is penalized as the peak fear, however the SMANN scored its frames.
        """
        output = rollout[SMANN_OUTPUT_KEY]
        peak_fear, peak_hope = self.smann.network.peak_values.tolist()
        fear = output["base_fear"] / max(peak_fear, 1e-6)
        hope = output["base_hope"] / max(peak_hope, 1e-6)
        return self.death_detector.find(rollout, fear, hope, -self._fear_weight * peak_fear)

    def update_smann(self, rollout: TensorDictBase) -> bool:
        """Learn from `rollout`, [B, T], after `detect_deaths`. Return whether `smann` was refitted."""
        has_applied_extinction = self.memory_updater.update_memory(rollout)
        self.trust_estimator.update_trust(rollout[SMANN_OUTPUT_KEY, "frame"][rollout[OUTCOME_KEY, "died"]])
        clip_values = self._exclude_distrusted_clips()
        if clip_values == self._clip_values and has_applied_extinction:
            clip_values = self._relabel_harmless_clips()
        return clip_values not in (self._clip_values, self._failed_clip_values) and self._refit_smann(clip_values)

    def discard_active_episodes(self) -> None:
        """Treat the next rollout as the start of an episode in every environment."""
        self.death_detector.discard_active_episodes()
        self.memory_updater.discard_active_episodes()

    def get_metrics(self) -> dict[str, float]:
        """Return the `experience/*` metrics."""
        return {
            "experience/slots": len(self.smann.network.residual_memory.keys),
            "experience/least_trust": min(self.trust_estimator.get_trust_by_demonstrator().values(), default=1.0),
            "experience/fear_misleads": float(self.death_detector.fear_misleads),
        }

    def get_summary(self) -> dict[str, Any]:
        """Return the entries for `summary.json`. `absolved` names the bad clips that were relabeled as harmless."""
        pairs = zip(self._clips, self._clip_values, strict=True)
        return {
            "trust": self.trust_estimator.get_trust_by_demonstrator(),
            "distrusted": self.trust_estimator.get_distrusted_demonstrators(),
            "absolved": [clip.name for clip, value in pairs if value is not None and clip.value < 0 <= value],
            "refit_error": self.refit_error,
            "fear_misleads": self.death_detector.fear_misleads,
        }

    def state_dict(self) -> dict[str, Any]:
        """Return the state of every component, and the adapted SMANN."""
        return super().state_dict() | {"smann": (self.smann.to_checkpoint(), self.smann.names)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the `state` that `state_dict` returned."""
        self.smann.load_checkpoint(*state["smann"])
        super().load_state_dict({name: state[name] for name in self.state_attributes})

    def _refit_smann(self, clip_values: ClipValues) -> bool:
        """Return whether the refit succeeded. Editing memory would not suffice: the encoder learned the old labels."""
        pairs = zip(self._clips, clip_values, strict=True)
        try:
            refitted = self._refit([replace(clip, value=value) for clip, value in pairs if value is not None])
        except VclightError as error:
            self._failed_clip_values = clip_values
            self.refit_error = str(error)
            return False
        self._clip_values = clip_values
        self.refit_error = None
        self.smann.load_checkpoint(refitted.to_checkpoint(), refitted.names)
        self.memory_updater.discard_active_episodes()
        return True

    def _exclude_distrusted_clips(self) -> ClipValues:
        distrusted = self.trust_estimator.get_distrusted_demonstrators()
        pairs = zip(self._clips, self._clip_values, strict=True)
        return [None if clip.demonstrator in distrusted else value for clip, value in pairs]

    def _relabel_harmless_clips(self) -> ClipValues:
        """Return the clip values, with new ones for the bad clips whose fear extinction has removed."""
        settings = self._settings
        clip_values = list(self._clip_values)
        bad_indices = [index for index, value in enumerate(clip_values) if value is not None and value < 0]
        if not bad_indices:
            return clip_values
        windows = torch.stack([self._terminal_windows[index] for index in bad_indices])
        output = self.smann.evaluate_windows(self.smann.encode(windows))
        matches_death = self.memory_updater.matches_past_death(output.residual_keys)
        fear_fractions = (output.scores.fear / output.base_scores.fear).masked_fill(matches_death, 1).cpu()
        if (fear_fractions < settings.relabel_start_fear).sum() >= min(settings.relabel_min_clips, len(bad_indices)):
            for index, fear_fraction in zip(bad_indices, fear_fractions.tolist(), strict=True):
                if fear_fraction < settings.relabel_max_fear:
                    clip_values[index] = self._estimate_prefix_value(len(self._clips[index].frames))
        return clip_values

    def _estimate_prefix_value(self, frame_count: int) -> float:
        """Return the median value (Eq. 3) of the good clips after `frame_count` frames, or 0 if there are none."""
        discount = self.smann.network.get_discount(GOOD)
        good_clips = (clip for clip in self._clips if clip.value > 0)
        values = [clip.value * discount ** max(len(clip.frames) - frame_count, 0) for clip in good_clips]
        return float(np.median(values or [0]))
