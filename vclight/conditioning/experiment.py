"""The schema of an experiment file: groups of simulated animals, their phases, and the trials of each phase."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from vclight.config.loading import CONF_DIRECTORY, CoercedStr, find_yaml, list_presets, read_document
from vclight.utils.errors import format_suggestion

EXPERIMENT_VERSION = 1
MAX_TRIALS = 2_000_000
GAP_CUE = "gap"
STEP_COUNT_MEASURE = "steps"

ModelName = Literal["rescorla_wagner", "td", "actor_critic", "map"]
UnitFloat = Annotated[float, Field(ge=0, le=1)]
WrapInList = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Trial(_StrictModel):
    """One episode: `cues` and `outcome`, or in a maze, `start` and `food`."""

    cues: Annotated[list[CoercedStr], WrapInList] = Field(default=[], max_length=10_000)
    """For each time step, a cue, a compound such as `tone + light`, or `gap`."""
    outcome: float = 0.0
    """The reward after the last step."""
    start: CoercedStr | None = None
    """The initial state in the maze."""
    food: dict[CoercedStr, float] = {}
    """The reward at each of these maze states. Reaching one ends the trial."""

    @property
    def cues_by_step(self) -> list[list[str]]:
        """The individual cues that are present at each time step."""
        compounds = (map(str.strip, compound.split("+")) for compound in self.cues)
        return [[cue for cue in compound if cue.casefold() not in (GAP_CUE, "")] for compound in compounds]


class Phase(_StrictModel):
    """A sequence of `trials` that runs `repeat` times."""

    name: CoercedStr
    repeat: int = Field(default=1, ge=1)
    trials: Annotated[list[Trial], WrapInList] = Field(min_length=1)


class Group(_StrictModel):
    """Animals that run the same `phases`. `model` overrides the experiment's."""

    model: ModelName | None = None
    phases: list[Phase] = Field(min_length=1)


class Experiment(_StrictModel):
    """The contents of an experiment file."""

    title: CoercedStr = "Experiment"
    model: ModelName = "rescorla_wagner"
    rate: float = Field(default=0.3, gt=0, le=1)
    """The learning rate."""
    discount: UnitFloat = 0.9
    """The discount per step (gamma)."""
    trace_decay: UnitFloat = 0.5
    """The decay of eligibility traces (lambda)."""
    temperature: float = Field(default=0.1, gt=0)
    """The softmax temperature of the policy in a maze."""
    animals: int = Field(default=1, ge=1)
    """The number of independent runs that are averaged in each group."""
    maze: dict[CoercedStr, dict[CoercedStr, CoercedStr]] = Field(default={}, max_length=1000)
    """The next state by state and action. A state without actions is terminal."""
    groups: dict[CoercedStr, Group] = Field(min_length=1)
    show: Annotated[list[CoercedStr], WrapInList] = []
    """The measures to report: a cue or state (its value), `state.action` (its probability) or `steps`."""

    def iterate_trials(self) -> Iterator[tuple[str, Trial, bool]]:
        """Yield (dotted key, trial, whether its model needs a maze) for each trial in the file, without repeats."""
        for name, group in self.groups.items():
            needs_maze = (group.model or self.model) in ("actor_critic", "map")
            for phase_index, phase in enumerate(group.phases):
                for trial_index, trial in enumerate(phase.trials):
                    yield f"groups.{name}.phases.{phase_index}.trials.{trial_index}", trial, needs_maze

    @property
    def stimuli(self) -> list[str]:
        """The states of the maze, or else the cues, in order of appearance."""
        states = [*self.maze, *(state for actions in self.maze.values() for state in actions.values())]
        cues = [cue for _, trial, _ in self.iterate_trials() for compound in trial.cues_by_step for cue in compound]
        return list(dict.fromkeys(states or cues))

    @property
    def measures(self) -> list[str]:
        """The entries of `show`, or all stimuli if it is empty."""
        return self.show or self.stimuli

    @model_validator(mode="after")
    def _validate_experiment(self) -> Self:
        stimuli = self.stimuli
        self._validate_trials(stimuli)
        self._validate_spellings(stimuli)
        actions = [f"{state}.{action}" for state, actions in self.maze.items() for action in actions]
        valid_measures = [*stimuli, *actions, *([STEP_COUNT_MEASURE] if self.maze else [])]
        for measure in self.show:
            if measure not in valid_measures:
                raise ValueError(f"show: there is no measure {measure}.{format_suggestion(measure, valid_measures)}")
        phases = [phase for group in self.groups.values() for phase in group.phases]
        if (trial_count := self.animals * sum(phase.repeat * len(phase.trials) for phase in phases)) > MAX_TRIALS:
            raise ValueError(
                f"groups: {trial_count:,} trials exceed the limit of {MAX_TRIALS:,}. Lower repeat or animals."
            )
        return self

    def _validate_trials(self, stimuli: list[str]) -> None:
        for key, trial, needs_maze in self.iterate_trials():
            if needs_maze != bool(self.maze):
                raise ValueError("maze: the models actor_critic and map require one, and the others accept none.")
            required, optional = ("start", "food") if needs_maze else ("cues", "outcome")
            if not getattr(trial, required) or trial.model_fields_set - {required, optional}:
                raise ValueError(f"{key}: with this model a trial must have {required}, and may also have {optional}.")
            for state in (str(trial.start), *trial.food) if needs_maze else ():
                if state not in stimuli:
                    raise ValueError(f"{key}: the maze has no state {state}.{format_suggestion(state, stimuli)}")

    def _validate_spellings(self, stimuli: list[str]) -> None:
        spellings: dict[str, str] = {}
        for cue in stimuli:
            if not self.maze and {",", ";"} & set(cue):
                raise ValueError(f"groups: {cue!r} is read as one cue. Write [a, b] for a sequence, or a + b.")
            if (first := spellings.setdefault(unicodedata.normalize("NFKC", cue).casefold(), cue)) != cue:
                raise ValueError(f"groups: {first} and {cue} differ only in case or encoding. Use one spelling.")


def list_experiments() -> dict[str, Path]:
    """Return the built-in experiment files by name."""
    return list_presets(CONF_DIRECTORY / "experiments")


def read_experiment(name: str) -> Experiment:
    """Read and validate the built-in experiment `name`, or the YAML file at that path."""
    return read_document(find_yaml(name, list_experiments(), "experiments"), EXPERIMENT_VERSION, Experiment)
