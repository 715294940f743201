"""The reward rules, which map SMANN outputs to the vicarious reward for a batch of steps."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from vclight.reward.settings import RewardSettings
from vclight.smann.fitted import FittedSMANN
from vclight.smann.output import SMANNOutput
from vclight.utils.components import build_component
from vclight.utils.errors import VclightError

_DEFAULT_HOPE_WEIGHT = 3.0


@runtime_checkable
class Rule(Protocol):
    """The interface of a reward rule. A custom rule that is given by name is built as `Class(**rule_args)`."""

    def value(self, reading: SMANNOutput) -> Tensor:
        """Return the vicarious value, [B], of the B windows whose SMANN outputs are `reading`."""

    def reward(self, value: Tensor, previous: Tensor) -> Tensor:
        """Return the vicarious reward, [B], from `value` and the `previous` step's value in its episode, [B] each."""


@dataclass(frozen=True)
class GoalGradientRule:
    """Rewards the change in `hope_weight * hope - fear_weight * fear`.

    An episode's rewards sum to its last value minus its first, so neither idling nor dying early raises the return.
    """

    fear_weight: float
    hope_weight: float

    def value(self, reading: SMANNOutput) -> Tensor:
        """Return the weighted hope minus the weighted fear of `reading`, [B]."""
        return self.hope_weight * reading.scores.hope - self.fear_weight * reading.scores.fear

    def reward(self, value: Tensor, previous: Tensor) -> Tensor:
        """Return `value - previous`, [B]."""
        return value - previous


class PerStepRule:
    """Base class of the rules whose reward is the value itself."""

    def reward(self, value: Tensor, previous: Tensor) -> Tensor:
        """Return `value`, [B], and ignore `previous`."""
        return value


@dataclass(frozen=True)
class GatedRule(PerStepRule):
    """The paper's rule: only classes with a probability above `threshold` contribute."""

    threshold: float

    def value(self, reading: SMANNOutput) -> Tensor:
        """Return `compute_gated_reward` of `reading`, [B]."""
        return compute_gated_reward(reading.confidence, reading.class_values, self.threshold)


class UngatedRule(PerStepRule):
    """The paper's "stimuli" baseline: fear as a penalty at every step."""

    def value(self, reading: SMANNOutput) -> Tensor:
        """Return the negated fear of `reading`, [B]."""
        return -reading.scores.fear


def compute_gated_reward(confidence: Tensor, class_values: Tensor, threshold: float) -> Tensor:
    """Eq. 6: sum `confidence * class_values` over classes above `threshold`. [B, class], [class] -> [B]."""
    return torch.where(confidence > threshold, confidence, 0.0) @ class_values


def resolve_hope_weight(settings: RewardSettings, smann: FittedSMANN | None) -> float:
    """Return `settings.hope_weight`, or if that is None, the default for the `hope_skill` of `smann`.

    If frames do not show progress toward success, hope is noise, and the agent would stop wherever it is high.
    """
    if settings.hope_weight is not None:
        return settings.hope_weight
    hope_skill = getattr(smann, "hope_skill", None)
    return _DEFAULT_HOPE_WEIGHT if hope_skill is None or hope_skill >= settings.min_hope_skill else 0.0


def make_rule(
    settings: RewardSettings, smann: FittedSMANN | None = None, custom_rule: Rule | None = None
) -> Rule | float:
    """Return the rule that `settings.rule` names, or its constant reward if it reads no SMANN.

    Args:
        settings: The `reward` settings.
        smann: Sets the default weight of hope.
        custom_rule: An instance to use if `settings.rule` is not built in, instead of importing the class.
    """
    built_in_rules: dict[str, Rule | float] = {
        "goal_gradient": GoalGradientRule(settings.fear_weight, resolve_hope_weight(settings, smann)),
        "gated": GatedRule(settings.threshold),
        "ungated": UngatedRule(),
        "constant": settings.constant,
        "none": 0.0,
    }
    if settings.rule in built_in_rules:
        return built_in_rules[settings.rule]
    rule = build_component(settings.rule, settings.rule_args) if custom_rule is None else custom_rule
    if not isinstance(rule, Rule):
        raise VclightError(
            f"reward.rule={settings.rule} is not a rule. Define value(reading) and reward(value, previous) on it."
        )
    return rule
