"""The `adaptation` settings group, which tunes `--experience`."""

from typing import Self

from pydantic import Field, model_validator

from vclight.config.base import Settings


class AdaptationSettings(Settings):
    """Thresholds on fear and hope are fractions of the largest value in the clips. Similarities are in [0, 1]."""

    history_steps: int = Field(default=16, ge=2, le=256)
    """The number of an episode's latest steps that one memory update can change."""
    trace_decay: float = Field(default=0.9, ge=0, le=1)
    """Decay of the eligibility trace that carries fear back to earlier steps (lambda of TD(lambda))."""
    fear_learning_rate: float = Field(default=0.8, ge=0, le=1)
    """Step size of the update that raises fear before a death or an unexpected rise in fear."""
    onset_steps: int = Field(default=3, ge=1)
    """The number of steps over which a rise in fear is measured."""
    surprise_threshold: float = Field(default=0.68, ge=0)
    """The rise in fear beyond its discounted prediction that counts as unexpected, as a fraction of peak fear."""

    high_fear_threshold: float = Field(default=0.6, ge=0, le=1)
    """Extinction: the fraction of peak fear above which the clips predict an imminent death."""
    low_fear_threshold: float = Field(default=0.15, ge=0, le=1)
    """Extinction: hope is restored to its value at the last step with less than this fraction of peak fear."""
    extinction_steps: int = Field(default=8, ge=1)
    """Extinction: the number of consecutive high-fear steps that the agent must survive."""
    extinction_min_deaths: int = Field(default=3, ge=0)
    """Extinction: before this many deaths, the agent must also have tried every discrete action in those steps."""
    extinction_learning_rate: float = Field(default=0.4, ge=0, le=1)
    """Extinction: step size of the update that lowers fear."""
    death_similarity: float = Field(default=0.15, ge=0, le=1)
    """Extinction: fear is kept where the similarity to one of the agent's own deaths exceeds this."""

    stall_steps: int = Field(default=32, ge=1)
    """Stalls: hope is lowered after this many steps without a new maximum of hope in the episode."""
    stall_min_gain: float = Field(default=0.02, ge=0)
    """Stalls: the margin by which a new maximum must exceed the last, as a fraction of peak hope."""
    stall_learning_rate: float = Field(default=0.016, ge=0, le=1)
    """Stalls: step size of the update that lowers hope."""

    relabel_min_clips: int = Field(default=3, ge=1)
    """Relabeling starts once this many bad clips, or all of them, are below adaptation.relabel_start_fear."""
    relabel_start_fear: float = Field(default=0.2, ge=0, le=1)
    """Relabeling: the fraction of its fitted fear below which a bad clip counts as extinguished."""
    relabel_max_fear: float = Field(default=0.5, ge=0, le=1)
    """Relabeling: once it starts, every bad clip below this fraction of its fitted fear is relabeled as harmless."""

    trust_threshold: float = Field(default=0.3, ge=0, le=1)
    """Trust: the SMANN is refitted without the clips of a demonstrator whose learned trust falls below this."""
    trust_prior_count: float = Field(default=0.75, ge=0)
    """Trust: pseudo-count of the initial trust of 1 in each demonstrator's running mean."""
    trust_min_similarity: float = Field(default=0.05, ge=0, le=1)
    """Trust: a death updates a demonstrator's trust only if one of their clips ends with more than this similarity."""

    @model_validator(mode="after")
    def _validate_history_steps(self) -> Self:
        for name in ("onset_steps", "extinction_steps"):
            if getattr(self, name) > self.history_steps:
                raise ValueError(
                    f"adaptation.{name}={getattr(self, name)} exceeds adaptation.history_steps={self.history_steps}. "
                    "Lower the first or raise the second."
                )
        return self
