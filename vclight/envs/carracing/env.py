"""`vclight/CarRacing-v0`: the upstream physics and tracks, rendered by Numba once per agent step."""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from vclight.envs.carracing import renderer
from vclight.envs.carracing.physics import FastCarRacing
from vclight.envs.carracing.task import decisions


@cache
def _create_car_sprite() -> np.ndarray:
    from gymnasium.envs.box2d import car_dynamics as car

    wheel = np.array([(-1, 1), (1, 1), (1, -1), (-1, -1)]) * (car.WHEEL_W, car.WHEEL_R)
    wheels = [(wheel + position, car.WHEEL_COLOR) for position in car.WHEELPOS]
    hull = [(part, (204, 0, 0)) for part in (car.HULL_POLY1, car.HULL_POLY2, car.HULL_POLY3, car.HULL_POLY4)]
    return renderer.render_sprite([((np.array(part) * car.SIZE).tolist(), color) for part, color in wheels + hull])


class _RenderWithNumba(gym.ObservationWrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._game: Any = env.unwrapped
        self.metadata = env.metadata | {"render_modes": ["rgb_array"]}

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        _, info = self.env.reset(**kwargs)
        road = self._game.road_poly
        self._polygons = np.array([polygon for polygon, _ in road])
        self._colors = np.ones((len(road), 4), np.float32)
        self._colors[:, :3] = [color for _, color in road]
        return self.render(), info

    def observation(self, _: None) -> np.ndarray:
        return self.render()

    def render(self) -> Any:
        hull = self._game.car.hull
        position = hull.position
        speed = hull.linearVelocity.length
        return renderer.render_frame(
            self._polygons, self._colors, _create_car_sprite(), position.x, position.y, hull.angle, speed
        )


def make_carracing(continuous: bool = False, render_mode: str | None = None) -> gym.Env:
    """Create the environment. With `continuous`, actions are steering, gas and brake; otherwise there are five."""
    if render_mode not in (None, "rgb_array"):
        raise ValueError(
            f"render_mode is {render_mode!r}, expected rgb_array. For a window, use vclight/StockCarRacing-v0"
        )
    return _RenderWithNumba(decisions(FastCarRacing(render_mode=render_mode, continuous=continuous)))
