"""Creating, inspecting and validating one Gymnasium environment from its settings."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from vclight.envs.observations import PIXELS, RENDERED, DictObservationWrapper, ObservationLayout
from vclight.envs.outcomes import ReportSuccess, validate_success_flag
from vclight.envs.registry import KNOWN_ENVS, is_built_in
from vclight.envs.settings import EnvSettings
from vclight.envs.validation import DefaultTimeLimit, ValidateResults, find_wrappers
from vclight.frames.resampling import DEFAULT_FPS
from vclight.utils.errors import VclightError, format_suggestion, get_first_line

_RENDER_MODE_REJECTION = "unexpected keyword argument 'render_mode'|takes no arguments.*{'render_mode': 'rgb_array'}"


def make_env(settings: EnvSettings, render: bool = False) -> ReportSuccess:
    """Create the environment of `settings`, with a time limit and with `info["is_success"]` at every step.

    With `render`, it is created with `render_mode="rgb_array"`.
    """
    env: Any
    kwargs: dict[str, Any] = {"render_mode": "rgb_array"} if render else {}
    if settings.max_episode_steps:
        kwargs["max_episode_steps"] = settings.max_episode_steps
    kwargs |= settings.kwargs
    with wrap_env_errors(settings):
        if settings.id in KNOWN_ENVS and not is_built_in(settings.id):
            env = load_env_creator(KNOWN_ENVS[settings.id].entry_point)(**kwargs)
        else:
            env = gym.make(settings.id, disable_env_checker=True, **kwargs)
    if not isinstance(env.action_space, gym.spaces.Discrete | gym.spaces.Box):
        raise VclightError(
            f"{settings.id} has the action space {env.action_space}, expected Discrete or a Box. "
            "Convert it with an ActionWrapper."
        )
    if settings.id not in KNOWN_ENVS:
        has_time_limit = any(find_wrappers(env, gym.wrappers.TimeLimit))
        env = ValidateResults(env) if has_time_limit else DefaultTimeLimit(ValidateResults(env))
    return ReportSuccess(env, settings.success or "info")


def make_dict_observation_env(settings: EnvSettings, layout: ObservationLayout, render: bool) -> DictObservationWrapper:
    """Create the environment of `settings`, with observations split by `layout` and, with `render`, `rendered`."""
    return DictObservationWrapper(make_env(settings, render), layout, render)


@dataclass(frozen=True)
class EnvInfo:
    """The spaces and the step duration of an environment."""

    action_space: gym.Space
    layout: ObservationLayout
    reward_frame_key: str
    """The observation key of the frames that the SMANN scores: PIXELS or RENDERED."""
    seconds_per_step: float


def get_env_info(settings: EnvSettings) -> EnvInfo:
    """Create the environment of `settings` once, without resetting it, and describe it."""
    with closing(make_env(settings)) as env:
        layout = ObservationLayout.from_env(env, settings)
        if settings.watch == "observation" and layout.image_key_path is None:
            raise VclightError(f"{settings.id} observes no image of at least 16x16 pixels. Use --env.watch=render.")
        reward_frame_key = RENDERED if settings.watch == "render" or layout.image_key_path is None else PIXELS
        return EnvInfo(env.action_space, layout, reward_frame_key, settings.seconds_per_step or get_step_duration(env))


def validate_env(settings: EnvSettings, needs_frames: bool = True) -> EnvInfo:
    """Reset and step the environment of `settings`, so that its errors are raised before any long work.

    With `needs_frames`, the source of the SMANN's frames is checked too.
    """
    env_info = get_env_info(settings)
    if settings.id not in KNOWN_ENVS:
        render = needs_frames and env_info.reward_frame_key == RENDERED
        with closing(make_env(settings, render)) as env:
            dict_env = DictObservationWrapper(env, env_info.layout, render)
            image_layout = env_info.layout.image_layout
            observations, _ = dict_env.reset(seed=0)
            if image_layout and image_layout.value_range == (0, 255) and observations[PIXELS].max() == 1:
                raise VclightError(
                    "The observed image is within [0, 1], but observation_space declares [0, 255]. Correct the space."
                )
            env.action_space.seed(0)
            if any(dict_env.step(env.action_space.sample())[2:4]):
                env.reset()
            if env.rule == "info":
                validate_success_flag(env, is_declared=settings.success == "info")
    return env_info


def find_render_error(settings: EnvSettings) -> str | None:
    """Return the error that `render()` raises in the environment of `settings`, or None if it returns a frame."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            closing(make_dict_observation_env(settings, ObservationLayout(None), True)) as env,
        ):
            env.reset(seed=0)
    except Exception as error:  # Each renderer has its own errors for a missing library or display.
        return get_first_line(error)
    return None


def get_registered_spec(settings: EnvSettings) -> gym.envs.registration.EnvSpec | None:
    """Return the registration of `settings.id`, for a worker process that never ran the registering code."""
    module, _, env_id = settings.id.rpartition(":")
    if module:
        import_module(module)
    return gym.registry.get(env_id)


def get_step_duration(env: gym.Env) -> float:
    """Return the seconds per step of `env`: 1 / render_fps, or 1 / DEFAULT_FPS if it declares none."""
    return 1 / (env.metadata.get("render_fps") or DEFAULT_FPS)


@contextmanager
def wrap_env_errors(settings: EnvSettings) -> Iterator[None]:
    """Convert the errors of creating the environment of `settings` to a VclightError that names the remedy."""
    try:
        yield
    except gym.error.UnregisteredEnv:
        raise VclightError(
            f"There is no environment {settings.id}.{format_suggestion(settings.id, [*KNOWN_ENVS, *gym.registry])} "
            "For one that a package registers, use --env.id=package:Id."
        ) from None
    except (gym.error.Error, ImportError, TypeError, ValueError) as error:
        if re.search(_RENDER_MODE_REJECTION, str(error)) and "render_mode" not in settings.kwargs:
            raise VclightError(
                f'{settings.id} does not accept render_mode="rgb_array", which frames from render() require. '
                "Add that mode to the environment."
            ) from error
        raise VclightError(
            f"{settings.id} cannot be made: {get_first_line(error)}. Check env.id and env.kwargs."
        ) from error
