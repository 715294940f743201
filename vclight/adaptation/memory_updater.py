"""TD updates of a SMANN's residual memory from the agent's own episodes.

Only a prediction error changes memory, so the fear of a danger that the agent avoids never decays.
"""

import numpy as np
import torch
from tensordict import TensorDictBase
from torch import Tensor

from vclight.adaptation.settings import AdaptationSettings
from vclight.conditioning.td_learning import accumulate_td_errors, compute_td_errors
from vclight.demos.windows import BAD
from vclight.reward.transform import SMANN_OUTPUT_KEY
from vclight.runs.resume_checkpoint import Resumable
from vclight.smann.mutable import MutableSMANN

OUTCOME_KEY = ("next", "outcome")
"""Where a rollout has `died`, `succeeded` and `is_unrewarded` (the extrinsic return so far is at most 0), [B, T]."""

_MAX_DEATH_KEYS = 256
_STALL_SAMPLE_STRIDE = 4
# The columns of step features: fear and hope without residual memory, and then the residual key.
_FEAR, _HOPE = range(2)
_SCORES = slice(None, 2)
_KEY = slice(2, None)


class MemoryUpdater(Resumable):
    """Updates the residual memory of `smann` in place.

    Args:
        smann: The run's own copy of the SMANN.
        settings: The `adaptation` settings.
        env_count: The number of parallel environments, B.
        action_count: The number of discrete actions, or 1 for continuous ones.
    """

    state_attributes = (
        "_recent_step_features",
        "_death_keys",
        "_episode_lengths",
        "_high_fear_step_counts",
        "_is_action_tried",
        "_low_fear_hope",
        "_max_hope",
        "_stalled_step_counts",
        "_last_episode_succeeded",
    )

    def __init__(self, smann: MutableSMANN, settings: AdaptationSettings, env_count: int, action_count: int) -> None:
        self._network = smann.network
        self._settings = settings
        self._death_keys = smann.network.residual_memory.keys[:0]
        self._recent_step_features = torch.zeros(env_count, settings.history_steps, 2 + self._death_keys.shape[1])
        self._episode_lengths = np.zeros(env_count, int)
        self._high_fear_step_counts = np.zeros(env_count, int)
        self._is_action_tried = np.zeros((env_count, action_count), bool)  # During the current high-fear steps.
        self._low_fear_hope = np.zeros(env_count)
        self._max_hope = np.zeros(env_count)
        self._stalled_step_counts = np.zeros(env_count, int)
        self._last_episode_succeeded = np.zeros(env_count, bool)

    def update_memory(self, rollout: TensorDictBase) -> bool:
        """Learn from `rollout`, [B, T], and return whether extinction lowered any fear.

        It reads `action`, `("next", "done")`, `SMANN_OUTPUT_KEY` and `OUTCOME_KEY`.
        """
        history_steps = self._settings.history_steps
        output = rollout[SMANN_OUTPUT_KEY]
        done = rollout["next", "done"][..., 0].cpu().numpy()
        outcome_keys = ("died", "succeeded", "is_unrewarded")
        died, succeeded, is_unrewarded = (rollout.get((OUTCOME_KEY, key)).cpu().numpy() for key in outcome_keys)
        actions = (
            np.zeros(done.shape, int) if rollout["action"].is_floating_point() else rollout["action"].cpu().numpy()
        )

        base_scores = torch.stack([output["base_fear"], output["base_hope"]], -1)
        new_features = torch.cat([base_scores, output["residual_key"]], -1).to(self._network.peak_values.device)
        features = torch.cat([self._recent_step_features.to(new_features), new_features], 1)
        self._death_keys = self._death_keys.to(features)
        has_unexpected_fear = self._find_unexpected_fear(features[:, :history_steps], output["fear"].cpu().numpy())

        has_applied_extinction = False
        is_stalled = np.zeros_like(done)
        for step, (fear, hope) in enumerate(base_scores.cpu().numpy().transpose(1, 2, 0)):
            is_surprised = has_unexpected_fear[:, step] & (self._episode_lengths >= self._settings.onset_steps)
            self._episode_lengths += 1
            has_survived_fear = self._track_high_fear(fear, hope, actions[:, step])
            # After a success the agent is not stuck, however slow it is.
            is_stalled[:, step] = self._track_stalls(hope) & ~self._last_episode_succeeded
            self._last_episode_succeeded = np.where(done[:, step], succeeded[:, step], self._last_episode_succeeded)

            end = history_steps + step + 1
            for env_index in np.flatnonzero(died[:, step] | is_surprised | has_survived_fear):
                history = features[env_index, end - min(self._episode_lengths[env_index], history_steps) : end]
                # In a rewarded episode death already costs return, and more fear would only slow the agent.
                adds_fear = is_unrewarded[env_index, step]
                if died[env_index, step]:
                    self._death_keys = torch.cat([self._death_keys[1 - _MAX_DEATH_KEYS :], history[-1:, _KEY]])
                    if adds_fear:
                        self._propagate_fear(history, self._peak_fear)
                elif has_survived_fear[env_index]:
                    has_applied_extinction |= self._apply_extinction(history, self._low_fear_hope[env_index])
                elif adds_fear:
                    self._propagate_fear(history[:-1], self._discount * self._predict_scores(history[-1:])[0, _FEAR])
            self._high_fear_step_counts[has_survived_fear | done[:, step]] = 0
            self._episode_lengths[done[:, step]] = 0

        if is_stalled.any():
            env_indices, steps = is_stalled.nonzero()
            sampled_steps = steps[:, None] + np.arange(1, history_steps, _STALL_SAMPLE_STRIDE)
            self._update_hope_after_stall(features[env_indices[:, None], sampled_steps].flatten(0, 1))
        self._recent_step_features = features[:, -history_steps:].clone()
        return has_applied_extinction

    def matches_past_death(self, residual_keys: Tensor) -> Tensor:
        """Return whether each of `residual_keys`, [N, D], is similar to one of the agent's deaths, bool [N]."""
        similarities = self._network.residual_memory.compute_similarity(residual_keys, self._death_keys)
        return (similarities > self._settings.death_similarity).any(1)

    def discard_active_episodes(self) -> None:
        """Treat the next rollout as the start of an episode in every environment."""
        self._episode_lengths[:] = 0
        self._high_fear_step_counts[:] = 0

    @property
    def _discount(self) -> float:
        return self._network.get_discount(BAD)

    @property
    def _peak_fear(self) -> float:
        return float(self._network.peak_values[_FEAR]) or 1.0

    @property
    def _peak_hope(self) -> float:
        return float(self._network.peak_values[_HOPE])

    def _find_unexpected_fear(self, previous_features: Tensor, fear: np.ndarray) -> np.ndarray:
        """Mark where `fear`, [B, T], far exceeds what Eq. 3 predicts from the fear `onset_steps` earlier."""
        onset_steps = self._settings.onset_steps
        previous_fear = self._predict_scores(previous_features[:, -onset_steps:].flatten(0, 1))[:, _FEAR]
        earlier_fear = np.column_stack([previous_fear.reshape(-1, onset_steps), fear])[:, :-onset_steps]
        return fear - earlier_fear / self._discount**onset_steps > self._settings.surprise_threshold * self._peak_fear

    def _track_high_fear(self, fear: np.ndarray, hope: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Count one step, [B] each, and return where the agent has survived high fear long enough for extinction.

        Standing beside a real danger is survivable too. So until its deaths locate the real ones, the agent must
        also have tried every action.
        """
        settings = self._settings
        is_high_fear = fear > settings.high_fear_threshold * self._peak_fear
        self._high_fear_step_counts = np.where(is_high_fear, self._high_fear_step_counts + 1, 0)
        self._low_fear_hope = np.where(fear < settings.low_fear_threshold * self._peak_fear, hope, self._low_fear_hope)
        self._is_action_tried[np.arange(len(actions)), actions] = True
        self._is_action_tried[self._high_fear_step_counts <= 1] = False
        has_explored = self._is_action_tried.all(1) | (len(self._death_keys) >= settings.extinction_min_deaths)
        return (self._high_fear_step_counts >= settings.extinction_steps) & has_explored

    def _track_stalls(self, hope: np.ndarray) -> np.ndarray:
        """Count one step, and return where `hope`, [B], has had no new maximum for a multiple of `stall_steps`."""
        settings = self._settings
        has_gained = (self._episode_lengths == 1) | (hope > self._max_hope + settings.stall_min_gain * self._peak_hope)
        self._max_hope = np.where(has_gained, hope, self._max_hope)
        self._stalled_step_counts = np.where(has_gained, 0, self._stalled_step_counts % settings.stall_steps + 1)
        return self._stalled_step_counts == settings.stall_steps

    def _predict_scores(self, features: Tensor) -> np.ndarray:
        """Return fear and hope with the current residual memory. `features`, [N, 2 + D] -> [N, 2]."""
        return (features[:, _SCORES] + self._network.residual_memory.compute_residuals(features[:, _KEY])).cpu().numpy()

    def _compute_fear_errors(self, scores: np.ndarray, final_target: float) -> np.ndarray:
        """Return the TD(lambda) errors, [N], of consecutive `scores`, [N, 2], whose last fear has `final_target`."""
        td_errors = compute_td_errors(scores[:, _FEAR], np.asarray(final_target), self._discount)
        return accumulate_td_errors(td_errors, self._discount * self._settings.trace_decay)

    def _update_values(self, features: Tensor, fear_errors: np.ndarray, hope_errors: np.ndarray, rate: float) -> None:
        errors = np.column_stack([fear_errors, hope_errors])
        self._network.residual_memory.update_values(features[:, _KEY], errors, rate)

    def _propagate_fear(self, features: Tensor, final_target: float) -> None:
        """Move the fear of consecutive steps toward a death or a feared state that follows them."""
        errors = self._compute_fear_errors(self._predict_scores(features), final_target)
        self._update_values(features, errors, np.zeros_like(errors), self._settings.fear_learning_rate)

    def _apply_extinction(self, features: Tensor, low_fear_hope: float) -> bool:
        """Lower fear and restore `low_fear_hope` at the last steps. Return False instead if they match a death."""
        extinction_steps = self._settings.extinction_steps
        if self.matches_past_death(features[-extinction_steps:, _KEY]).any():
            return False
        features = features[-extinction_steps - 2 :]  # Fear was already rising in the two steps before.
        scores = self._predict_scores(features)
        fear_errors = self._compute_fear_errors(scores, 0.0)
        hope_errors = (low_fear_hope - scores[:, _HOPE]).clip(min=0)
        self._update_values(features, fear_errors, hope_errors, self._settings.extinction_learning_rate)
        return True

    def _update_hope_after_stall(self, features: Tensor) -> None:
        """Lower hope where the agent stalls, or it would stay at a local maximum of hope.

        The target is negative: at zero all such states would be equal, and no gradient would lead out of them.
        """
        errors = -self._peak_hope - self._predict_scores(features)[:, _HOPE]
        self._update_values(features, np.zeros_like(errors), errors, self._settings.stall_learning_rate)
