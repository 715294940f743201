"""The `reward` settings group."""

import re
from typing import Any

from pydantic import Field, field_validator

from vclight.config.base import Settings
from vclight.utils.components import COMPONENT_NAME_PATTERN
from vclight.utils.errors import format_suggestion

RULES = ("goal_gradient", "gated", "ungated", "constant", "none")
_RULE_BY_SETTING = {
    "threshold": "gated",
    "constant": "constant",
    "fear_weight": "goal_gradient",
    "hope_weight": "goal_gradient",
    "min_hope_skill": "goal_gradient",
}


class RewardSettings(Settings):
    """The training reward is `extrinsic + alpha * vicarious` (Eq. 1), where `rule` defines the vicarious part."""

    rule: str = "goal_gradient"
    """goal_gradient (change in hope minus fear), gated (class confidence above a threshold), ungated (minus fear),
    constant, none (plain PPO), or a custom rule as module:Class."""
    rule_args: dict[str, Any] = Field(default={})
    """Constructor arguments of a custom rule, as in --reward.rule_args.power=2."""
    alpha: float = Field(default=1.0, ge=0)
    """Weight of the vicarious reward: reward = extrinsic + alpha * vicarious."""
    fear_weight: float = Field(default=1.0, ge=0)
    """goal_gradient: weight of fear in the vicarious value."""
    hope_weight: float | None = Field(default=None, ge=0)
    """goal_gradient: weight of hope in the vicarious value. None is 3, or 0 below reward.min_hope_skill."""
    min_hope_skill: float = Field(default=0.55, ge=-1, le=1)
    """goal_gradient: the correlation of hope with progress in held-out clips below which hope is off by default."""
    threshold: float = Field(default=0.6, ge=0, le=1)
    """gated: the class probability above which a class contributes to the reward."""
    constant: float = 0.01
    """constant: the vicarious reward at every step."""
    extrinsic: bool = True
    """Include the environment's reward. If false, the reward is intrinsic only."""
    cap_extrinsic: float | None = Field(default=None, gt=0)
    """Upper bound on the environment's reward at each step, before scaling. Negative rewards are not clipped."""
    scale_extrinsic: bool = True
    """Divide the environment's reward by the largest absolute discounted return so far, so alpha has no unit."""
    scale_discount: float = Field(default=0.99, ge=0, le=1)
    """Discount factor of the return that reward.scale_extrinsic divides by."""

    @field_validator("rule")
    @classmethod
    def _validate_rule(cls, rule: str) -> str:
        if rule not in RULES and not re.match(COMPONENT_NAME_PATTERN, rule):
            raise ValueError(
                f"reward.rule cannot be {rule!r}.{format_suggestion(rule, RULES)} "
                f"Use {', '.join(RULES)} or module:Class."
            )
        return rule

    @property
    def uses_smann(self) -> bool:
        """Whether `rule` reads a SMANN."""
        return self.rule not in ("constant", "none")

    def get_inactive_settings(self) -> dict[str, str]:
        """Return the settings that have no effect, each with the reason."""
        inactive = {}
        if self.hope_weight is not None:
            inactive["min_hope_skill"] = "beside reward.hope_weight"
        if not self.scale_extrinsic:
            inactive["scale_discount"] = "with reward.scale_extrinsic=false"
        rule_reason = f"under reward.rule={self.rule}"
        inactive |= {key: rule_reason for key, rule in _RULE_BY_SETTING.items() if rule != self.rule}
        if self.rule in RULES:
            inactive["rule_args"] = rule_reason
        if self.rule == "none":
            inactive["alpha"] = rule_reason
        if not self.extrinsic:
            extrinsic_keys = ("cap_extrinsic", "scale_extrinsic", "scale_discount")
            inactive |= dict.fromkeys(extrinsic_keys, "with reward.extrinsic=false")
        return inactive
