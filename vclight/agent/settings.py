"""The `policy` and `ppo` settings groups."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from vclight.config.base import Settings
from vclight.utils.components import COMPONENT_NAME_PATTERN

MAX_ROLLOUT_SIZE = 2**19


class PolicySettings(Settings):
    """The policy's network, its initialization, and behavior cloning."""

    frame_size: int | None = Field(default=None, ge=8, le=256)
    """Height and width, in pixels, to which the policy's frames are resized. None is model.frame_size."""
    layer_norm: bool | None = None
    """Apply layer normalization to the encoder's features. None is model.layer_norm."""
    warm_start: bool = True
    """Initialize the policy's frame encoder with the SMANN's weights."""
    network: str | None = Field(default=None, pattern=COMPONENT_NAME_PATTERN)
    """A custom feature extractor, as module:Class. Linear actor and critic heads are added to it."""
    network_args: dict[str, Any] = Field(default={})
    """Constructor arguments of policy.network, as in --policy.network_args.width=64."""
    fixed: Literal["random"] | Annotated[int, Field(ge=0)] | None = None
    """A baseline that is never trained: random, or the index of one discrete action to repeat."""
    past_actions: int = Field(default=0, ge=0, le=64)
    """Number of the agent's latest actions that are added to its observation."""
    spread: float = Field(default=0.6, gt=0)
    """Initial standard deviation of continuous actions, which are scaled to [-1, 1] (exp of log_std_init)."""
    imitate: bool = False
    """Behavior cloning: infer the clips' actions, clone the good clips, and avoid the last actions of bad ones."""
    imitation_weight: float = Field(default=3.0, ge=0)
    """Weight of the behavior cloning loss, which is added to every PPO gradient step."""
    greedy: bool = False
    """After training, select the most likely action instead of sampling (deterministic)."""

    def get_inactive_settings(self) -> dict[str, str]:
        """Return the settings that have no effect, each with the reason."""
        inactive = (
            {"warm_start": "beside policy.network"} if self.network else {"network_args": "without policy.network"}
        )
        return inactive if self.imitate else inactive | {"imitation_weight": "without policy.imitate"}


class PPOSettings(Settings):
    """The PPO hyperparameters. Each help text gives the Stable-Baselines3 name where it differs."""

    total_steps: int = Field(default=50_000, ge=1)
    """Environment steps to train for, over all environments, rounded up to whole rollouts (total_timesteps)."""
    episodes: int | None = Field(default=None, ge=1)
    """Stop earlier, once this many episodes have ended. None is no limit."""
    envs: int = Field(default=32, ge=1, le=4096)
    """Number of parallel environments (n_envs)."""
    rollout_steps: int = Field(default=16, ge=1, le=65_536)
    """Steps of each environment between updates (n_steps)."""
    epochs: int | None = Field(default=None, ge=1)
    """Passes over each rollout (n_epochs). None is 2 for a policy with an image input, and otherwise 4."""
    minibatch: int = Field(default=256, ge=2)
    """Environment steps in each gradient step (batch_size)."""
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    """Learning rate of Adam."""
    anneal: bool = False
    """Decay the learning rate and the entropy coefficient linearly to zero over ppo.total_steps."""
    gamma: float = Field(default=0.99, gt=0, le=1)
    """Discount factor."""
    gae_lambda: float = Field(default=0.9, ge=0, le=1)
    """Lambda of generalized advantage estimation."""
    clip: float = Field(default=0.2, gt=0, lt=1)
    """Clipping range of the probability ratio (clip_range)."""
    entropy: float = Field(default=0.03, ge=0)
    """Weight of the entropy bonus (ent_coef)."""
    critic: float = Field(default=0.5, ge=0)
    """Weight of the value function's squared error (vf_coef)."""
    max_grad_norm: float = Field(default=0.5, gt=0)
    """Maximum norm for gradient clipping."""
    eval_episodes: int = Field(default=100, ge=0)
    """Evaluation episodes after training (n_eval_episodes). With 0 there is no evaluation and no video."""

    @model_validator(mode="after")
    def _validate_rollout_size(self) -> Self:
        if self.rollout_size > MAX_ROLLOUT_SIZE:
            raise ValueError(
                f"A rollout may have at most {MAX_ROLLOUT_SIZE:,} steps, got {self.rollout_size:,}. "
                f"Lower ppo.envs={self.envs} or ppo.rollout_steps={self.rollout_steps}."
            )
        if self.minibatch > self.rollout_size:
            raise ValueError(
                f"ppo.minibatch={self.minibatch}, but a rollout has {self.rollout_size} steps. "
                f"Lower it, or raise ppo.envs={self.envs} or ppo.rollout_steps={self.rollout_steps}."
            )
        return self

    @property
    def rollout_size(self) -> int:
        """The number of steps in a rollout, over all environments."""
        return self.envs * self.rollout_steps

    def get_epoch_count(self, has_image_input: bool = True) -> int:
        """Return `epochs`, or its default, which depends on whether the policy `has_image_input`."""
        return self.epochs or (2 if has_image_input else 4)
