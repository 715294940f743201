"""Offline linear TD(lambda). The conditioning experiments and the agent's memory updates share this update rule."""

import numpy as np


def compute_td_errors(predictions: np.ndarray, final_target: np.ndarray, discount: float) -> np.ndarray:
    """Return `discount * predictions[t + 1] - predictions[t]` along one episode. [T, ...] -> [T, ...].

    The target of the last step is `final_target`, [...], undiscounted: the outcome, or a prediction of it.
    """
    return np.concatenate([discount * predictions[1:], [final_target]]) - predictions


def accumulate_td_errors(td_errors: np.ndarray, decay: float) -> np.ndarray:
    """Return `sum_k decay ** k * td_errors[t + k]`, as in GAE with `decay = gamma * lambda`. [T, ...] -> [T, ...]."""
    accumulated = np.array(td_errors, float)
    for step in range(len(accumulated) - 2, -1, -1):
        accumulated[step] += decay * accumulated[step + 1]
    return accumulated


def compute_weight_update(features: np.ndarray, errors: np.ndarray, learning_rate: float) -> np.ndarray:
    """Return `learning_rate * features.T @ errors`. [T, feature_count], [T, ...] -> [feature_count, ...]."""
    return learning_rate * features.T @ errors


def apply_td_update(
    weights: np.ndarray, features: np.ndarray, outcome: float, learning_rate: float, discount: float, trace_decay: float
) -> np.ndarray:
    """Return the weights after one TD(lambda) update at the end of a trial.

    Args:
        weights: The linear value function, [feature_count].
        features: The cues at each step, [T, feature_count].
        outcome: The reward after the last step.
        learning_rate: The step size.
        discount: gamma.
        trace_decay: lambda.
    """
    td_errors = compute_td_errors(features @ weights, np.asarray(outcome), discount)
    errors = accumulate_td_errors(td_errors, discount * trace_decay)
    return weights + compute_weight_update(features, errors, learning_rate)


def apply_rescorla_wagner_update(
    weights: np.ndarray, features: np.ndarray, outcome: float, learning_rate: float
) -> np.ndarray:
    """`apply_td_update` for one step's `features`, [feature_count]. It equals one step of least mean squares."""
    return apply_td_update(weights, features[None], outcome, learning_rate, discount=0.0, trace_decay=0.0)
