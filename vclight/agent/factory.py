"""Construction of the policy network and the reward Transform from the settings."""

import math

import torch

from vclight.agent.extractors import PolicyNetwork
from vclight.agent.networks import ActorCritic, Architecture
from vclight.agent.settings import PolicySettings
from vclight.envs.batched import ImageInputs
from vclight.envs.factory import EnvInfo
from vclight.envs.observations import PIXELS
from vclight.reward.settings import RewardSettings
from vclight.reward.transform import VicariousReward
from vclight.smann.fitted import FittedSMANN
from vclight.smann.settings import ModelSettings
from vclight.utils.components import get_component_name
from vclight.utils.errors import VclightError

_REWARD_PIXELS = "reward_pixels"


def build_network(
    policy: PolicySettings, model: ModelSettings, env_info: EnvInfo, warm_start: bool, body: PolicyNetwork | None
) -> ActorCritic:
    """Build an untrained actor-critic on the CPU.

    Args:
        policy: The `policy` settings.
        model: The SMANN's settings, which are the defaults of `policy.frame_size` and `policy.layer_norm`.
        env_info: The environment's observation layout and action space.
        warm_start: Give the frame encoder the architecture of the SMANN's, so that it can load its weights.
        body: A custom feature extractor, instead of the one that `policy` names.
    """
    smann_options = model.model_dump(include={"frame_size", "layer_norm"})
    options = smann_options | policy.model_dump(include=set(Architecture.model_fields), exclude_none=True)
    if body is not None:
        options["network"] = get_component_name(body)
    if warm_start:
        if not (model.siamese and smann_options.items() <= options.items()):
            raise VclightError(
                f"policy.warm_start needs a SMANN with siamese=True, frame_size={options['frame_size']} and "
                f"layer_norm={options['layer_norm']}, got {model.siamese}, {model.frame_size} and {model.layer_norm}. "
                "Use --policy.warm_start=false."
            )
        options |= model.model_dump(include={"grey", "encoder", "encoder_args"})
    network = ActorCritic(Architecture.parse(options), env_info.layout, env_info.action_space, body=body)
    if network.actor.log_std is not None:
        torch.nn.init.constant_(network.actor.log_std, math.log(policy.spread))
    if policy.imitate and not (
        network.actor.is_discrete and network.in_keys == [PIXELS] == [env_info.reward_frame_key]
    ):
        raise VclightError(
            "policy.imitate needs discrete actions and a policy whose only input is the frames that the clips show, "
            f"got {env_info.action_space}, the inputs {network.in_keys} and clips of {env_info.reward_frame_key!r}. "
            "Use --policy.imitate=false."
        )
    if policy.fixed is not None:
        network.requires_grad_(False).actor.set_fixed_action(policy.fixed)
    return network


def build_image_inputs_and_reward(
    network: ActorCritic,
    smann: FittedSMANN | None,
    env_info: EnvInfo,
    settings: RewardSettings,
    *,
    writes_smann_output: bool,
) -> tuple[ImageInputs, VicariousReward]:
    """Return the frames that a `BatchedEnv` must provide, and the reward Transform for its rollouts.

    `network` and `smann` share one image input if they preprocess the same frames in the same way. `settings` and
    `writes_smann_output` are passed to `VicariousReward`.
    """
    image_inputs = dict(network.image_inputs)
    pixels_key = PIXELS
    if smann and (reward_input := (env_info.reward_frame_key, smann.preprocessor)) != image_inputs.get(PIXELS):
        pixels_key = _REWARD_PIXELS
        image_inputs[pixels_key] = reward_input
    reward = VicariousReward(
        smann,
        pixels_key=pixels_key,
        has_terminal_frames=True,  # BatchedEnv never replaces them.
        checks_colors=False,  # A run checks them before it starts.
        writes_smann_output=writes_smann_output,
        **{name: value for name, value in settings if not settings.get_inactive_reason(name)},
    )
    return image_inputs, reward
