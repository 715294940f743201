"""Migration of checkpoints of format version 1 (release 0.1.0) to version 2.

The attribute names of an `nn.Module` and the `state_attributes` of a `Resumable` are checkpoint keys. Whoever renames
one adds it here, so that the code that loads a checkpoint sees only current keys.
"""

from collections.abc import Callable, Mapping
from typing import Any

type State = dict[str, Any]

# Parameter names are matched by prefix, so the parameters of a custom encoder or policy network never match.
_ENCODER_PREFIXES = {"patches.": "conv1.", "parts.": "conv2.", "whole.": "projection."}
_SMANN_PREFIXES = {
    **{f"encoder.{old}": f"encoder.{new}" for old, new in _ENCODER_PREFIXES.items()},
    "controller.from_frame.": "controller.frame_projection.",
    "controller.from_state.": "controller.state_projection.",
    "controller.from_read.": "controller.read_projection.",
    "controller.deeper.": "controller.hidden_layers.",
    "memory.views": "memory.query_projections",
    "impressions.": "residual_memory.",
    "palette": "color_histogram",
}

_OBSERVATION_LAYOUT_KEYS = {"image": "image_key_path", "numbers": "vector_entries", "size": "vector_size"}

# For each path in the state of TrainingLoop, in renamed keys, the keys to rename there. Parents precede children.
_TRAINING_KEYS: dict[tuple[str, ...], dict[str, str]] = {
    (): {"learner": "ppo", "episodes": "episode_log", "revision": "adapter", "streams": "reward"},
    ("ppo",): {"optimiser": "optimizer"},
    ("ppo", "imitation"): {
        "_own_motion": "_agent_motion",
        "_own_actions": "_agent_actions",
        "_guesses": "_inferred_actions",
        "_guessed_from": "_inference_sample_count",
    },
    ("episode_log",): {
        "_totals": "_active_episode_totals",
        "_recent": "_recent_episodes",
        "_successes": "_recent_success_count",
        "_success_area": "_success_rate_integral",
        "episodes": "episode_count",
        "deaths": "death_count",
        "solved": "solved_metrics",
    },
    ("adapter",): {
        "experience": "memory_updater",
        "trust": "trust_estimator",
        "deaths": "death_detector",
        "_values": "_clip_values",
    },
    ("adapter", "memory_updater"): {
        "_recent": "_recent_step_features",
        "_deaths": "_death_keys",
        "_ages": "_episode_lengths",
        "_doomed_for": "_high_fear_step_counts",
        "_tried": "_is_action_tried",
        "_calm_hope": "_low_fear_hope",
        "_best_hope": "_max_hope",
        "_stalled_for": "_stalled_step_counts",
        "_won": "_last_episode_succeeded",
    },
    ("adapter", "trust_estimator"): {"levels": "trust_levels", "_tested": "_update_counts"},
    ("reward",): {
        "ended": "last_done",
        "_returns": "_discounted_returns",
        "largest_return": "max_abs_return",
    },
    ("reward", "vicarious"): {"_latest": "_window_state"},
}


def _rename_keys(state: State, new_keys: Mapping[str, str]) -> None:
    state.update({new: state.pop(old) for old, new in new_keys.items()})


def _rename_parameters(state: State, new_prefixes: Mapping[str, str], module_path: str = "") -> None:
    """Apply `new_prefixes` to the parameters and buffers of the submodule at `module_path`."""
    for old, new in new_prefixes.items():
        keys = [key for key in state if key.startswith(module_path + old)]
        _rename_keys(state, {key: module_path + new + key.removeprefix(module_path + old) for key in keys})


def _migrate_policy_parameters(state: State) -> None:
    _rename_parameters(state, _ENCODER_PREFIXES, "body.encoders.pixels.")


def _migrate_smann(contents: State) -> None:
    _rename_parameters(contents["network"], _SMANN_PREFIXES)


def _migrate_policy(contents: State) -> None:
    _migrate_policy_parameters(contents["network"])
    _rename_keys(contents["observations"], _OBSERVATION_LAYOUT_KEYS)
    contents["observations"] = {"image_layout": None, "adapter_version": 1} | contents["observations"]


def _migrate_progress(contents: State) -> None:
    if fitting := contents.get("fitting"):
        _rename_parameters(fitting["module"], _SMANN_PREFIXES, "network.")
    if not (training := contents.get("training")):
        return
    for path, new_keys in _TRAINING_KEYS.items():
        state = training["state"]
        for key in path:
            state = state and state[key]  # The state of a disabled component is None.
        if state:
            _rename_keys(state, new_keys)
    state = training["state"]
    state |= {"imitation": state["ppo"].pop("imitation"), "policy_reset_count": 0}
    _migrate_policy_parameters(state["ppo"]["network"])
    for group in state["ppo"]["optimizer"]["param_groups"]:
        group["capturable"] = False  # Release 0.1.0 used CUDA graphs.
    if adapter := state["adapter"]:
        _migrate_smann(adapter["smann"][0])
        adapter.setdefault("refit_error", None)


_MIGRATIONS: dict[tuple[str, int], Callable[[State], None]] = {
    ("smann", 1): _migrate_smann,
    ("policy", 1): _migrate_policy,
    ("progress", 1): _migrate_progress,
}
"""By kind and version, the function that converts a checkpoint to the next version."""


def migrate_checkpoint(contents: State, target_version: int) -> None:
    """Convert `contents` in place, from its stored version to `target_version`."""
    for version in range(int(contents["vclight_version"]), target_version):
        _MIGRATIONS[contents["vclight_kind"], version](contents)
        contents["vclight_version"] = version + 1
