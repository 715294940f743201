"""The PPO stage of the training loop, built from TorchRL's `GAE` and `ClipPPOLoss`."""

import copy
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from tensordict import TensorDict, TensorDictBase
from tensordict.nn import TensorDictModule
from torch import Tensor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from vclight.agent.networks import ActorCritic
from vclight.agent.settings import PPOSettings
from vclight.envs.observations import PIXELS
from vclight.runs.resume_checkpoint import Resumable
from vclight.utils.errors import VclightError

_LOSS_INPUT_KEYS = ("action", "action_log_prob", "advantage", "value_target")
_LOSS_METRIC_KEYS = ("loss_objective", "loss_critic", "entropy", "kl_approx", "clip_fraction")


class _Minibatch(NamedTuple):
    observations: dict[str, Tensor]
    observation_indices: Tensor | None
    """The row of `observations` for each step, if duplicate frames were removed."""
    loss_inputs: TensorDictBase


class PPO(Resumable):
    """Trains `network` in place.

    Args:
        network: The actor and the critic.
        settings: The `ppo` settings.
        auxiliary_loss: Returns a scalar that is added to the loss of every gradient step.

    Attributes:
        rollout_network: The network that collects rollouts, after `sync_rollout_network`.
    """

    state_attributes = ("network", "optimizer")

    def __init__(
        self, network: ActorCritic, settings: PPOSettings, auxiliary_loss: Callable[[], Tensor] | None = None
    ) -> None:
        self.network = network
        self.settings = settings
        # At a rollout's batch size, the built-in layers take less time on a CPU than their kernels take to launch.
        acts_on_cpu = network.device.type == "cuda" and network.is_built_in
        self.rollout_network = copy.deepcopy(network).cpu() if acts_on_cpu else network
        self.gae = GAE(
            gamma=settings.gamma,
            lmbda=settings.gae_lambda,
            value_network=None,
            vectorized=False,
            device=self.rollout_network.device,
        )
        # The loss sees only the two heads, so that the shared feature extractor runs once for both.
        self.loss_module = ClipPPOLoss(
            network.actor,
            TensorDictModule(network.critic, ["features"], ["state_value"]),
            clip_epsilon=settings.clip,
            entropy_coeff=settings.entropy,
            critic_coeff=settings.critic,
            loss_critic_type="l2",
            functional=False,
            log_explained_variance=False,
        ).to(network.device)
        self.loss_module.set_keys(sample_log_prob="action_log_prob")
        self._parameters = list(network.parameters())
        learning_rate = torch.tensor(settings.learning_rate)  # `update_schedules` sets it in place.
        self.optimizer = torch.optim.Adam(self._parameters, learning_rate, eps=1e-5, fused=True)
        self._auxiliary_loss = auxiliary_loss
        self._initial_state = copy.deepcopy(self.state_dict())

    def update_schedules(self, progress: float) -> None:
        """Under `ppo.anneal`, set the learning rate and the entropy coefficient for `progress`, from 0 to 1."""
        if self.settings.anneal:
            self.optimizer.param_groups[0]["lr"].fill_(self.settings.learning_rate * (1 - progress))
            self.loss_module.entropy_coeff.fill_(self.settings.entropy * (1 - progress))

    def update_policy(self, rollout: TensorDictBase) -> dict[str, float]:
        """Run one PPO update on `rollout`, [B, T], and return the `ppo/*` metrics. A fixed policy is left unchanged."""
        if self.network.is_fixed:
            return {}
        rollout = rollout.to(self.rollout_network.device)
        self.estimate_advantage(rollout)
        metrics = self.optimize_policy(rollout)
        self.network.update_observation_statistics(rollout)
        return metrics | _compute_explained_variance(rollout["state_value"], rollout["value_target"])

    @torch.no_grad()
    def estimate_advantage(self, rollout: TensorDictBase) -> None:
        """Write `advantage` and `value_target` into `rollout`, [B, T]. A truncation bootstraps from its last frame."""
        network = self.rollout_network
        next_value = rollout["state_value"].roll(-1, 1)
        # The collector has evaluated every next observation, except at the end of an episode or of the rollout.
        is_missing = rollout["next", "done"][..., 0].clone()
        is_missing[:, -1] = True
        observations = rollout["next"].select(*network.in_keys)[is_missing]
        next_value[is_missing] = network.critic(network.extract_features(observations))
        rollout["next", "state_value"] = next_value
        self.gae(rollout)

    def optimize_policy(self, rollout: TensorDictBase) -> dict[str, float]:
        """Run the epochs on `rollout`, which has advantages, and return the mean of each metric over minibatches."""
        metric_rows = []
        for observations, observation_indices, loss_inputs in self._create_minibatches(rollout):
            features = self.network.body(observations)
            self._validate_finite(features)  # On NaN, ClipPPOLoss would raise an unrelated sampling error.
            if observation_indices is not None:
                features = features.index_select(0, observation_indices)
            losses = self.loss_module(loss_inputs.set("features", features))
            self.optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            self._step_optimizer()
            metric_rows.append(torch.stack([losses[key].detach() for key in _LOSS_METRIC_KEYS]))
        means = torch.stack(metric_rows).mean(0)
        self._validate_finite(means)
        return {f"ppo/{key}": mean for key, mean in zip(_LOSS_METRIC_KEYS, means.tolist(), strict=True)}

    def optimize_auxiliary_loss(self, step_count: int) -> None:
        """Take `step_count` gradient steps on `auxiliary_loss` alone. A fixed policy is left unchanged."""
        for _ in range(0 if self.network.is_fixed else step_count):
            self.optimizer.zero_grad()
            self._step_optimizer()

    def reset_policy(self) -> None:
        """Return the network and the optimizer to their state at construction."""
        self.load_state_dict(self._initial_state)

    def sync_rollout_network(self) -> None:
        """Copy the weights of `network` to `rollout_network`."""
        if self.rollout_network is not self.network:
            self.rollout_network.load_state_dict(self.network.state_dict())

    def _create_minibatches(self, rollout: TensorDictBase) -> Iterable[_Minibatch]:
        """Normalize the advantages over `rollout`, and return the shuffled minibatches of every epoch."""
        network = self.network
        keys = (*network.in_keys, *_LOSS_INPUT_KEYS)
        steps = {key: rollout.get(key).flatten(0, rollout.ndim - 1).to(network.device) for key in keys}
        advantage = steps["advantage"]
        steps["advantage"] = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        # Frames often repeat. Encoding each once gives the same gradient in less time.
        removes_duplicates = network.device.type == "cpu" and network.is_built_in and network.in_keys == [PIXELS]
        first_duplicates = _find_first_duplicates(steps[PIXELS]) if removes_duplicates else None

        def select_minibatch(indices: Tensor) -> _Minibatch:
            unique_indices, inverse_indices = (
                (indices, None) if first_duplicates is None else first_duplicates[indices].unique(return_inverse=True)
            )
            # index_select is several times faster than indexing, which copies uint8 frames byte by byte.
            observations = {key: steps[key].index_select(0, unique_indices) for key in network.in_keys}
            loss_inputs = {key: steps[key].index_select(0, indices) for key in _LOSS_INPUT_KEYS}
            return _Minibatch(observations, inverse_indices, TensorDict(loss_inputs, [len(indices)]))

        epoch_count = self.settings.get_epoch_count(PIXELS in steps)
        minibatch_count = len(advantage) // self.settings.minibatch
        permutations = [torch.randperm(len(advantage)).to(network.device) for _ in range(epoch_count)]
        if minibatch_count == 1:
            return [select_minibatch(permutations[0])] * epoch_count
        return (select_minibatch(indices) for order in permutations for indices in order.tensor_split(minibatch_count))

    def _step_optimizer(self) -> None:
        """Add the gradient of the auxiliary loss, clip, and step. A nonfinite gradient never reaches the weights."""
        if self._auxiliary_loss:
            self._auxiliary_loss().backward()
        gradient_norm = torch.nn.utils.clip_grad_norm_(self._parameters, self.settings.max_grad_norm, foreach=True)
        self._validate_finite(gradient_norm)
        self.optimizer.step()

    def _validate_finite(self, values: Tensor) -> None:
        if not values.isfinite().all():
            raise VclightError(
                "The loss is no longer finite. Check the scale of the reward, "
                f"or lower ppo.learning_rate={self.settings.learning_rate}."
            )


def _compute_explained_variance(values: Tensor, targets: Tensor) -> dict[str, float]:
    """Return `1 - var(targets - values) / var(targets)` as a metric, or nothing if `targets` are constant."""
    target_variance = float(targets.var())
    if not target_variance > 0:
        return {}
    return {"ppo/explained_variance": 1 - float((targets - values).var()) / target_variance}


def _find_first_duplicates(frames: Tensor) -> Tensor:
    """Return for each of `frames`, uint8 [N, ...], the index of the first frame with the same bytes, [N]."""
    rows = frames.flatten(1).contiguous().numpy()
    _, first_indices, inverse = np.unique(rows.view(f"V{rows.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return torch.from_numpy(first_indices[inverse])
