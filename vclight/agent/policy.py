"""A trained policy: inference, saving and loading."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from tensordict import TensorDict, TensorDictBase
from torch import Tensor

from vclight.agent.extractors import PolicyNetwork
from vclight.agent.networks import ActorCritic, Architecture
from vclight.agent.past_actions import PAST_ACTIONS, push_action
from vclight.envs.actions import to_env_actions
from vclight.envs.observations import ObservationLayout
from vclight.frames.layout import ImageLayout
from vclight.runs.checkpoint import CheckpointFormat
from vclight.smann.encoder import Encoder
from vclight.utils.components import validate_import_allowed

POLICY_FORMAT = CheckpointFormat("policy", 2, "python -m vclight.rl ppo")


class Policy:
    """Selects actions with `network`: the most likely ones if `greedy` (`deterministic`), and otherwise samples."""

    def __init__(self, network: ActorCritic, greedy: bool) -> None:
        self.network = network.eval()
        self.greedy = greedy
        self.reset()

    def reset(self) -> None:
        """Clear the past actions. Call it at the start of each episode."""
        self._past_actions = torch.zeros(1, *self.network.input_shapes.get(PAST_ACTIONS, (0,)))

    def __call__(self, observation: Any) -> Any:
        """Map one `observation`, as the Gymnasium environment returns it, to an action of its action space."""
        network = self.network
        inputs = {key: torch.from_numpy(array[None].copy()) for key, array in network.layout(observation).items()}
        action = self.select_actions(TensorDict(inputs | {PAST_ACTIONS: self._past_actions}, [1]))
        if self._past_actions.numel():
            self._past_actions = push_action(self._past_actions, action, network.action_space)
        return to_env_actions(action.numpy(), network.action_space, network.layout.adapter_version)[0]

    @torch.no_grad()
    def select_actions(self, observations: TensorDictBase) -> Tensor:
        """Return unscaled actions, on the CPU, for `observations`, [B], of an environment from `network.wrap_env`."""
        network = self.network
        inputs = observations.select(*network.in_keys)
        for key, (source_key, preprocess) in network.image_inputs.items():
            # The source is missing if the environment has already preprocessed it.
            if (frames := observations.get(source_key, None)) is not None:
                inputs.set(key, preprocess(frames))
        distribution = network.actor.get_distribution(network.extract_features(inputs.to(network.device)))
        return (distribution.mode if self.greedy else distribution.sample()).cpu()

    def save(self, directory: Path) -> Path:
        """Write `policy.pt` into `directory`, and return its path."""
        network = self.network
        path = directory / POLICY_FORMAT.filename
        checkpoint = {
            "network": {key: value.cpu() for key, value in network.state_dict().items()},
            "architecture": network.architecture.model_dump(),
            "observations": asdict(network.layout),
            "actions": _serialize_action_space(network.action_space),
            "greedy": self.greedy,
        }
        POLICY_FORMAT.save(path, checkpoint)
        return path


def load_policy(
    path: str | Path,
    device: str | torch.device = "cpu",
    greedy: bool | None = None,
    *,
    allow: str | None = None,
    encoder: Encoder | None = None,
    network: PolicyNetwork | None = None,
) -> Policy:
    """Load a trained policy.

    Args:
        path: A run directory, or its `policy.pt`.
        device: The device to load onto.
        greedy: Select the most likely action instead of sampling. None is the run's `policy.greedy`.
        allow: Comma-separated modules, or `module:Class` names, that the checkpoint may import for custom components.
        encoder: A new instance of the custom encoder to load the weights into, instead of `allow`.
        network: A new instance of the custom policy network to load the weights into, instead of `allow`.
    """
    with POLICY_FORMAT.open(path) as checkpoint, torch.random.fork_rng(devices=[]):
        architecture = Architecture.parse(checkpoint["architecture"])
        for component_name, instance in ((architecture.encoder, encoder), (architecture.network, network)):
            if instance is None:
                validate_import_allowed(component_name, allow, path)
        layout = _deserialize_layout(checkpoint["observations"])
        action_space = _deserialize_action_space(checkpoint["actions"])
        actor_critic = ActorCritic(architecture, layout, action_space, encoder, network)
        actor_critic.load_state_dict(checkpoint["network"])
        greedy = checkpoint["greedy"] if greedy is None else greedy
    return Policy(actor_critic.to(device), greedy)


def _deserialize_layout(fields: dict[str, Any]) -> ObservationLayout:
    if fields["image_layout"]:
        fields["image_layout"] = ImageLayout(**fields["image_layout"])
    return ObservationLayout(**fields)


def _serialize_action_space(space: gym.Space) -> dict[str, Any]:
    if isinstance(space, gym.spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    assert isinstance(space, gym.spaces.Box)
    return {"low": torch.tensor(space.low), "high": torch.tensor(space.high)}


def _deserialize_action_space(fields: dict[str, Any]) -> gym.Space:
    if "n" in fields:
        return gym.spaces.Discrete(fields["n"], start=fields["start"])
    low = fields["low"].numpy()
    return gym.spaces.Box(low, fields["high"].numpy(), dtype=low.dtype.type)
