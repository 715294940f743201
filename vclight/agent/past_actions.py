"""The agent's latest actions as an observation. They reveal state that one frame hides, such as a steering angle."""

import gymnasium as gym
import torch
from tensordict import TensorDictBase
from torch import Tensor
from torch.nn import functional as F
from torchrl.data import Composite, Unbounded
from torchrl.envs import Transform

PAST_ACTIONS = "past_actions"


def push_action(past_actions: Tensor, action: Tensor, space: gym.Space) -> Tensor:
    """Drop the oldest of `past_actions`, [B, count * size], and append `action`: one-hot if `space` is Discrete."""
    encoded = F.one_hot(action, int(space.n)) if isinstance(space, gym.spaces.Discrete) else action.clamp(-1, 1)
    return torch.cat([past_actions[:, encoded.shape[-1] :], encoded.to(past_actions)], -1)


class PastActions(Transform):
    """Adds the last `count` actions of `action_space` to the observation. They are zeros at the start of an episode."""

    def __init__(self, action_space: gym.Space, count: int) -> None:
        super().__init__(in_keys=["action"], out_keys=[PAST_ACTIONS])
        self._action_space = action_space
        self._size = count * gym.spaces.flatdim(action_space)

    def transform_observation_spec(self, observation_spec: Composite) -> Composite:
        """Add `past_actions` to `observation_spec`."""
        observation_spec[PAST_ACTIONS] = Unbounded((*observation_spec.shape, self._size))
        return observation_spec

    def _reset(self, tensordict: TensorDictBase, tensordict_reset: TensorDictBase) -> TensorDictBase:
        return tensordict_reset.set(PAST_ACTIONS, torch.zeros(*tensordict_reset.shape, self._size))

    def _step(self, tensordict: TensorDictBase, next_tensordict: TensorDictBase) -> TensorDictBase:
        past_actions = push_action(tensordict.get(PAST_ACTIONS), tensordict.get("action"), self._action_space)
        return next_tensordict.set(PAST_ACTIONS, past_actions)
