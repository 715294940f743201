"""Independent random streams from one seed."""

from enum import IntEnum

import numpy as np


class SeedStream(IntEnum):
    """The consumers of a run's seed. Each value is the first element of a `spawn_key`."""

    RECORD = 0
    FIT = 1
    TRAIN_ENVS = 2
    POLICY = 3
    EVALUATION = 4
    RESTART = 5


def derive_seed(seed: int, *spawn_key: int) -> int:
    """Return a 63-bit seed from the child of `SeedSequence(seed)` at `spawn_key`.

    Unlike with `seed + i`, consecutive values of `seed` share no stream.
    """
    return int(np.random.SeedSequence(seed, spawn_key=spawn_key).generate_state(1, np.uint64)[0] >> 1)
