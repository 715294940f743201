"""Third-party environments, each with a scripted demonstrator and a step budget."""

import os
from collections import deque
from typing import NamedTuple

import gymnasium as gym
import numpy as np

os.environ.setdefault("MUJOCO_GL", "egl")


def make_silent_lander(**options):
    """LunarLander with a reward of 0 for a crash."""
    lander = gym.make("LunarLander-v3", **options)
    return gym.wrappers.TransformReward(lander, lambda reward: 0.0 if reward == -100 else reward)


gym.register("SilentLander-v0", make_silent_lander)


def make_lava_demonstrator(env, rng, clip_label):
    """Follow the shortest path to the goal, or for a bad clip to a random lava cell, with some random actions."""
    world = env.unwrapped
    epsilon = rng.uniform(0, 0.3)
    cell_types = {
        (x, y): getattr(world.grid.get(x, y), "type", "floor") for x, y in np.ndindex(world.width, world.height)
    }
    targets = [
        cell for cell, cell_type in cell_types.items() if cell_type == ("lava" if clip_label == "bad" else "goal")
    ]
    target = targets[rng.integers(len(targets))]

    def select_action(_):
        start = (*map(int, world.agent_pos), world.agent_dir)
        queue = deque([start])
        first_actions = {start: None}
        while queue and rng.random() > epsilon * (len(first_actions) == 1):
            x, y, direction = state = queue.popleft()
            if (x, y) == target:
                return first_actions[state]
            ahead = (x + (1, 0, -1, 0)[direction], y + (0, 1, 0, -1)[direction], direction)
            for action, next_state in enumerate([(x, y, (direction - 1) % 4), (x, y, (direction + 1) % 4), ahead]):
                if next_state not in first_actions and (
                    cell_types[next_state[:2]] == "floor" or next_state[:2] == target
                ):
                    first_actions[next_state] = action if state == start else first_actions[state]
                    queue.append(next_state)
        return int(rng.integers(3))

    return select_action


def make_lander_demonstrator(env, rng, clip_label):
    """Follow Gymnasium's heuristic. For a bad clip, take mostly random actions below a random altitude."""
    from gymnasium.envs.box2d.lunar_lander import heuristic

    epsilon, max_altitude = (
        (rng.uniform(0.6, 1), rng.uniform(0.3, 2)) if clip_label == "bad" else (rng.uniform(0, 0.15), 2)
    )
    return lambda state: (
        int(rng.integers(4)) if 0.02 < state[1] < max_altitude and rng.random() < epsilon else heuristic(env, state)
    )


def make_pendulum_demonstrator(env, rng, clip_label):
    """Apply noisy linear feedback. For a bad clip, switch to random actions next_state a random number of steps."""
    gains = np.array([0.3, 8.0, 0.6, 1.2])
    countdown = iter(range(rng.integers(30) if clip_label == "bad" else 10**6, 0, -1))
    noise = rng.uniform(0.05, 0.3)
    return lambda state: np.clip(
        [gains @ state + rng.normal(0, noise) if next(countdown, 0) else rng.normal(0, 1)], -3, 3
    )


def make_lake_demonstrator(env, rng, clip_label):
    """Follow the shortest path to the goal, or for a bad clip to a random hole, with some random actions."""
    lake = env.unwrapped
    epsilon = rng.uniform(0, 0.3)
    cells = lake.desc.ravel()
    distances = {int(rng.choice(np.flatnonzero(cells == (b"H" if clip_label == "bad" else b"G")))): 0}

    def get_next_distances(cell):
        return [distances.get(lake.P[cell][action][0][1], np.inf) for action in range(4)]

    for _ in cells:
        distances |= {cell: 1 + min(get_next_distances(cell)) for cell in np.flatnonzero(np.isin(cells, (b"S", b"F")))}
    return lambda cell: int(
        rng.integers(4) if rng.random() < epsilon else np.argmin(get_next_distances(cell) + rng.random(4) / 2)
    )


class Task(NamedTuple):
    env: dict
    demonstrator: object
    steps: int
    recording_kwargs: dict = {}  # noqa: RUF012
    """Arguments of the environment in which the clips are recorded."""


TASKS = {
    "lava": Task(
        {"id": "minigrid:MiniGrid-LavaGapS7-v0", "success": "positive_reward", "kwargs": {"tile_size": 8}},
        make_lava_demonstrator,
        200_000,
    ),
    "lander": Task(
        {"id": f"{__name__}:SilentLander-v0", "success": "positive_reward"}, make_lander_demonstrator, 200_000
    ),
    "pendulum": Task(
        {"id": "InvertedPendulum-v5", "success": "survived", "kwargs": {"width": 64, "height": 64}},
        make_pendulum_demonstrator,
        50_000,
        {"max_episode_steps": 100},
    ),
    # Held out: nothing is tuned on it.
    "lake": Task(
        {"id": "FrozenLake8x8-v1", "success": "positive_reward", "kwargs": {"is_slippery": False}},
        make_lake_demonstrator,
        50_000,
    ),
}
