"""Vicarious conditioning for deep RL: agents that learn fear and hope from a few clips."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vclight.envs.registry import register_environments
from vclight.utils.triton_import import install_triton_preloader

if TYPE_CHECKING:
    from vclight.agent.policy import load_policy as load_policy
    from vclight.demos.datamodule import DemonstrationDataModule as DemonstrationDataModule
    from vclight.demos.demonstration import Demonstration as Demonstration
    from vclight.demos.directory import read_demonstrations as read_demonstrations
    from vclight.demos.recording import record as record
    from vclight.envs.batched import make_batched_env as make_batched_env
    from vclight.reward.transform import VicariousReward as VicariousReward
    from vclight.reward.wrapper import VicariousRewardWrapper as VicariousRewardWrapper
    from vclight.smann.editing import with_demonstration as with_demonstration
    from vclight.smann.editing import without_demonstration as without_demonstration
    from vclight.smann.frozen import load_smann as load_smann
    from vclight.smann.module import SMANN as SMANN
    from vclight.utils.errors import VclightError as VclightError

# Resolved on first use: torch and Lightning take seconds to import, and `--help` needs neither.
_EXPORTS = {
    "SMANN": "smann.module",
    "Demonstration": "demos.demonstration",
    "DemonstrationDataModule": "demos.datamodule",
    "VclightError": "utils.errors",
    "VicariousReward": "reward.transform",
    "VicariousRewardWrapper": "reward.wrapper",
    "load_policy": "agent.policy",
    "load_smann": "smann.frozen",
    "make_batched_env": "envs.batched",
    "read_demonstrations": "demos.directory",
    "record": "demos.recording",
    "with_demonstration": "smann.editing",
    "without_demonstration": "smann.editing",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'vclight' has no attribute {name!r}")
    return getattr(import_module(f"vclight.{_EXPORTS[name]}"), name)


register_environments()
install_triton_preloader()
