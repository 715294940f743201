"""The actor-critic network: two linear heads on a shared feature extractor."""

from typing import Any

import gymnasium as gym
import torch
from pydantic import Field
from tensordict import TensorDictBase
from tensordict.nn import TensorDictModuleBase
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal
from torchrl.envs import EnvBase, TransformedEnv

from vclight.agent.extractors import TOWER_DIM, CombinedExtractor, PolicyNetwork, VectorEncoder
from vclight.agent.past_actions import PAST_ACTIONS, PastActions
from vclight.config.base import Settings
from vclight.envs.actions import get_neutral_action
from vclight.envs.batched import ImageInputs
from vclight.envs.observations import FRAME_STACK, PIXELS, VECTOR, ObservationLayout
from vclight.frames.preprocessing import FramePreprocessor
from vclight.smann.encoder import FEATURE_DIM, CustomEncoder, Encoder, FrameEncoder, count_features, make_encoder
from vclight.smann.fitted import FittedSMANN
from vclight.utils.components import build_component
from vclight.utils.errors import VclightError


class Architecture(Settings):
    """The resolved `policy` and `model` settings that `policy.pt` stores in order to rebuild the network."""

    frame_size: int = 32
    grey: bool = False
    layer_norm: bool = False
    past_actions: int = 0
    encoder: str | None = None
    encoder_args: dict[str, Any] = Field(default={})
    network: str | None = None
    network_args: dict[str, Any] = Field(default={})


class Head(nn.Linear):
    """A linear layer from `feature_slice` of the features to `output_count` outputs, orthogonal with `gain`."""

    def __init__(self, feature_slice: slice, output_count: int, gain: float) -> None:
        super().__init__(feature_slice.stop - feature_slice.start, output_count)
        self.feature_slice = feature_slice
        nn.init.orthogonal_(self.weight, gain)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        """Map `features`, [..., F], to [..., output_count]."""
        return super().forward(features[..., self.feature_slice])


