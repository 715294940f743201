"""Fitting, training and evaluation as functions. Each validates its inputs before it writes a file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vclight.pipeline.evaluation import evaluate as evaluate
    from vclight.pipeline.fitting import fit as fit
    from vclight.pipeline.messages import format_result as format_result
    from vclight.pipeline.training import train as train

# Resolved on first use, so that `--help` does not import torch, nor `pipeline.scoring` TorchRL.
_EXPORTS = {"evaluate": "evaluation", "fit": "fitting", "format_result": "messages", "train": "training"}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
