"""The vicarious reward as a TorchRL Transform."""

import copy
from typing import Any, Self

import torch
from tensordict import TensorDict, TensorDictBase
from tensordict.utils import NestedKey
from torch import Tensor
from torchrl.data import Composite, Unbounded
from torchrl.envs import AutoResetTransform, Transform

from vclight.reward.computation import REWARD_COMPONENT_KEYS, RewardComputer, Rewards
from vclight.reward.rollouts import (
    AUTO_RESET_ERROR,
    EpisodeTracker,
    find_blank_frames,
    validate_batch_layout,
    validate_terminal_frames,
)
from vclight.reward.rules import Rule
from vclight.smann.fitted import FittedSMANN
from vclight.smann.output import SMANNOutput
from vclight.utils.errors import VclightError

SMANN_OUTPUT_KEY = ("next", "smann")
"""Where `writes_smann_output` puts `frame`, `fear`, `base_fear`, `base_hope` and `residual_key` for each step."""


class VicariousReward(Transform):
    """Replaces `reward` with `extrinsic + alpha * vicarious` (Eq. 1).

    The unweighted parts are added as `extrinsic_reward` and `vicarious_reward`, [..., 1] each. Append the Transform to
    an environment, or pass it to a Collector as `postproc`, which gives the same rewards faster.

    Args:
        smann: From `load_smann` or `SMANN.frozen`. None is valid for the rules `constant` and `none`.
        rule: The name of a reward rule, or an instance of a custom one.
        pixels_key: The key of uint8 RGB frames, [..., H, W, 3]. So the Transform goes before `ToTensorImage`.
        has_terminal_frames: Skip the check that raises if an auto-reset replaces the last frame of an episode.
        checks_colors: Warn if the colors of the first frames do not match the SMANN's clips.
        writes_smann_output: As a `postproc`, also write the SMANN's input and outputs at `SMANN_OUTPUT_KEY`.
        **options: Settings of the `reward` group, such as `alpha`. `scale_extrinsic` is false by default.

    Attributes:
        streams: The `RewardComputer`, with the state of each environment's episode.
    """

    def __init__(
        self,
        smann: FittedSMANN | None,
        rule: Rule | str = "goal_gradient",
        *,
        pixels_key: NestedKey = "pixels",
        has_terminal_frames: bool = False,
        checks_colors: bool = True,
        writes_smann_output: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(in_keys=[pixels_key], out_keys=list(REWARD_COMPONENT_KEYS))
        self.streams = RewardComputer.from_options(smann, rule, options)
        if not checks_colors:
            self.streams.color_check = None
        self.has_terminal_frames = has_terminal_frames or not self.streams.settings.uses_smann
        self._writes_smann_output = writes_smann_output
        self._episode_tracker = EpisodeTracker()

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        """As a Collector's `postproc`, write the rewards of `tensordict`, [..., time]. Batches must arrive in order."""
        validate_batch_layout(tensordict)
        next_tensordict = tensordict.get("next")
        shape = tensordict.shape[:-1].numel(), tensordict.shape[-1]
        frames = self._get_frames(tensordict).unflatten(0, shape)
        next_frames = self._get_frames(next_tensordict).unflatten(0, shape)
        if not self.has_terminal_frames:
            done, terminated = (next_tensordict.get(key).reshape(shape) for key in ("done", "terminated"))
            self.has_terminal_frames = validate_terminal_frames(frames, next_frames, done, terminated)

        is_init = self._episode_tracker.find_episode_starts(self.streams, tensordict, frames, next_frames)
        extrinsic = next_tensordict.get("reward").reshape(shape)
        rewards = self.streams.compute_rewards(frames[torch.from_numpy(is_init)], is_init, next_frames, extrinsic)
        _write_rewards(next_tensordict, rewards)
        if self._writes_smann_output and rewards.smann_output:
            smann_output = _to_tensordict(next_frames.flatten(0, 1), rewards.smann_output)
            tensordict.set(SMANN_OUTPUT_KEY, smann_output.reshape(tensordict.shape))
        return tensordict

    def set_smann(self, smann: FittedSMANN, *, has_new_encoder: bool = False) -> None:
        """As a `postproc`, use `smann` for later rollouts. It may be the current SMANN after a change of its memory.

        The change itself never appears as reward: cached values are recomputed. With `has_new_encoder`, cached
        features are invalid too, so the next rollout is treated as the start of every environment's episode.
        """
        if has_new_encoder:
            self.discard_active_episodes()
        self.streams.set_smann(smann)

    def discard_active_episodes(self) -> None:
        """As a `postproc`, treat the next rollout as the start of an episode in every environment."""
        self.streams.last_done = None
        self.streams.set_episode_states([])

    def add_vicarious_reward(self, rollout: TensorDictBase, bonus: Tensor) -> None:
        """Add `bonus`, [B, T], to the vicarious reward of `rollout`, and `alpha * bonus` to its total reward."""
        rollout["next", "vicarious_reward"][..., 0] += bonus
        rollout["next", "reward"][..., 0] += self.streams.alpha * bonus

    def compute_metrics(self, rollout: TensorDictBase) -> dict[str, float]:
        """Return `reward/ratio` for `rollout`, if it has an extrinsic reward. The paper keeps that ratio below 1."""
        ratio = self.streams.compute_reward_ratio(*(rollout["next", key] for key in REWARD_COMPONENT_KEYS))
        return {} if ratio is None else {"reward/ratio": ratio}

    def get_state(self) -> dict[str, Any]:
        """Return the state of the active episodes and of reward scaling, for a checkpoint."""
        return self.streams.state_dict()

    def set_state(self, state: dict[str, Any]) -> None:
        """Restore the `state` that `get_state` returned."""
        self.streams.load_state_dict(state)

    def transform_observation_spec(self, observation_spec: Composite) -> Composite:
        """Add the two reward components to `observation_spec`."""
        for key in REWARD_COMPONENT_KEYS:
            observation_spec[key] = Unbounded((*observation_spec.shape, 1), device=observation_spec.device)
        return observation_spec

    def transform_reward_spec(self, reward_spec: Composite) -> Composite:
        """Remove the bounds of `reward_spec`."""
        spec = reward_spec["reward"]
        reward_spec["reward"] = Unbounded(spec.shape, device=spec.device, dtype=spec.dtype)
        return reward_spec

    def clone(self) -> Self:
        """Return a copy with its own episode state. TorchRL's shallow clone would share it between environments."""
        clone = super().clone()
        clone.streams = copy.deepcopy(self.streams)
        clone._episode_tracker = copy.deepcopy(self._episode_tracker)
        return clone

    def _reset(self, tensordict: TensorDictBase, tensordict_reset: TensorDictBase) -> TensorDictBase:
        transforms = getattr(self.parent, "transform", torch.nn.Identity()).modules()
        if not self.has_terminal_frames and any(isinstance(other, AutoResetTransform) for other in transforms):
            raise VclightError(AUTO_RESET_ERROR)
        reset_mask = None if tensordict is None else tensordict.get("_reset", None)
        env_indices = None if reset_mask is None else reset_mask.flatten().nonzero()[:, 0]
        self.streams.reset(self._get_frames(tensordict_reset), env_indices)
        for key in REWARD_COMPONENT_KEYS:
            tensordict_reset.set(key, torch.zeros(*tensordict_reset.shape, 1, device=tensordict_reset.device))
        return tensordict_reset

    def _reset_on_native_autoreset(
        self, tensordict: TensorDictBase, tensordict_reset: TensorDictBase
    ) -> TensorDictBase:
        if self.streams.settings.uses_smann:
            raise VclightError(AUTO_RESET_ERROR)
        return self._reset(tensordict, tensordict_reset)

    def _step(self, tensordict: TensorDictBase, next_tensordict: TensorDictBase) -> TensorDictBase:
        frames = self._get_frames(next_tensordict)
        if not self.has_terminal_frames and (done := next_tensordict.get("done").flatten()).any():
            previous_frames = self._get_frames(tensordict) if self.in_keys[0] in tensordict.keys(True) else frames
            self.has_terminal_frames = not find_blank_frames(previous_frames[done], frames[done]).all()
        _write_rewards(next_tensordict, self.streams.step(frames, next_tensordict.get("reward").flatten()))
        return next_tensordict

    def _get_frames(self, tensordict: TensorDictBase) -> Tensor:
        """Return the frames with one batch dimension, [N, H, W, 3], or [N, 0] if the rule reads no SMANN."""
        if not self.streams.settings.uses_smann:
            return torch.empty(tensordict.numel(), 0, dtype=torch.uint8, device=tensordict.device)
        frames = tensordict.get(self.in_keys[0], None)
        if frames is None:
            raise VclightError(
                f"The observation has no pixels_key={self.in_keys[0]!r}. Create the environment with from_pixels=True, "
                "or set pixels_key. A Collector needs compact_obs=False."
            )
        return frames.reshape(-1, *frames.shape[tensordict.ndim :])


def _write_rewards(next_tensordict: TensorDictBase, rewards: Rewards) -> None:
    shape = (*next_tensordict.shape, 1)
    # A copy, because a Collector may write the next rollout into the buffer that holds this reward.
    next_tensordict.set("extrinsic_reward", next_tensordict.get("reward").reshape(shape).to(torch.float32, copy=True))
    next_tensordict.set("vicarious_reward", rewards.vicarious.reshape(shape).float())
    next_tensordict.set("reward", rewards.total.reshape(shape))


def _to_tensordict(frames: Tensor, output: SMANNOutput) -> TensorDictBase:
    """Pair `frames`, [N, H, W, C], with the first N rows of `output`."""
    entries = {
        "frame": frames,
        "fear": output.scores.fear,
        "base_fear": output.base_scores.fear,
        "base_hope": output.base_scores.hope,
        "residual_key": output.residual_keys,
    }
    return TensorDict({key: tensor[: len(frames)] for key, tensor in entries.items()}, [len(frames)])
