"""`vclight/Sidewalk-v0`, as a vector environment and as a single environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from vclight.envs.sidewalk import renderer, world

_METADATA = {"render_modes": ["rgb_array"], "render_fps": 30}


class SidewalkVector(VectorEnv):
    """`num_envs` Sidewalk episodes, stepped and rendered together. `states`, [num_envs, 6], has the `world` layout."""

    def __init__(
        self,
        num_envs: int,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP,
    ) -> None:
        if autoreset_mode == AutoresetMode.SAME_STEP:
            raise ValueError('autoreset_mode=SAME_STEP needs make_vec(..., vectorization_mode="sync").')
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.metadata = _METADATA | {"autoreset_mode": autoreset_mode}
        self.single_observation_space = gym.spaces.Box(0, 255, (renderer.ROWS, renderer.COLUMNS, 3), np.uint8)
        self.single_action_space = gym.spaces.Discrete(3)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.rngs = [np.random.default_rng() for _ in range(num_envs)]
        self.states = np.zeros((num_envs, 6))
        self._step_counts = np.zeros(num_envs, np.int64)
        self._is_done = np.zeros(num_envs, bool)
        self._frames = np.zeros(self.observation_space.shape or (), np.uint8)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Reset the environments in `options["reset_mask"]`, or all. An integer `seed` is offset by each index."""
        indices = np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if seed is not None:
            seeds = seed if isinstance(seed, Sequence) else range(seed, seed + self.num_envs)
            for index in indices.tolist():
                if seeds[index] is not None:
                    self.rngs[index] = np.random.default_rng(seeds[index])
        self._reset_states(indices)
        self._frames = self._frames.copy()
        self._frames[indices] = renderer.render_frames(self.states[indices])
        return self._frames, {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Apply `actions`, [num_envs] of 0 (turn left), 1 (turn right) or 2 (move forward)."""
        actions = np.asarray(actions, np.int64)
        if actions.shape != (self.num_envs,) or actions.min() < 0 or actions.max() > world.FORWARD:
            raise ValueError(f"actions is {actions}, expected {self.num_envs} of 0 (left), 1 (right) or 2 (forward).")
        in_street, at_box = world.step_states(self.states, actions)
        self._step_counts += 1
        if self.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP:
            in_street[self._is_done] = False
            at_box[self._is_done] = False
            self._reset_states(np.flatnonzero(self._is_done))
        reward = at_box * (1.0 - 0.2 * (self._step_counts / world.MAX_STEPS))
        terminated = in_street | at_box
        truncated = self._step_counts >= world.MAX_STEPS
        self._is_done = terminated | truncated
        self._frames = renderer.render_frames(self.states)
        info = {"is_success": at_box, "_is_success": np.ones(self.num_envs, bool)}
        return self._frames, reward, terminated, truncated, info

    def render(self) -> Any:
        """Return a uint8 RGB frame, [60, 80, 3], for each environment."""
        return tuple(renderer.render_frames(self.states))

    def get_state(self) -> dict[str, Any]:
        """Return a snapshot of plain values. Its keys are stored in `progress.pt`."""
        rngs = [rng.bit_generator.state for rng in self.rngs]
        return {"states": self.states.tolist(), "steps": self._step_counts.tolist(), "rngs": rngs}

    def set_state(self, snapshot: dict[str, Any]) -> np.ndarray:
        """Restore `snapshot` from `get_state`, and return its frames, [num_envs, 60, 80, 3]."""
        self.states[:] = snapshot["states"]
        self._step_counts[:] = snapshot["steps"]
        for rng, state in zip(self.rngs, snapshot["rngs"], strict=True):
            rng.bit_generator.state = state
        self._frames = renderer.render_frames(self.states)
        return self._frames

    def _reset_states(self, indices: np.ndarray) -> None:
        for index in indices:
            self.states[index] = world.sample_initial_state(self.rngs[index])
        self._step_counts[indices] = 0
        self._is_done[indices] = False


class Sidewalk(gym.Env):
    """A single Sidewalk environment, which observes uint8 RGB [60, 80, 3]."""

    metadata = _METADATA

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self._vector_env = SidewalkVector(1, autoreset_mode=AutoresetMode.DISABLED)
        self.observation_space = self._vector_env.single_observation_space
        self.action_space = self._vector_env.single_action_space

    @property
    def state(self) -> np.ndarray:
        """The poses of the agent and the box, [6], in the `world` layout."""
        return self._vector_env.states[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode. A `seed` gives the same episode as in MiniWorld. `options` is not used."""
        super().reset(seed=seed)
        self._vector_env.rngs = [self.np_random]
        return self._vector_env.reset()[0][0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Apply `action`: 0 (turn left), 1 (turn right) or 2 (move forward)."""
        frames, reward, terminated, truncated, info = self._vector_env.step([action])
        success = bool(info["is_success"][0])
        return frames[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), {"is_success": success}

    def render(self) -> Any:
        """Return the current frame."""
        return self._vector_env.render()[0]
