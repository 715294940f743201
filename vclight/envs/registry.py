"""The environments that have a scripted demonstrator and a success rule, and their Gymnasium registration."""

from dataclasses import dataclass

import gymnasium as gym


@dataclass(frozen=True)
class EnvRegistration:
    """Entry points are `module:attribute` strings, so that no simulator is imported until it is used."""

    entry_point: str
    demonstrator_entry_point: str
    key_bindings: dict[str, int]
    """The action of each key when recording from the keyboard."""
    vector_entry_point: str | None = None


_SIDEWALK = "vclight.envs.sidewalk"
_CARRACING = "vclight.envs.carracing"

# The demonstrator's entry point and the key bindings.
_SIDEWALK_CONTROLS = f"{_SIDEWALK}.demonstrator:SidewalkDemonstrator", {"left": 0, "right": 1, "up": 2}
_CARRACING_CONTROLS = (
    f"{_CARRACING}.demonstrator:CarRacingDemonstrator",
    {"none": 0, "right": 1, "left": 2, "up": 3, "down": 4},
)

KNOWN_ENVS = {
    "vclight/Sidewalk-v0": EnvRegistration(
        f"{_SIDEWALK}.env:Sidewalk", *_SIDEWALK_CONTROLS, f"{_SIDEWALK}.env:SidewalkVector"
    ),
    "MiniWorld-Sidewalk-v0": EnvRegistration(f"{_SIDEWALK}.upstream:make_upstream_sidewalk", *_SIDEWALK_CONTROLS),
    "vclight/CarRacing-v0": EnvRegistration(f"{_CARRACING}.env:make_carracing", *_CARRACING_CONTROLS),
    "vclight/StockCarRacing-v0": EnvRegistration(
        f"{_CARRACING}.upstream:make_upstream_carracing", *_CARRACING_CONTROLS
    ),
}


def is_built_in(env_id: str) -> bool:
    """Return whether vclight itself registers `env_id`."""
    return env_id in KNOWN_ENVS and env_id.startswith("vclight/")


def register_environments() -> None:
    """Register the built-in environments with Gymnasium."""
    for env_id, registration in KNOWN_ENVS.items():
        if is_built_in(env_id):
            gym.register(env_id, registration.entry_point, vector_entry_point=registration.vector_entry_point)
