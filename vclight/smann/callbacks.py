"""Lightning callbacks of `fit_smann`: progress and metrics, and saving the state for `--resume`."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException
from tqdm import tqdm

from vclight.runs.resume_checkpoint import ResumeCheckpoint
from vclight.smann.accuracy import compute_balanced_accuracy, predict_dataset_outcomes
from vclight.utils.errors import VclightError

MetricsLogger = Callable[[Mapping[str, float]], None]

_LOGS_PER_FIT = 10


class ProgressCallback(Callback):
    """Advances the progress bar, and logs the first fold's validation accuracy and the final fit's mean loss.

    Args:
        progress_bar: Counts gradient steps.
        initial_step: The number of gradient steps before this Trainer's first.
        total_steps: The number of gradient steps of the whole fit.
        log_metrics: Receives the metrics, _LOGS_PER_FIT times.
    """

    def __init__(self, progress_bar: tqdm, initial_step: int, total_steps: int, log_metrics: MetricsLogger) -> None:
        self._progress_bar = progress_bar
        self._step = initial_step
        self._log_interval = math.ceil(total_steps / _LOGS_PER_FIT)
        self._log_metrics = log_metrics
        self._losses: list[torch.Tensor] = []

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, *_: Any) -> None:
        """Record the loss in `outputs`, raise if it is not finite, and log at each interval."""
        self._progress_bar.update()
        self._losses.append(outputs["loss"])
        self._step += 1
        if not outputs["loss"].isfinite():
            raise VclightError(
                f"The SMANN's loss is no longer finite at step {self._step}. "
                f"Lower model.learning_rate, which is {module.settings.learning_rate}."
            )
        if self._step % self._log_interval:
            return
        mean_loss = float(torch.stack(self._losses).mean())
        self._losses.clear()
        if trainer.datamodule.fold is None:
            self._log_metrics({"smann/step": self._step, "smann/loss": mean_loss})
        elif trainer.datamodule.fold == 0:
            network = module.create_inference_network()
            predictions = predict_dataset_outcomes(network, trainer.datamodule.held_out, mask_source_clip=False)
            if (accuracy := compute_balanced_accuracy(predictions)) is not None:
                self._log_metrics({"smann/step": self._step, "smann/validation_accuracy": accuracy})


class ResumeCallback(Callback):
    """Saves and restores the results of the finished folds and the training state of the current one.

    One instance serves the Trainers of all folds. The keys of the state are stored in `progress.pt`.

    Args:
        checkpoint: The run's resume checkpoint. Its `fitting` stage is restored, if it has one.

    Attributes:
        fold_results: The held-out predictions of each finished fold, which the caller appends.
    """

    def __init__(self, checkpoint: ResumeCheckpoint) -> None:
        self.checkpoint = checkpoint
        self._pending_state = checkpoint.state.get("fitting") or {}
        self.fold_results: list[Any] = self._pending_state.get("judged", [])
        self._initial_step = 0

    def get_initial_step(self) -> int:
        """Return the gradient step at which the next Trainer starts: 0, unless its fold was interrupted."""
        return self._pending_state.get("steps", 0)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        """Restore the interrupted fold into the first `trainer` and `module`."""
        self._initial_step = self.get_initial_step()
        if state := self._pending_state:
            module.load_state_dict(state["module"])
            trainer.optimizers[0].load_state_dict(state["optimiser"])
            trainer.datamodule.draws.set_state(state["draws"])
            torch.set_rng_state(state["torch"])
        self._pending_state = {}

    def on_train_batch_end(self, trainer: Any, module: Any, *_: Any) -> None:
        """Save the state of `trainer` and `module` if the save interval has passed or a signal is pending."""
        if trainer.global_step < trainer.max_steps:
            self.checkpoint.save_if_due("fitting", lambda: self._get_state(trainer, module))

    def on_exception(self, trainer: Trainer, module: Any, error: BaseException) -> None:
        """Save if `error` is a SIGTERM that Lightning's handler raised before the next batch ended."""
        if isinstance(error, SIGTERMException):
            self.on_train_batch_end(trainer, module)

    def _get_state(self, trainer: Any, module: Any) -> dict[str, Any]:
        return {
            "judged": self.fold_results,
            "steps": self._initial_step + trainer.global_step,
            "module": module.state_dict(),
            "optimiser": trainer.optimizers[0].state_dict(),
            "draws": trainer.datamodule.draws.get_state(),
            "torch": torch.get_rng_state(),
        }
