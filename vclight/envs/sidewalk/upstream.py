"""The upstream Sidewalk from MiniWorld, with or without a display."""

import contextlib
import io
import os
import sys
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np

from vclight.envs.outcomes import ReportSuccess
from vclight.utils.errors import VclightError, get_first_line

SYSTEM_PACKAGES = "libegl1 libgl1 libglu1-mesa libgl1-mesa-dri libegl-mesa0"


def make_upstream_sidewalk(**kwargs: Any) -> gym.Env:
    """Create MiniWorld's Sidewalk with `kwargs`, reporting `info["is_success"]`."""
    if find_spec("miniworld") is None:
        raise VclightError('MiniWorld-Sidewalk-v0 needs MiniWorld. In a clone, run: pip install ".[miniworld]"')
    import pyglet

    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pyglet.options["headless"] = True
    if "render_mode" not in kwargs:
        # At its default size, the frame buffer of render() takes 40 MB per environment, even if unused.
        kwargs = {"window_width": 80, "window_height": 60} | kwargs
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # MiniWorld prints a line for each buffer.
            env = gym.make("miniworld:MiniWorld-Sidewalk-v0", disable_env_checker=True, **kwargs)
    except TypeError:
        raise
    except Exception as error:  # pyglet has a different error for each missing library.
        raise VclightError(
            f"MiniWorld cannot start OpenGL ({get_first_line(error)}). On Debian or Ubuntu, run: "
            f"apt-get install {SYSTEM_PACKAGES}. Or use --env.id=vclight/Sidewalk-v0, which needs no OpenGL."
        ) from error
    return ReportSuccess(env, "positive_reward")


def read_state(env: Any) -> np.ndarray:
    """Return the state, [6] in the `world` layout, of the unwrapped MiniWorld environment `env`."""
    return np.array([value for entity in (env.agent, env.box) for value in (*entity.pos[::2], entity.dir)])
