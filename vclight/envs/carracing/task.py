"""The paper's task, as Gymnasium wrappers around any CarRacing."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

SIZE = 96
DASHBOARD_TOP = 84
SPEED_BAR = (slice(DASHBOARD_TOP + 4, SIZE), slice(12, 15))
CONE_APEX = (80, 48)  # Row and column, just behind the car.
REPEAT = 4
MAX_DECISIONS = 350
PHYSICS_FPS = 50


def visible_pixels() -> np.ndarray:
    """Return the mask, bool [96, 96], of a 90-degree cone ahead of the car and of the speed bar."""
    row, column = np.indices((SIZE, SIZE)) + 0.5
    visible = np.abs(column - CONE_APEX[1]) <= CONE_APEX[0] - row
    visible[SPEED_BAR] = True
    return visible


class ConeOfView(gym.ObservationWrapper):
    """Sets the pixels outside `visible_pixels()` to black, which also hides the printed score."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._mask = np.repeat(visible_pixels()[..., None], 3, -1).astype(np.uint8)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        """Mask `observation`, uint8 [96, 96, 3]."""
        return observation * self._mask


class GrassIsDeath(gym.Wrapper):
    """Any wheel off the road ends the episode, with no penalty. `info["is_success"]` marks a finished lap."""

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step with `action`, and terminate if a wheel touches no road tile."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        game: Any = self.env.unwrapped
        on_grass = not all(wheel.tiles for wheel in game.car.wheels)
        success = info.get("lap_finished", False) and not on_grass
        return observation, reward, terminated or on_grass, truncated, {"is_success": success}


class RepeatAction(gym.Wrapper):
    """Frame skip: repeats each action for REPEAT physics steps, or until the episode ends."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.metadata = env.metadata | {"render_fps": PHYSICS_FPS / REPEAT}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Repeat `action`, and return the last observation with the sum of the rewards."""
        total_reward = 0.0
        for _ in range(REPEAT):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total_reward += float(reward)
            if terminated or truncated:
                break
        return observation, total_reward, terminated, truncated, info


def decisions(game: gym.Env) -> gym.Env:
    """Wrap `game` in the rules of the task: termination on grass, action repeat and the time limit."""
    return gym.wrappers.TimeLimit(RepeatAction(GrassIsDeath(game)), MAX_DECISIONS)
