"""Window-level metrics of a SMANN: the balanced accuracy of its outcome predictions, and `hope_skill`."""

from typing import NamedTuple

import torch
from torch import Tensor

from vclight.demos.datamodule import SequentialLoader
from vclight.demos.windows import BAD, GOOD, OUTCOME_STEPS, WindowBatch, WindowDataset
from vclight.smann.network import SMANNNetwork
from vclight.smann.output import evaluate_batch


class WindowPredictions(NamedTuple):
    """Predictions and targets for a batch of windows. The field order is stored in `progress.pt`."""

    is_predicted: Tensor
    """bool [B]: the model predicts the outcome."""
    is_outcome: Tensor
    """bool [B]: the window is in the last OUTCOME_STEPS steps of a clip with that outcome."""
    has_other_clip_label: Tensor
    """bool [B]: the window's clip has another outcome."""
    hope: Tensor
    """[windows of good clips, 2]: the predicted hope, and its target from Eq. 3."""


@torch.no_grad()
def predict_outcomes(network: SMANNNetwork, batch: WindowBatch, *, mask_source_clip: bool) -> WindowPredictions:
    """Predict which windows of `batch` precede a bad outcome, or a good one if `network` has no bad clips.

    With `mask_source_clip`, a window does not read the memory slots of its own clip.
    """
    output = evaluate_batch(network, batch, mask_source_clip=mask_source_clip)
    outcome = BAD if network.class_values[BAD] else GOOD
    if network.settings.readout == "classifier":
        is_predicted = output.confidence.argmax(-1) == outcome
    else:
        score = output.base_scores.fear if outcome == BAD else output.base_scores.hope
        min_outcome_target = network.class_values[outcome].abs() * network.get_discount(outcome) ** (OUTCOME_STEPS - 1)
        is_predicted = score > min_outcome_target / 2
    hope = torch.stack([output.base_scores.hope, batch.values[:, 1]], 1)[batch.clip_label == GOOD]
    return WindowPredictions(is_predicted, batch.label == outcome, batch.clip_label != outcome, hope)


def predict_dataset_outcomes(
    network: SMANNNetwork, windows: WindowDataset | None, *, mask_source_clip: bool
) -> list[WindowPredictions]:
    """Apply `predict_outcomes` to all `windows`, in batches. None gives an empty list."""
    device = network.class_values.device
    batches = SequentialLoader(windows) if windows else ()
    device_batches = (WindowBatch(*(tensor.to(device) for tensor in batch)) for batch in batches)
    return [predict_outcomes(network, batch, mask_source_clip=mask_source_clip) for batch in device_batches]


def compute_balanced_accuracy(predictions: list[WindowPredictions]) -> float | None:
    """Return the mean of sensitivity and specificity over `predictions`, or None if a class is empty.

    The positives are the outcome windows. The negatives are the windows of clips with another label or, if there are
    none, the earlier windows of the same clips.
    """
    if not predictions:
        return None
    is_predicted, is_outcome, has_other_clip_label, _ = map(torch.cat, zip(*predictions, strict=True))
    is_negative = has_other_clip_label if has_other_clip_label.any() else ~is_outcome
    if not (is_outcome.any() and is_negative.any()):
        return None
    return float(is_predicted[is_outcome].float().mean() + (~is_predicted[is_negative]).float().mean()) / 2


def compute_hope_skill(predictions: list[WindowPredictions]) -> float | None:
    """Return the correlation of hope with its target on good clips, or None if `predictions` leave it undefined.

    It measures whether a frame shows how near success is.
    """
    hope = torch.cat([torch.empty(0, 2), *(prediction.hope.cpu() for prediction in predictions)])
    return float(torch.corrcoef(hope.T)[0, 1].nan_to_num()) if len(hope) > 1 and hope[:, 1].std() > 0 else None
