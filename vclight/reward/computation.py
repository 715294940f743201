"""The combined reward (Eq. 1) for a batch of environments. The Transform and the wrapper both delegate to it."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from vclight.frames.color_histogram import ColorCheck
from vclight.reward.rules import Rule, make_rule
from vclight.reward.settings import RewardSettings
from vclight.reward.vicarious import VicariousRewardComputer
from vclight.runs.resume_checkpoint import Resumable
from vclight.smann.fitted import FittedSMANN
from vclight.smann.output import SMANNOutput
from vclight.utils.components import get_component_name
from vclight.utils.errors import VclightError

REWARD_COMPONENT_KEYS = ("extrinsic_reward", "vicarious_reward")
_MIN_COLOR_CHECK_FRAMES = 4
_MAX_COLOR_CHECK_FRAMES = 256


class Rewards(NamedTuple):
    """The rewards of a batch of steps."""

    total: Tensor
    """The weighted extrinsic reward plus `alpha * vicarious`."""
    vicarious: Tensor
    """The unweighted vicarious reward."""
    smann_output: SMANNOutput | None
    """Its first `total.numel()` rows are for the frame after each step. None if the rule reads no SMANN."""


class EpisodeState(NamedTuple):
    """The state on which the next reward of one episode depends."""

    discounted_return: float
    window_state: tuple[Tensor, ...]
    """The features of the last window and their value. Empty if the rule reads no SMANN."""


class RewardComputer(Resumable):
    """Computes Eq. 1 for B environments: one step at a time with `reset` and `step`, or with `compute_rewards`.

    Args:
        smann: The SMANN that the rule reads. None is valid for the rules `constant` and `none`.
        settings: The `reward` settings.
        custom_rule: An instance of the custom rule that `settings.rule` names.

    Attributes:
        alpha: The current weight of the vicarious reward, initially `settings.alpha`.
        color_check: Compares the first frames with the SMANN's clips. None once it has a result, or to skip it.
        last_done: Whether each environment's episode ended with the last rollout, [B]. None if no episode is active.
        max_abs_return: The largest absolute discounted extrinsic return so far, under `settings.scale_extrinsic`.
    """

    state_attributes = ("vicarious", "last_done", "_discounted_returns", "max_abs_return")

    def __init__(self, smann: FittedSMANN | None, settings: RewardSettings, custom_rule: Rule | None = None) -> None:
        self.settings = settings
        self.alpha = settings.alpha
        self.vicarious: VicariousRewardComputer | None = None
        self.color_check: ColorCheck | None = None
        self.last_done: Tensor | None = None
        self.max_abs_return = 0.0
        self._discounted_returns: np.ndarray | float = 0.0
        self._reset_frames: dict[int, Tensor] = {}  # By environment index, from `reset` until the next `step`.

        rule = make_rule(settings, smann, custom_rule)
        if isinstance(rule, float):
            self._constant_reward = rule
        elif isinstance(smann, FittedSMANN):
            self.vicarious = VicariousRewardComputer(smann, rule)
            self.color_check = smann.create_color_check()
        else:
            raise VclightError(
                f"rule={settings.rule} needs a frozen SMANN, got {type(smann).__name__}. "
                "Pass load_smann(path) or module.frozen()."
            )

    @classmethod
    def from_options(cls, smann: FittedSMANN | None, rule: Rule | str, options: dict[str, Any]) -> Self:
        """Build from `smann`, a `rule` or its name, and `reward` settings in `options`. Scaling is off by default."""
        custom_rule = None if isinstance(rule, str) else rule
        rule_name = rule if isinstance(rule, str) else get_component_name(rule)
        settings = RewardSettings.parse({"rule": rule_name, "scale_extrinsic": False} | options)
        return cls(smann, settings.validate_active(options), custom_rule)

    @property
    def extrinsic_weight(self) -> float:
        """The current weight of the extrinsic reward."""
        return self.settings.extrinsic / (self.max_abs_return or 1.0)

    def set_smann(self, smann: FittedSMANN) -> None:
        """Read `smann` from now on, and re-evaluate the cached window features with it."""
        assert self.vicarious
        rule = make_rule(self.settings, smann, self.vicarious.rule)
        assert not isinstance(rule, float)
        self.vicarious.smann = smann
        self.vicarious.rule = rule
        self.vicarious.recompute_values()

    def reset(self, frames: Tensor, env_indices: Tensor | None = None) -> None:
        """Start new episodes in `env_indices`, or in every environment, at `frames`, uint8 RGB [B, H, W, 3]."""
        indices = range(len(frames)) if env_indices is None else env_indices.tolist()
        self._reset_frames |= {index: frames[index].clone() for index in indices}

    def step(self, frames: Tensor, extrinsic: Tensor) -> Rewards:
        """Return the rewards, [B], of one step.

        Args:
            frames: The frame after the step, uint8 RGB [B, H, W, 3]. At an episode's end it is the terminal frame.
            extrinsic: The environment's reward, [B].
        """
        env_indices = sorted(self._reset_frames)
        is_init = np.zeros((len(frames), 1), bool)
        is_init[env_indices] = True
        first_frames = torch.stack([self._reset_frames.pop(i) for i in env_indices]) if env_indices else frames[:0]
        rewards = self.compute_rewards(first_frames, is_init, frames[:, None], extrinsic[:, None])
        return Rewards(rewards.total[:, 0], rewards.vicarious[:, 0], rewards.smann_output)

    def compute_rewards(self, first_frames: Tensor, is_init: np.ndarray, frames: Tensor, extrinsic: Tensor) -> Rewards:
        """Return the rewards, [B, T], of the next T steps of each environment.

        Args:
            first_frames: The reset frame of each episode that starts, in the order of `is_init`, [N, H, W, 3].
            is_init: Marks the first step of each episode, bool [B, T], with N true entries.
            frames: The frame after each step, uint8 RGB [B, T, H, W, 3].
            extrinsic: The environment's reward, [B, T].
        """
        if self.vicarious:
            if self.color_check:
                frames = self.vicarious.smann.preprocessor(frames)
                self._check_colors(self.color_check, frames.flatten(0, 1))
            vicarious, smann_output = self.vicarious.compute_rewards(first_frames, is_init, frames)
            vicarious = vicarious.to(extrinsic)
        else:
            vicarious = torch.full_like(extrinsic, self._constant_reward)
            smann_output = None
        total = self._scale_extrinsic(self._cap_extrinsic(extrinsic), is_init) + self.alpha * vicarious
        return Rewards(total, vicarious, smann_output)

    def compute_reward_ratio(self, extrinsic: Tensor, vicarious: Tensor) -> float | None:
        """Divide the largest weighted `vicarious` reward by the largest weighted `extrinsic` one. None if that is 0."""
        max_extrinsic = self.extrinsic_weight * float(self._cap_extrinsic(extrinsic).abs().max())
        return self.alpha * float(vicarious.abs().max()) / max_extrinsic if max_extrinsic else None

    def get_episode_states(self) -> list[EpisodeState]:
        """Return the state of each environment after the last rollout."""
        assert self.last_done is not None
        returns = np.broadcast_to(self._discounted_returns, len(self.last_done)).tolist()
        window_states = self.vicarious.get_window_states() if self.vicarious else [()] * len(returns)
        return list(map(EpisodeState, returns, window_states, strict=True))

    def set_episode_states(self, states: Sequence[EpisodeState | None]) -> None:
        """Set the `states` from which the next rollout continues. None marks an environment that starts an episode."""
        self._discounted_returns = np.array([state.discounted_return if state else 0.0 for state in states])
        if self.vicarious:
            self.vicarious.set_window_states([state.window_state if state else None for state in states])

    def _check_colors(self, check: ColorCheck, frames: Tensor) -> None:
        """Warn at most once. The first frames may be atypical, so they need only half of `min_overlap`."""
        check.update(frames)
        is_last = check.frame_count >= _MAX_COLOR_CHECK_FRAMES
        is_far_below = check.frame_count >= _MIN_COLOR_CHECK_FRAMES and check.overlap < check.min_overlap / 2
        if check.has_match or is_last or is_far_below:
            self.color_check = None
            if not check.has_match:
                message = f"{check.format_mismatch('the environment')} Check the SMANN and the frames."
                warnings.warn(message, stacklevel=1)

    def _cap_extrinsic(self, extrinsic: Tensor) -> Tensor:
        return extrinsic.clamp(max=self.settings.cap_extrinsic) if self.settings.cap_extrinsic else extrinsic

    def _scale_extrinsic(self, extrinsic: Tensor, is_init: np.ndarray) -> Tensor:
        """Multiply each step of `extrinsic`, [B, T], by `extrinsic_weight` as updated up to that step."""
        if not self.settings.scale_extrinsic:
            return self.extrinsic_weight * extrinsic
        weights = []
        for rewards, is_first_step in zip(extrinsic.cpu().numpy().T, is_init.T, strict=True):
            previous_returns = np.where(is_first_step, 0.0, self.settings.scale_discount * self._discounted_returns)
            self._discounted_returns = previous_returns + rewards
            self.max_abs_return = max(self.max_abs_return, float(np.abs(self._discounted_returns).max()))
            weights.append(self.extrinsic_weight)
        return extrinsic.new_tensor(weights) * extrinsic
