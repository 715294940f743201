"""A scripted driver for CarRacing. It reads the simulator's state, but only its frames are recorded."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

COAST, RIGHT, LEFT, GAS, BRAKE = range(5)
# Lengths are in Box2D world units, and times in seconds.
_TILE_LENGTH = 3.5
_WHEELBASE = 3.24
_DECELERATION = 70.0
# The failure modes of an untrained agent, and the probability of each in a bad clip.
_FAILURE_PROBABILITIES = {"overspeed": 0.35, "cut_corner": 0.35, "no_steering": 0.05, "swerve": 0.1, "random": 0.15}
_RANDOM_ACTION_PROBABILITIES = (0.15, 0.25, 0.25, 0.27, 0.08)


class CarRacingDemonstrator:
    """A pure-pursuit policy for one episode, which drives as fast as the curvature ahead allows.

    Args:
        env: The built-in or the upstream CarRacing, after its reset.
        rng: Draws the racing line, the speed limits and the failure mode.
        clip_label: "bad" switches to a failure mode at a random step; any other label finishes the lap.
    """

    def __init__(self, env: gym.Env, rng: np.random.Generator, clip_label: str) -> None:
        game: Any = env.unwrapped
        self._game = game
        self._rng = rng
        track = np.array(game.track)
        heading = track[:, 1]
        self._center_line = track[:, 2:]
        curvature = ((np.roll(heading, -2) - np.roll(heading, 2) + math.pi) % math.tau - math.pi) / (4 * _TILE_LENGTH)
        cornering_speeds = np.sqrt(rng.uniform(95, 125) / (np.abs(curvature) + 1e-4))
        self._speed_limits = np.minimum(cornering_speeds, rng.uniform(55, 70))

        # A sinusoidal lateral offset, so that the clips cover more of the road than its center.
        amplitude = rng.uniform(0, 1.2)
        offset = amplitude * np.sin(np.arange(len(track)) * rng.uniform(0.05, 0.2) + rng.uniform(0, math.tau))
        corner_cutting_offset = -rng.uniform(4, 7) * np.tanh(30 * curvature)
        right_normals = np.stack([np.cos(heading), np.sin(heading)], 1)
        self._racing_line = self._center_line + offset[:, None] * right_normals
        self._corner_cutting_line = self._center_line + corner_cutting_offset[:, None] * right_normals
        self._tile_index = 0
        self._step_count = 0

        self._failure_mode = None
        if clip_label == "bad":
            self._failure_mode = rng.choice(list(_FAILURE_PROBABILITIES), p=list(_FAILURE_PROBABILITIES.values()))
        self._failure_step = rng.integers(0, 120) if rng.random() < 0.7 else rng.integers(0, 15)
        self._speed_factor = 1.0 if self._failure_mode in (None, "overspeed") else rng.uniform(0.4, 1.0)
        self._overspeed_factor = rng.uniform(1.3, 2.2)
        self._swerve_angle = rng.choice([-1, 1]) * rng.uniform(0.08, 0.3)

    def __call__(self, observation: np.ndarray) -> Any:
        """Return the next action, discrete or continuous as the environment is. `observation` is not used."""
        hull = self._game.car.hull
        speed = hull.linearVelocity.length
        tile_count = len(self._center_line)
        next_tiles = (self._tile_index + np.arange(8)) % tile_count
        distances = np.linalg.norm(self._center_line[next_tiles] - np.array(hull.position), axis=1)
        self._tile_index = next_tiles[distances.argmin()]

        self._step_count += 1
        failure_mode = self._failure_mode if self._step_count > self._failure_step else None
        line = self._corner_cutting_line if failure_mode == "cut_corner" else self._racing_line
        lateral, forward = hull.GetLocalPoint(tuple(line[(self._tile_index + 2 + int(speed / 22)) % tile_count]))
        steering_angle = math.atan(2 * _WHEELBASE * lateral / (lateral**2 + forward**2))
        target_speed = self._compute_max_speed() * self._speed_factor

        match failure_mode:
            case "overspeed":
                target_speed *= self._overspeed_factor
            case "no_steering":
                steering_angle = 0.0
            case "random" if self._game.continuous:
                return np.clip(self._rng.normal((0, 0.2, -0.3), (0.6, 0.3, 0.3)), (-1, 0, 0), 1).astype(np.float32)
            case "random":
                return int(self._rng.choice(len(_RANDOM_ACTION_PROBABILITIES), p=_RANDOM_ACTION_PROBABILITIES))
            case "swerve":
                steering_angle = self._swerve_angle if speed > 5 else 0.0
        if self._game.continuous:
            return self._select_continuous_action(steering_angle, target_speed - speed)
        return GAS if speed < 15 else self._select_discrete_action(steering_angle, target_speed - speed)

    def _compute_max_speed(self) -> float:
        """Return the highest speed from which the car can brake to the speed limit of each of the next tiles."""
        tile_offsets = np.arange(14)
        limits = self._speed_limits[(self._tile_index + tile_offsets) % len(self._speed_limits)]
        return np.sqrt(limits**2 + 2 * _DECELERATION * _TILE_LENGTH * np.maximum(tile_offsets - 2, 0)).min()

    @staticmethod
    def _select_continuous_action(steering_angle: float, speed_error: float) -> np.ndarray:
        gas = np.clip(speed_error / 10, 0, 0.3 if abs(steering_angle) < 0.08 else 0.05)
        brake = np.clip(-speed_error / 10 - 0.1, 0, 0.8)
        return np.array([np.clip(1.2 * steering_angle, -1, 1), gas, brake], np.float32)

    def _select_discrete_action(self, steering_angle: float, speed_error: float) -> int:
        if speed_error < -8 and abs(steering_angle) < 0.15:
            return BRAKE
        # A discrete action turns the wheels at the maximum rate, so steering stops before they reach the target.
        steering_error = steering_angle + 0.5 * self._game.car.wheels[0].joint.angle
        if abs(steering_error) > 0.06 and steering_error * steering_angle > 0:
            return RIGHT if steering_angle > 0 else LEFT
        return GAS if speed_error > 0 else COAST
