"""Infers from the rewards and the SMANN's scores whether each termination was a death."""

import numpy as np
import torch
from tensordict import TensorDictBase
from torch import Tensor

from vclight.adaptation.memory_updater import OUTCOME_KEY
from vclight.reward.computation import REWARD_COMPONENT_KEYS
from vclight.runs.resume_checkpoint import Resumable

_POOR_RETURN = 0.8  # As a share of the best.
_LIKE_A_SUCCESS = 0.8  # As a share of the greatest hope.
_TELLING_DEATHS, _TELLING_CONTRAST = 5, 4


class DeathDetector(Resumable):
    state_attributes = (
        "_episodes",
        "_best_return",
        "_steps",
        "_paid_steps",
        "_deaths",
        "_fear",
        "_fear_at_deaths",
        "_has_costs",
    )

    def __init__(self, envs: int) -> None:
        # Of each episode in progress: its extrinsic return, its vicarious return and its largest reward.
        self._episodes, self._best_return = np.zeros((3, envs)), 0.0
        self._steps = self._paid_steps = self._deaths = 0
        self._fear = self._fear_at_deaths = 0.0
        self._has_costs = False

    @property
    def fear_misleads(self) -> bool:
        """Whether fear is much the same at the learner's deaths as elsewhere, in an environment that pays most steps.

        Its noise would then drown a reward that already shows the way, and the learner would seek the deaths it misses.
        """
        if self._deaths < _TELLING_DEATHS or self._paid_steps < self._steps / 2 or self._best_return <= 0:
            return False
        return self._fear_at_deaths / self._deaths < _TELLING_CONTRAST * self._fear / self._steps

    def find(self, rollout: TensorDictBase, fear: Tensor, hope: Tensor, worst: float) -> Tensor:
        """Write `OUTCOME_KEY`, and return the penalties with which each unrewarded death's return is `worst`.

        While fear misleads, nothing else is paid, and a paid death ends there too if it is an escape from costs.
        All are [envs, steps]. Fear and hope are shares of the greatest.
        """
        after = rollout["next"]
        done, terminated, *parts = (
            after[key][..., 0].cpu().numpy() for key in ("done", "terminated", *REWARD_COMPONENT_KEYS)
        )
        looks_bad, looks_good = (fear > hope).cpu().numpy(), (hope > _LIKE_A_SUCCESS).cpu().numpy()
        rewards, shock, (died, unpaid) = np.stack(parts), np.zeros(done.shape), np.zeros((2, *done.shape), bool)
        extrinsic, vicarious, largest = self._episodes
        if is_misled := self.fear_misleads:
            rewards[1] = 0
        for step in range(done.shape[1]):
            self._episodes[:2] += rewards[..., step]
            if self._best_return > 0:
                is_poor = extrinsic <= _POOR_RETURN * self._best_return
            else:  # Where every step costs, an early ending may be the best there is.
                is_poor = np.where(extrinsic == 0, ~looks_good[:, step], looks_bad[:, step])
            is_prize = rewards[0, :, step] > largest
            died[:, step] = terminated[:, step] & is_poor & ~is_prize
            unpaid[:, step] = extrinsic <= 0
            is_shocking = died[:, step] & (unpaid[:, step] | (is_misled and self._has_costs))
            shock[:, step] = is_shocking * (worst - vicarious).clip(max=0)
            largest[is_prize] = rewards[0, is_prize, step]
            self._best_return = float(extrinsic.max(where=done[:, step], initial=self._best_return))
            self._episodes[:, done[:, step]] = 0
        self._count(rewards[0], died, fear.cpu().numpy())
        rollout[OUTCOME_KEY] = {"died": died, "succeeded": terminated & ~died, "is_unrewarded": unpaid}
        return torch.from_numpy(shock - is_misled * parts[1]).to(after["reward"])

    def _count(self, extrinsic: np.ndarray, died: np.ndarray, fear: np.ndarray) -> None:
        self._steps += died.size
        self._paid_steps += int(np.count_nonzero(extrinsic))
        self._has_costs |= bool((extrinsic < 0).any())
        self._deaths += int(died.sum())
        self._fear += float(fear.sum())
        self._fear_at_deaths += float(fear[died].sum())

    def discard_active_episodes(self) -> None:
        self._episodes[:] = 0
