"""Sidewalk's geometry and motion, in meters, on the ground plane (x, z).

A state is a row of floats, indexed by the constants below. Heading h faces (cos h, -sin h).
"""

import math

import numpy as np

from vclight.utils.jit import compile_kernel

X, Z, HEADING, BOX_X, BOX_Z, BOX_HEADING = range(6)
TURN_LEFT, TURN_RIGHT, FORWARD = range(3)

WIDTH = 3.0  # The sidewalk spans x in [-WIDTH, 0] and z in [0, LENGTH]; the street is x > 0.
LENGTH = 12.0
MAX_STEPS = 150
FORWARD_STEP = 0.15
TURN_ANGLE = 15 * (math.pi / 180)
AGENT_RADIUS = 0.4
BOX_SIZE = 0.8
BOX_RADIUS = math.sqrt(2 * BOX_SIZE * BOX_SIZE) / 2
GOAL_DISTANCE = BOX_RADIUS + AGENT_RADIUS + 1.1 * 0.17
CONE_X = 1.0
CONE_ZS = (2.0, 4.0, 6.0, 8.0, 10.0)


@compile_kernel()
def _touches_wall(x: float, z: float, radius: float) -> bool:
    # The cones and the far side of the street are out of reach: the first step past the curb terminates.
    past_curb = max(x, 0.0)
    return x + WIDTH < radius or math.hypot(past_curb, min(z, LENGTH - z)) < radius


def _sample_pose(rng: np.random.Generator, radius: float, min_z: float, max_z: float) -> tuple[float, float, float]:
    while True:
        x, _, z = rng.uniform((-WIDTH - radius, 0, min_z - radius), (radius, 0, max_z + radius))
        if x < 0 and 0 < z < LENGTH and not _touches_wall(x, z, radius):
            return x, z, rng.uniform(-math.pi, math.pi)


def sample_initial_state(rng: np.random.Generator) -> tuple[float, ...]:
    """Sample a state with the same draws from `rng` as MiniWorld, so that a seed gives the same episode in both."""
    rng.uniform(size=len(CONE_ZS))  # The cones' headings, which do not affect the frames.
    box_pose = _sample_pose(rng, BOX_RADIUS, LENGTH - 2, LENGTH)
    return *_sample_pose(rng, AGENT_RADIUS, 0, 1.5), *box_pose


@compile_kernel()
def step_states(states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply `actions` [B] to `states` [B, 6] in place. Return the flags `in_street` and `at_box`, [B] each."""
    in_street = np.empty(len(states), np.bool_)
    at_box = np.empty(len(states), np.bool_)
    for index, state in enumerate(states):
        if actions[index] == FORWARD:
            x = state[X] + math.cos(state[HEADING]) * FORWARD_STEP
            z = state[Z] - math.sin(state[HEADING]) * FORWARD_STEP
            if not _touches_wall(x, z, AGENT_RADIUS):
                state[X] = x
                state[Z] = z
        else:
            state[HEADING] += TURN_ANGLE if actions[index] == TURN_LEFT else -TURN_ANGLE
        in_street[index] = state[X] > 0
        at_box[index] = math.hypot(state[X] - state[BOX_X], state[Z] - state[BOX_Z]) < GOAL_DISTANCE
    return in_street, at_box
