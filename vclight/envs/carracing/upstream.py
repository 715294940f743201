"""The paper's task on Gymnasium's CarRacing, rendered by pygame."""

from typing import Any

import gymnasium as gym

from vclight.envs.carracing.task import ConeOfView, decisions
from vclight.utils.errors import VclightError

try:
    from gymnasium.envs.box2d.car_racing import CarRacing
except gym.error.DependencyNotInstalled:
    raise VclightError('CarRacing needs Box2D and pygame. In a clone, run: pip install ".[carracing]"') from None


class HeadlessCarRacing(CarRacing):
    """Skips the rendering after each physics step, which takes 99% of upstream's time. Observations are None."""

    def _render(self, mode: str) -> Any:
        return None if mode == "state_pixels" else super()._render(mode)


class RenderWithoutZoom(gym.ObservationWrapper):
    """Observes the upstream rendering, without the zoom animation at the start of an episode."""

    def observation(self, _: None) -> Any:
        """Render uint8 RGB [96, 96, 3]."""
        game: Any = self.env.unwrapped
        game.t = max(game.t, 1.0)  # The game's clock affects only the zoom.
        return CarRacing._render(game, "state_pixels")


def make_upstream_carracing(continuous: bool = False, render_mode: str | None = None) -> gym.Env:
    """Create `vclight/StockCarRacing-v0`. `continuous` and `render_mode` are passed to Gymnasium's CarRacing."""
    return ConeOfView(RenderWithoutZoom(decisions(HeadlessCarRacing(render_mode=render_mode, continuous=continuous))))
