"""An environment whose step never returns. It imports no torch, so that its processes start quickly."""

import ctypes
import multiprocessing
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


class HangingEnv(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, main_process_seconds=0):
        self.main_process_seconds = main_process_seconds

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if multiprocessing.parent_process():
            Path(f"{os.getpid()}.hung").touch()
            ctypes.PyDLL(None).sleep(300)  # Holds the GIL, as a native simulator does.
        time.sleep(self.main_process_seconds)
        return np.zeros(1, np.float32), 0.0, False, False, {"is_success": False}

    def close(self):
        Path(f"{os.getpid()}.closed").touch()


gym.register("Hanging-v0", "tests.support.hanging_env:HangingEnv")
