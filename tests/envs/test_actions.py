import gymnasium as gym
import numpy as np
import pytest
import torch

from vclight.envs.actions import get_neutral_action, to_env_actions


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_only_bounded_dimensions_are_scaled_and_all_are_clipped(convert):
    space = gym.spaces.Box(np.float32([0, -np.inf, 0]), np.float32([10, np.inf, np.inf]))
    actual = to_env_actions(convert([[0.0, 3.0, 0.5], [-2.0, -0.5, -0.5]]), space)
    assert actual.tolist() == [[5, 3, 0.5], [0, -0.5, 0]]


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_discrete_actions_are_offset_by_the_start_of_the_space(convert):
    assert to_env_actions(convert([0, 2]), gym.spaces.Discrete(3, start=-1)).tolist() == [-1, 1]


@pytest.mark.parametrize(("dtype", "low", "high"), [(np.int64, -2, 2), (np.int8, -100, 100), (np.uint8, 0, 255)])
def test_integer_box_actions_are_rounded(dtype, low, high):
    targets = np.array([[low - 9], [low + 0.4], [low + 0.6], [high - 1.1], [high - 0.1]])
    actions = 2 * (targets - low) / (high - low) - 1
    space = gym.spaces.Box(low, high, (1,), dtype)
    for inputs, expected_dtype in ((actions, dtype), (torch.tensor(actions).float(), torch.int64)):
        actual = to_env_actions(inputs, space)
        assert actual.dtype == expected_dtype and actual.ravel().tolist() == [low, low, low + 1, high - 1, high]


def test_neutral_action_maps_to_the_point_nearest_zero():
    space = gym.spaces.Box(np.float32([-1, 0, 10, -1]), np.float32([1, 1, 20, 3]))
    assert get_neutral_action(space).tolist() == [0, -1, -1, -0.5]
