"""The settings of each command, composed from the groups that the packages own."""

from typing import Any, Self

from pydantic import Field, model_validator

from vclight.adaptation.settings import AdaptationSettings
from vclight.agent.settings import PolicySettings, PPOSettings
from vclight.config.base import Settings
from vclight.demos.settings import RecordSettings
from vclight.envs.settings import EnvSettings
from vclight.reward.settings import RewardSettings
from vclight.runs.settings import WandbSettings
from vclight.smann.settings import ModelSettings

# The paper's "stimuli" baseline: the `model` defaults under reward.rule=ungated.
_STIMULI_MODEL = {"siamese": False, "grey": True, "frame_size": 40, "readout": "classifier"}
# Relabeling and trust need the clips themselves.
_CLIP_ADAPTATION_KEYS = [
    f"adaptation.{name}" for name in AdaptationSettings.model_fields if name.startswith(("relabel_", "trust_"))
]


class CommonSettings(Settings):
    """The settings that several commands share."""

    seed: int = Field(default=0, ge=0)
    """Random seed. Recording, fitting, each environment and evaluation derive independent seeds from it."""
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """cpu, cuda, cuda:N, or auto, which is cuda if it is available."""
    out: str | None = None
    """Output directory, which must be new or empty. None creates one, in runs/ or in the run that is read."""
    allow: str | None = None
    """Comma-separated modules that a stored run or checkpoint may import."""


class RunSettings(CommonSettings):
    """The settings of `rl ppo`. Build them from nested or dotted keys with `parse`."""

    resume: str | None = None
    """Directory of an interrupted run, which continues with its own settings."""
    demos: str | None = None
    """Directory of demonstrations, or a W&B artifact of one. None records scripted demonstrations."""
    smann: str | None = None
    """A fitted SMANN: a run directory, a checkpoint or a W&B artifact. None fits one."""
    unlike_footage: bool = False
    """Skip the check that the colors of the environment's frames match the clips."""
    experience: bool = True
    """goal_gradient: between rollouts, adapt a copy of the SMANN to the agent's episodes. See the adaptation group."""
    env: EnvSettings = EnvSettings()
    record: RecordSettings = RecordSettings()
    model: ModelSettings = ModelSettings()
    reward: RewardSettings = RewardSettings()
    adaptation: AdaptationSettings = AdaptationSettings()
    policy: PolicySettings = PolicySettings()
    ppo: PPOSettings = PPOSettings()
    wandb: WandbSettings = WandbSettings()

    @model_validator(mode="before")
    @classmethod
    def _apply_stimuli_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("reward", {}).get("rule") == "ungated" and not values.get("smann"):
            return values | {"model": _STIMULI_MODEL | values.get("model", {})}
        return values

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        if self.reward.rule == "none" and not self.reward.extrinsic:
            raise ValueError("reward.rule=none with reward.extrinsic=false leaves no reward. Change one of them.")
        if self.policy.imitate and self.smann:
            raise ValueError("policy.imitate needs the clips, which a SMANN does not store. Use --demos, not --smann.")
        return self

    @property
    def trains_on_clips(self) -> bool:
        """Whether the training loop reads the demonstrations as well as the SMANN."""
        return self.learns_from_experience or (self.reward.uses_smann and self.policy.imitate)

    @property
    def learns_from_experience(self) -> bool:
        """Whether `experience` is on and applies to the reward rule."""
        return self.experience and not self.get_inactive_reason("experience")

    @property
    def warm_start(self) -> bool:
        """Whether `policy.warm_start` is on and applies to the reward rule and the network."""
        return self.policy.warm_start and not self.get_inactive_reason("policy.warm_start")

    def get_inactive_settings(self) -> dict[str, str]:
        """Return the settings and groups that have no effect, each with the reason."""
        inactive = super().get_inactive_settings()
        if self.demos:
            inactive["record"] = "beside --demos"
        if self.smann:
            inactive |= dict.fromkeys(("demos", "record", "model", *_CLIP_ADAPTATION_KEYS), "beside --smann")
        if not self.experience:
            inactive["adaptation"] = "with --experience=false"
        rule_reason = f"under reward.rule={self.reward.rule}"
        if not self.reward.uses_smann:
            keys = ("demos", "smann", "record", "model", "unlike_footage", "policy.imitate", "policy.imitation_weight")
            inactive |= dict.fromkeys(keys, rule_reason)
        if not self.reward.uses_smann or self.reward.rule == "ungated":
            inactive["policy.warm_start"] = rule_reason
        if self.reward.rule != "goal_gradient":
            inactive |= dict.fromkeys(("experience", "adaptation"), rule_reason)
        return inactive


class FitSettings(RunSettings):
    """The settings of `fit smann`. They have the fields of `RunSettings`, so that one config serves both commands."""

    def get_inactive_settings(self) -> dict[str, str]:
        """Return the settings and groups that a fit ignores, each with the reason."""
        training_keys = ("smann", "unlike_footage", "experience", "reward", "adaptation", "policy", "ppo")
        inactive = dict.fromkeys((*training_keys, "env.death_penalty", "env.workers", "env.timeout"), "in a fit")
        if self.demos:
            inactive |= dict.fromkeys(("record", "env.success", "env.watch"), "beside --demos")
        return inactive | {f"model.{key}": reason for key, reason in self.model.get_inactive_settings().items()}


class EvalSettings(CommonSettings):
    """The settings of `rl eval`."""

    episodes: int = Field(default=100, ge=1)
    """Number of evaluation episodes."""
    greedy: bool | None = None
    """Select the most likely action instead of sampling (deterministic). None is the run's policy.greedy."""
    env: EnvSettings = EnvSettings()


class ScoreSettings(CommonSettings):
    """The settings of `score`."""

    video: bool = True
    """Also write the clip with its fear and hope drawn beside it, which takes longer than scoring."""


class MemorySettings(CommonSettings):
    """The settings of `memory`."""

    trust: float | None = Field(default=None, gt=0, le=1)
    """Weight of the added clip relative to the others. None is its stored trust, or 1."""
