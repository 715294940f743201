"""Fitting a SMANN, as a command or as the first stage of training."""

from collections.abc import Iterable
from typing import Any

import torch

from vclight.demos.demonstration import Demonstration
from vclight.demos.directory import hash_demonstrations, save_demonstration
from vclight.pipeline.inputs import load_demonstrations
from vclight.pipeline.result import Result, finish_run, run_unless_finished
from vclight.runs.artifacts import is_artifact
from vclight.runs.tracking import RunTracker
from vclight.settings import RunSettings
from vclight.smann.fitted import SMANN_FORMAT
from vclight.smann.frozen import FrozenSMANN, load_smann
from vclight.utils.device import raise_malloc_thresholds, resolve_device
from vclight.utils.errors import VclightError


def fit(settings: RunSettings) -> Result:
    """Fit a SMANN on `settings.demos`, or on newly recorded scripted demonstrations if that is None."""
    return run_unless_finished(settings, lambda: _run_fit(settings))


def fit_or_restore_smann(
    source: Iterable[Demonstration], settings: RunSettings, device: torch.device, tracker: RunTracker
) -> tuple[FrozenSMANN, dict[str, Any]]:
    """Fit a SMANN into the run directory, unless the run's checkpoint has a finished fit.

    Args:
        source: The demonstrations. They are not read if the fit is finished and training does not use them.
        settings: The run's settings.
        device: The device to fit on and to load onto.
        tracker: The run.

    Returns:
        The SMANN, and the fit's entries for `summary.json`.
    """
    from vclight.smann.fitting import fit_smann  # Lightning takes a second to import, and not every run fits.

    run_directory = tracker.run_directory
    checkpoint = tracker.checkpoint
    is_fitted = "fitted" in checkpoint.state
    if settings.demos and is_artifact(settings.demos):
        tracker.log_input_artifact(settings.demos)
    if not is_fitted or settings.trains_on_clips:
        demonstrations = list(source)
        content_hash = hash_demonstrations(demonstrations)
        if checkpoint.state.setdefault("demos", content_hash) != content_hash:
            raise VclightError(f"The clips have changed since {run_directory} began. Restore them, or start a new run.")
    if not is_fitted:
        if not settings.demos:
            for demonstration in demonstrations:
                save_demonstration(demonstration, run_directory / "demos")
        result = fit_smann(demonstrations, settings.model, settings.seed, device, tracker.log_metrics, checkpoint)
        # It exists if a run was killed between the next two statements.
        (run_directory / SMANN_FORMAT.filename).unlink(missing_ok=True)
        result.smann.save(run_directory)
        checkpoint.save(fitting=None, fitted={"demonstrations": len(demonstrations), **result.get_metrics()})
    smann = load_smann(run_directory, device, allow=settings.model.encoder)
    return smann, checkpoint.state["fitted"] | {"inputs": {"demos": checkpoint.state["demos"]}}


def _run_fit(settings: RunSettings) -> Result:
    raise_malloc_thresholds()
    device = resolve_device(settings.device)
    demonstrations = load_demonstrations(settings)
    with RunTracker("smann", settings, settings.wandb, settings.out, settings.resume) as tracker:
        _, summary = fit_or_restore_smann(demonstrations, settings, device, tracker)
        tracker.log_model(tracker.run_directory / SMANN_FORMAT.filename, "smann")
        return finish_run(summary, tracker)
