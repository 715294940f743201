"""Validation of what a user's environment returns, and the default time limit."""

import warnings
from collections.abc import Callable, Iterator
from traceback import walk_tb
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from vclight.utils.errors import VclightError, get_first_line

DEFAULT_MAX_EPISODE_STEPS = 10_000

_SCALAR_TYPES = (float, int, np.number, np.bool)
_SIGNATURES = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


def find_wrappers[W: gym.Wrapper](env: gym.Env, wrapper_type: type[W]) -> Iterator[W]:
    """Yield the wrappers of `wrapper_type` in `env`, outermost first."""
    while isinstance(env, gym.Wrapper):
        if isinstance(env, wrapper_type):
            yield env
        env = env.env


class ValidateResults(gym.Wrapper):
    """Raises a VclightError unless `reset` and `step` follow the Gymnasium API. Arrays of size 1 become scalars."""

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        """Reset with Gymnasium's `options`, and validate the result."""
        return _call_checked("reset", self.env.reset, **options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step with `action`, and validate the result."""
        observation, reward, terminated, truncated, info = _call_checked("step", self.env.step, action)
        reward = convert_scalar("reward", reward, float)
        terminated = convert_scalar("terminated", terminated, bool)
        truncated = convert_scalar("truncated", truncated, bool)
        return observation, reward, terminated, truncated, info


def _call_checked(name: str, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        result = method(*arguments, **options)
    except (TypeError, ValueError) as error:
        # Gymnasium's wrappers unpack the result, and call reset with keywords, before it can be validated here.
        *_, (frame, _) = walk_tb(error.__traceback__)
        is_in_wrapper = frame.f_globals["__name__"].startswith(("gymnasium.core", "gymnasium.wrappers", __name__))
        if not (is_in_wrapper and any(term in str(error) for term in ("unpack", "unexpected keyword"))):
            raise
        problem = get_first_line(error)
    else:
        if not isinstance(result, (tuple, list)):
            problem = f"it returned a {type(result).__name__}"
        elif len(result) != len(_SIGNATURES[name]):
            problem = f"it returned {len(result)} values"
        elif not isinstance(result[-1], dict):
            problem = f"info is a {type(result[-1]).__name__}, expected a dict"
        else:
            return result
    parameters = "seed=None, options=None" if name == "reset" else "action"
    raise VclightError(
        f"The environment's {name}() does not follow the Gymnasium API: {problem}. "
        f"Make {name}({parameters}) return ({', '.join(_SIGNATURES[name])})."
    )


def convert_scalar[T](name: str, value: Any, scalar_type: Callable[[Any], T]) -> T:
    """Convert `value`, a number or a one-element array or tensor, to `scalar_type`. The error calls it `name`."""
    if isinstance(value, _SCALAR_TYPES):
        return scalar_type(value)
    array = np.asarray(value.tolist() if hasattr(value, "tolist") else value, object)
    if array.size == 1 and isinstance(array.item(), _SCALAR_TYPES):
        return scalar_type(array.item())
    actual = f"an array of shape {list(array.shape)}" if array.ndim else f"a {type(value).__name__}"
    raise VclightError(f"The environment's step() returned {actual} as {name}, expected a scalar. Correct it there.")


class DefaultTimeLimit(gym.wrappers.TimeLimit):
    """The time limit for an `env` that declares none. It warns, because `env` may have a longer one built in."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env, DEFAULT_MAX_EPISODE_STEPS)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step with `action`, and warn if the episode reaches the limit."""
        result = super().step(action)
        if self._elapsed_steps == self._max_episode_steps:
            warnings.warn(
                f"An episode was truncated at the default limit of {self._max_episode_steps:,} steps. It counts as a "
                "timeout, or as a success with --env.success=survived. Set the limit with --env.max_episode_steps.",
                stacklevel=1,
            )
        return result
