"""A scripted demonstrator for Sidewalk. It reads the simulator's state, but only its frames are recorded."""

import math

import gymnasium as gym
import numpy as np

from vclight.envs.sidewalk import world
from vclight.envs.sidewalk.env import Sidewalk
from vclight.envs.sidewalk.upstream import read_state


class SidewalkDemonstrator:
    """An epsilon-greedy policy for one episode, which follows random waypoints.

    Args:
        env: The built-in or the upstream Sidewalk, after its reset.
        rng: Draws the waypoints, epsilon and the random actions.
        clip_label: "bad" walks into the street; any other label walks to the box.
    """

    def __init__(self, env: gym.Env, rng: np.random.Generator, clip_label: str) -> None:
        self._env = env.unwrapped
        self._rng = rng
        self._epsilon = rng.uniform(0.0, 0.25)
        midpoint = (rng.uniform(-2.3, -0.9), rng.uniform(4.0, 7.0))
        if clip_label == "bad":
            exit_z = rng.uniform(0.5, 10.0) if rng.random() < 0.5 else rng.uniform(0.5, 3.5)
            curb = (rng.uniform(-1.6, -0.5), exit_z)
            street = (2.0, float(np.clip(exit_z + rng.uniform(-4.0, 6.0), -1.0, 13.0)))
            self._waypoints = [curb, street] if exit_z > 2.5 else [street]
        else:
            state = self._get_state()
            self._waypoints = [midpoint, (state[world.BOX_X], state[world.BOX_Z])]

    def __call__(self, observation: np.ndarray) -> int:
        """Return the next action. `observation` is not used."""
        if self._rng.random() < self._epsilon:
            return int(self._rng.integers(3))
        x, z, heading = self._get_state()[:3]
        if len(self._waypoints) > 1 and math.dist((x, z), self._waypoints[0]) < 0.7:
            self._waypoints.pop(0)
        target_x, target_z = self._waypoints[0]
        heading_error = math.remainder(math.atan2(z - target_z, target_x - x) - heading, math.tau)
        if abs(heading_error) < 0.8 * world.TURN_ANGLE:
            return world.FORWARD
        return world.TURN_LEFT if heading_error > 0 else world.TURN_RIGHT

    def _get_state(self) -> np.ndarray:
        return self._env.state if isinstance(self._env, Sidewalk) else read_state(self._env)
