"""How an episode ended: success, death or timeout."""

import warnings
from typing import Any, Literal, SupportsFloat

import gymnasium as gym

from vclight.envs.settings import SuccessRule
from vclight.envs.validation import convert_scalar
from vclight.utils.errors import VclightError

Outcome = Literal["success", "death", "timeout"]

_MAX_PROBE_STEPS = 2000
_MAX_PROBE_EPISODES = 50


def classify_outcome(success: bool, terminated: bool) -> Outcome:
    """Classify a finished episode. A death is an episode that is `terminated` without `success`."""
    return "success" if success else "death" if terminated else "timeout"


class ReportSuccess(gym.Wrapper):
    """Sets `info["is_success"]` by `rule`. It is true only on the last step of a successful episode."""

    def __init__(self, env: gym.Env, rule: SuccessRule) -> None:
        super().__init__(env)
        self.rule = rule
        self.has_success_flag = False
        """Whether the wrapped environment has ever reported `is_success`."""
        self._clear_flags()

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        """Clear the success state, and reset with Gymnasium's `options`."""
        self._clear_flags()
        return self.env.reset(**options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step with `action`, and replace `info["is_success"]`."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        match self.rule:
            case "info":
                success = self._update_flags(info.get("is_success"), terminated) and (terminated or truncated)
            case "positive_reward":
                success = terminated and float(reward) > 0
            case "terminated":
                success = terminated
            case "survived":
                success = truncated and not terminated
        return observation, reward, terminated, truncated, info | {"is_success": bool(success)}

    def _clear_flags(self) -> None:
        self._last_flag = False
        self._is_rising_edge = False
        self._was_true = False

    def _update_flags(self, flag: Any, terminated: bool) -> bool:
        """The last reported `is_success` counts, and so does one that became true one step before a termination."""
        previous_flag = self._last_flag
        follows_rising_edge = self._is_rising_edge
        if flag is not None:
            self.has_success_flag = True
            self._last_flag = convert_scalar('info["is_success"]', flag, bool)
        self._is_rising_edge = self._last_flag and not previous_flag
        self._was_true |= self._last_flag
        success = self._last_flag or (terminated and follows_rising_edge)
        if terminated and self._was_true and not success:
            warnings.warn(
                'info["is_success"] was true during an episode and false at its termination, which counts as a '
                "death. If it is a success, keep the flag true until the episode ends.",
                stacklevel=1,
            )
        return success


def validate_success_flag(env: ReportSuccess, is_declared: bool) -> None:
    """Check that `env` reports `is_success` under random actions. If not, warn if `is_declared`, and else raise."""
    episode_count = 0
    for _ in range(_MAX_PROBE_STEPS):
        if env.has_success_flag or episode_count == _MAX_PROBE_EPISODES:
            break
        if any(env.step(env.action_space.sample())[2:4]):
            episode_count += 1
            env.reset()
    if env.has_success_flag:
        return
    problem = 'The environment did not report info["is_success"] under random actions'
    if not is_declared:
        raise VclightError(
            f"{problem}, so success is undefined. Set --env.success to info (it is reported only on success), "
            "positive_reward (ends on a positive reward), terminated (ends before its time limit) "
            "or survived (lasts to its time limit)."
        )
    warnings.warn(f"{problem}. Each termination without it counts as a death.", stacklevel=1)