class Actor(TensorDictModuleBase):
    """Maps `feature_slice` of the features to a distribution over `action_space`.

    It is categorical for a Discrete space. For a Box it is a diagonal Gaussian, whose samples the environment clips.
    """

    def __init__(self, feature_slice: slice, action_space: gym.Space) -> None:
        super().__init__()
        self.in_keys = ["features"]
        self.out_keys = ["action", "action_log_prob"]
        self.is_discrete = isinstance(action_space, gym.spaces.Discrete)
        self.head = Head(feature_slice, gym.spaces.flatdim(action_space), gain=0.01)
        if isinstance(action_space, gym.spaces.Box):
            # Start at the environment's zero action. The middle of a [0, 1] throttle would be half throttle.
            self.head.bias.data.copy_(torch.from_numpy(get_neutral_action(action_space)))
        self.log_std = None if self.is_discrete else nn.Parameter(torch.zeros(self.head.out_features))

    def get_distribution(self, features: Tensor) -> Distribution:
        """Return the action distribution for `features`, [..., F]."""
        if self.log_std is None:
            return Categorical(logits=self.head(features), validate_args=False)
        return Independent(Normal(self.head(features), self.log_std.exp(), validate_args=False), 1, validate_args=False)

    def get_dist(self, tensordict: TensorDictBase) -> Distribution:
        """Return the action distribution for `tensordict["features"]`. ClipPPOLoss calls this."""
        return self.get_distribution(tensordict.get("features"))

    def sample(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Sample actions for `features`, [N, F], and return them with their log-probabilities, [N]."""
        if self.is_discrete:  # The Gumbel-max trick, because Categorical's checks take longer than the network.
            log_probs = self.head(features).log_softmax(-1)
            action = (log_probs - torch.empty_like(log_probs).exponential_().log_()).argmax(-1, keepdim=True)
            return action.squeeze(-1), log_probs.gather(-1, action).squeeze(-1)
        distribution = self.get_distribution(features)
        action = distribution.sample()
        return action, distribution.log_prob(action)

    @torch.no_grad()
    def set_fixed_action(self, action: int | str) -> None:
        """Ignore the features. Always select the discrete `action`, or with "random", keep the initial distribution."""
        self.head.weight.zero_()
        if isinstance(action, int):
            action_count = self.head.out_features if self.is_discrete else 0
            if action >= action_count:
                raise VclightError(
                    f"policy.fixed={action}, but the environment has no such discrete action: it has {action_count}. "
                    "Use a lower index, or --policy.fixed=random."
                )
            self.head.bias[action] = 100.0


class ActorCritic(TensorDictModuleBase):
    """Reads `in_keys`, and writes `action`, `action_log_prob` and `state_value`.

    Args:
        architecture: The feature extractor's settings.
        layout: The environment's observation layout.
        action_space: The environment's action space.
        encoder: A custom frame encoder, instead of the one that `architecture` names.
        body: A custom feature extractor, instead of the one that `architecture` names.

    Attributes:
        input_shapes: The shape of each unbatched input of `body`.
    """

    def __init__(
        self,
        architecture: Architecture,
        layout: ObservationLayout,
        action_space: gym.Space,
        encoder: Encoder | None = None,
        body: PolicyNetwork | None = None,
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.layout = layout
        self.action_space = action_space
        self.preprocessor = FramePreprocessor(architecture.frame_size, architecture.grey)
        self.input_shapes = self._compute_input_shapes()
        self.in_keys = list(self.input_shapes)
        self.out_keys = ["action", "action_log_prob", "state_value"]
        self.body, feature_count = self._build_body(encoder, body)
        # With only a vector input, each head has its own MLP: layers this small, if shared, fit only the critic.
        is_split = isinstance(self.body, CombinedExtractor) and self.in_keys == [VECTOR]
        self.actor = Actor(slice(0, TOWER_DIM if is_split else feature_count), action_space)
        self.critic = Head(slice(TOWER_DIM if is_split else 0, feature_count), 1, gain=0.1)

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return self.critic.weight.device

    @property
    def is_built_in(self) -> bool:
        """Whether it has neither a custom feature extractor nor a custom encoder."""
        return isinstance(self.body, CombinedExtractor) and not isinstance(self.encoder, CustomEncoder)

    @property
    def is_fixed(self) -> bool:
        """Whether it is a `policy.fixed` baseline, which is never trained."""
        return not self.critic.weight.requires_grad

    @property
    def encoder(self) -> FrameEncoder | None:
        """The frame encoder, if there is one."""
        return next((module for module in self.modules() if isinstance(module, FrameEncoder)), None)

    @property
    def image_inputs(self) -> ImageInputs:
        """The source key and the preprocessing of each image input."""
        if self.layout.frame_count > 1:
            return {PIXELS: (FRAME_STACK, self.preprocessor.preprocess_stack)}
        return {PIXELS: (PIXELS, self.preprocessor)} if PIXELS in self.in_keys else {}

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        """Sample actions and estimate values for the preprocessed observations in `tensordict`, [N], in place."""
        features = self.extract_features(tensordict)
        action, log_prob = self.actor.sample(features)
        tensordict.set("action", action).set("action_log_prob", log_prob)
        return tensordict.set("state_value", self.critic(features))

    def extract_features(self, observations: TensorDictBase) -> Tensor:
        """Map preprocessed `observations`, [N], to features, [N, F]."""
        return self.body({key: observations.get(key) for key in self.in_keys})

    def get_newest_frames(self, pixels: Tensor) -> Tensor:
        """Select the newest frame of stacked `pixels`, [..., H, W, frames * C] -> [..., H, W, C]."""
        return pixels[..., -self.preprocessor.shape[-1] :]

    def wrap_env(self, env: EnvBase) -> EnvBase:
        """Return `env`, with `past_actions` added to its observations if the network reads them."""
        count = self.architecture.past_actions
        return TransformedEnv(env, PastActions(self.action_space, count)) if count else env

    @torch.no_grad()
    def initialize_encoders(self, observations: TensorDictBase, warm_start: FittedSMANN | None) -> None:
        """Fit the input standardization on `observations`, [B]. With `warm_start`, copy its frame encoder instead."""
        self.update_observation_statistics(observations)
        if warm_start:
            self.copy_encoder(warm_start)
        elif self.encoder:
            self.encoder.fit_standardization(self.get_newest_frames(observations[PIXELS]))

    def copy_encoder(self, smann: FittedSMANN) -> None:
        """Load the weights of the frame encoder of `smann`, which must have the same architecture."""
        assert self.encoder
        self.encoder.load_state_dict(smann.network.encoder.state_dict())

    def update_observation_statistics(self, observations: TensorDictBase) -> None:
        """Add the vectors of `observations` to their running statistics.

        Call it only between updates and rollouts: it changes the policy, and so invalidates stored log-probabilities.
        """
        for module in self.modules():
            if isinstance(module, VectorEncoder):
                module.update_statistics(observations.get(VECTOR).flatten(0, -2).to(module.mean.device))

    def _compute_input_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        if self.layout.image_key_path is not None:
            height, width, channel_count = self.preprocessor.shape
            shapes[PIXELS] = height, width, self.layout.frame_count * channel_count
        if self.layout.vector_size:
            shapes[VECTOR] = (self.layout.vector_size,)
        if self.architecture.past_actions:
            shapes[PAST_ACTIONS] = (self.architecture.past_actions * gym.spaces.flatdim(self.action_space),)
        return shapes

    def _build_body(self, encoder: Encoder | None, body: PolicyNetwork | None) -> tuple[PolicyNetwork, int]:
        """Return the feature extractor and the number of its features."""
        architecture = self.architecture
        shapes = self.input_shapes
        if body is None and architecture.network:
            body = build_component(architecture.network, architecture.network_args, shapes)
        if body is not None:
            examples = {
                key: torch.zeros(2, *shape, dtype=torch.uint8 if key == PIXELS else None)
                for key, shape in shapes.items()
            }
            return body, count_features(body, examples)
        if encoder is None and architecture.encoder:
            encoder = build_component(architecture.encoder, architecture.encoder_args, self.preprocessor.network_shape)
        frame_encoder = make_encoder(self.preprocessor, architecture.layer_norm, encoder) if PIXELS in shapes else None
        return CombinedExtractor(shapes, frame_encoder), FEATURE_DIM
