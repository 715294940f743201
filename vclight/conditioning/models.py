"""The four learning models of the experiments. Each measure is computed from the learned weights."""

import numpy as np

from vclight.conditioning.experiment import STEP_COUNT_MEASURE, Experiment, ModelName, Trial
from vclight.conditioning.td_learning import (
    accumulate_td_errors,
    apply_rescorla_wagner_update,
    apply_td_update,
    compute_td_errors,
    compute_weight_update,
)

_MAX_TRIAL_STEPS = 500  # The time limit of a trial in a maze.


class TDModel:
    """Linear TD(lambda) prediction, with a weight (associative strength) for each stimulus of `experiment`.

    `rng` samples the actions of the subclasses that have any.
    """

    def __init__(self, experiment: Experiment, rng: np.random.Generator) -> None:
        self.experiment = experiment
        self.rng = rng
        self.stimulus_indices = {name: index for index, name in enumerate(experiment.stimuli)}
        self.weights = np.zeros(len(self.stimulus_indices))

    def encode_cues(self, cues_by_step: list[list[str]]) -> np.ndarray:
        """Return the multi-hot features of `cues_by_step`, [T, stimulus_count]."""
        return np.array([[name in cues for name in self.stimulus_indices] for cues in cues_by_step], float)

    def run_trial(self, trial: Trial) -> None:
        """Run `trial`, and update the weights once at its end."""
        experiment = self.experiment
        features = self.encode_cues(trial.cues_by_step)
        self.weights = apply_td_update(
            self.weights, features, trial.outcome, experiment.rate, experiment.discount, experiment.trace_decay
        )

    def get_measure(self, name: str) -> float:
        """Return the weight of the stimulus `name`."""
        return float(self.weights[self.stimulus_indices[name]])


class RescorlaWagnerModel(TDModel):
    """The Rescorla-Wagner rule, which has no time steps within a trial."""

    def run_trial(self, trial: Trial) -> None:
        """Update the weights with all cues of `trial` as one compound."""
        compound = self.encode_cues(trial.cues_by_step).max(0)
        self.weights = apply_rescorla_wagner_update(self.weights, compound, trial.outcome, self.experiment.rate)


class MazeModel(TDModel):
    """A tabular agent. `weights` holds the state values, and the policy is a softmax over `preferences`.

    An action index stands for a (state, action) pair of the maze.
    """

    def __init__(self, experiment: Experiment, rng: np.random.Generator) -> None:
        super().__init__(experiment, rng)
        edges = [(state, *edge) for state, actions in experiment.maze.items() for edge in actions.items()]
        self.action_indices = {f"{state}.{action}": index for index, (state, action, _) in enumerate(edges)}
        self.source_states = np.array([self.stimulus_indices[state] for state, _, _ in edges])
        self.next_states = np.array([self.stimulus_indices[next_state] for _, _, next_state in edges])
        self.state_count = len(self.stimulus_indices)
        self.action_count = len(edges)
        self.preferences = np.zeros(self.action_count)
        self.last_step_count = 0

    def compute_action_probabilities(self) -> np.ndarray:
        """Return the probability of each action in its source state, [action_count]."""
        max_preferences = np.full(self.state_count, -np.inf)
        np.maximum.at(max_preferences, self.source_states, self.preferences)
        exponentials = np.exp((self.preferences - max_preferences[self.source_states]) / self.experiment.temperature)
        return exponentials / np.bincount(self.source_states, exponentials)[self.source_states]

    def run_trial(self, trial: Trial) -> None:
        """Act from `trial.start` until a reward, a terminal state or the time limit, and then update."""
        rewards = {self.stimulus_indices[state]: reward for state, reward in trial.food.items()}
        probabilities = self.compute_action_probabilities()
        states = [self.stimulus_indices[str(trial.start)]]
        actions: list[int] = []
        while states[-1] not in rewards and len(actions) < _MAX_TRIAL_STEPS:
            available_actions = np.flatnonzero(self.source_states == states[-1])
            if not len(available_actions):
                break
            actions.append(int(self.rng.choice(available_actions, p=probabilities[available_actions])))
            states.append(int(self.next_states[actions[-1]]))
        self.last_step_count = len(actions)
        reward = rewards.get(states[-1], 0.0)
        self.update_weights(np.eye(self.state_count)[states], np.eye(self.action_count)[actions], reward)

    def update_weights(self, states: np.ndarray, actions: np.ndarray, reward: float) -> None:
        """Learn from one-hot `states` [T + 1, state_count] and `actions` [T, action_count], and the last `reward`."""
        raise NotImplementedError

    def get_measure(self, name: str) -> float:
        """Return the value of the state `name`, the probability of `state.action`, or the last trial's `steps`."""
        if name in self.stimulus_indices:
            return super().get_measure(name)
        if name == STEP_COUNT_MEASURE:
            return self.last_step_count
        return float(self.compute_action_probabilities()[self.action_indices[name]])


class ActorCriticModel(MazeModel):
    """The critic's TD error reinforces the actor, even in a trial without reward."""

    def update_weights(self, states: np.ndarray, actions: np.ndarray, reward: float) -> None:
        """Move the values of `states` and the preferences of `actions` by the accumulated TD errors."""
        experiment = self.experiment
        td_errors = compute_td_errors(states @ self.weights, np.asarray(reward), experiment.discount)
        advantages = accumulate_td_errors(td_errors, experiment.discount * experiment.trace_decay)
        self.weights += compute_weight_update(_normalize_visits(states), advantages, experiment.rate)
        self.preferences += compute_weight_update(_normalize_visits(actions), advantages[:-1], experiment.rate)


class CognitiveMapModel(MazeModel):
    """Model-based: it learns the transitions, with or without reward, and plans by value iteration."""

    def __init__(self, experiment: Experiment, rng: np.random.Generator) -> None:
        super().__init__(experiment, rng)
        self.transitions = np.zeros((self.action_count, self.state_count))
        self.rewards = np.zeros(self.state_count)

    def update_weights(self, states: np.ndarray, actions: np.ndarray, reward: float) -> None:
        """Update the transition model from `states` and `actions` and the reward model from `reward`, and plan."""
        learning_rate = self.experiment.rate
        transition_errors = states[1:] - actions @ self.transitions
        self.transitions += compute_weight_update(_normalize_visits(actions), transition_errors, learning_rate)
        self.rewards = apply_rescorla_wagner_update(self.rewards, states[-1], reward, learning_rate)
        self.weights = self.rewards
        for _ in range(self.state_count):
            self.preferences = self.experiment.discount * self.transitions @ self.weights
            max_action_values = np.zeros(self.state_count)
            np.maximum.at(max_action_values, self.source_states, self.preferences)
            self.weights = np.where(self.rewards != 0, self.rewards, max_action_values)


def _normalize_visits(visits: np.ndarray) -> np.ndarray:
    """Divide one-hot `visits`, [T, N], by the visit counts. Without this, a loop in the maze would overshoot."""
    return visits / visits.sum(0).clip(min=1)


MODELS: dict[ModelName, type[TDModel]] = {
    "rescorla_wagner": RescorlaWagnerModel,
    "td": TDModel,
    "actor_critic": ActorCriticModel,
    "map": CognitiveMapModel,
}
