"""The SMANN as a LightningModule: Algorithm 1."""

import copy
import time
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor
from torch.nn import functional as F

from vclight.demos.datamodule import DemonstrationDataModule
from vclight.demos.windows import BAD, GOOD, WindowBatch, WindowDataset
from vclight.frames.color_histogram import calibrate_color_check
from vclight.smann.accuracy import WindowPredictions, compute_balanced_accuracy, predict_outcomes
from vclight.smann.backbone import BackboneSpec
from vclight.smann.encoder import Encoder
from vclight.smann.fitted import SMANN_FORMAT
from vclight.smann.frozen import FrozenSMANN, get_stored_names
from vclight.smann.memory_population import populate_memory
from vclight.smann.network import SMANNNetwork, create_window_config
from vclight.smann.settings import ModelSettings
from vclight.utils.components import get_component_name
from vclight.utils.errors import VclightError
from vclight.utils.seeding import derive_seed

_SAVE_TIMEOUT_SECONDS = 60


class SMANN(LightningModule):
    """A SMANN to fit with a Lightning Trainer and a `DemonstrationDataModule`.

    Args:
        encoder: A custom encoder: an nn.Module, or its name as `module:Class`.
        backbone: The stored description of a pretrained backbone. Only `load_from_checkpoint` passes it.
        **settings: Settings of the `model` group, as in `SMANN(slots=128, read_heads=10)`.
    """

    def __init__(
        self, encoder: Encoder | str | None = None, *, backbone: BackboneSpec | None = None, **settings: Any
    ) -> None:
        super().__init__()
        custom_encoder = None if isinstance(encoder, str) else encoder
        encoder_name = encoder if custom_encoder is None else get_component_name(custom_encoder)
        self.network = SMANNNetwork(ModelSettings.parse(settings | {"encoder": encoder_name}), custom_encoder, backbone)
        self.settings = self.network.settings
        # A stored encoder name would be imported without `allow`, so load_from_checkpoint must be passed the encoder.
        self.save_hyperparameters(
            self.settings.model_dump(exclude={"encoder"}) | {"backbone": self.network.backbone_spec}
        )
        self._windows: WindowDataset | None = None
        self._names: list[str] = []
        self._seconds_per_step: float | None = None
        self._validation_predictions: list[WindowPredictions] = []

    def setup(self, stage: str) -> None:
        """Validate the Trainer and build the DataModule's windows. If `stage` is "fit", compute the data statistics."""
        datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(datamodule, DemonstrationDataModule):
            raise VclightError(
                f"A SMANN needs a DemonstrationDataModule, got {type(datamodule).__name__}. "
                "Call trainer.fit(smann, datamodule)."
            )
        if self.trainer.precision != "32-true" and not self.trainer.precision.endswith("-mixed"):
            raise VclightError(
                f"A SMANN has float32 weights, got precision={self.trainer.precision!r}. "
                "Use 32-true, 16-mixed or bf16-mixed."
            )
        datamodule.cut(create_window_config(self.settings))
        if stage == "fit":
            self._initialize_from_dataset(datamodule.training)
            if rank := self.trainer.global_rank:  # Each DDP process draws its own batches.
                datamodule.draws.manual_seed(derive_seed(datamodule.seed, rank))

    def _initialize_from_dataset(self, windows: WindowDataset) -> None:
        self._windows = windows
        self.network.set_discounts(vars(windows.config))
        self._names = [clip.name for clip in windows.clips]
        self._seconds_per_step = next(filter(None, (clip.seconds_per_step for clip in windows.clips)), None)
        for label, sign in ((BAD, -1), (GOOD, 1)):
            weighted_values = [clip.trust * clip.value for clip in windows.clips if clip.value * sign > 0]
            self.network.class_values[label] = sum(weighted_values) / max(len(weighted_values), 1)
        frames = windows.frames
        self.network.encoder.fit_standardization(
            torch.cat([frames, frames.flip(2)]) if self.settings.mirror else frames
        )
        self.network.peak_values.copy_(windows.values.amax(0))
        color_histogram, min_overlap = calibrate_color_check([clip.frames for clip in windows.clips])
        self.network.color_histogram.copy_(color_histogram)
        self.network.min_overlap.fill_(min_overlap)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Create Adam with `settings.learning_rate`."""
        # Under mixed precision, Lightning cannot clip the gradients of a fused optimizer.
        is_fused = self.trainer.precision == "32-true"
        return torch.optim.Adam(self.parameters(), self.settings.learning_rate, fused=is_fused)

    def training_step(self, batch: WindowBatch, _: int) -> Tensor:
        """Algorithm 1: write part of `batch` to memory, read memory for all of it, and return the loss."""
        network = self.network
        memory = network.memory
        write_count = self.settings.write_heads
        # Each window's own clip is masked, or the network could minimize the loss by identifying the clip.
        embedding = network.embed(network.encode(batch.frames), masked_clip_index=batch.masked_clip_index)
        memory.write(embedding[:write_count], batch.values[:write_count], batch.clip_index[:write_count])
        weights = memory.address(embedding, masked_clip_index=batch.masked_clip_index)
        loss = F.cross_entropy(network.classify(embedding, weights), batch.label)
        if self.settings.readout != "classifier":
            loss = self.settings.classification_weight * loss + self._compute_value_loss(
                embedding, weights, batch.values
            )
        memory.update_usage(weights, self.settings.usage_decay)
        self.log("smann/loss", loss, batch_size=len(embedding))
        if isinstance(self.trainer.strategy, DDPStrategy):
            # DDP needs a gradient for every parameter, and which are used depends on the settings.
            loss = loss + 0 * sum(parameter.sum() for parameter in self.parameters() if parameter.requires_grad)
        return loss

    def _compute_value_loss(self, embedding: Tensor, weights: Tensor, values: Tensor) -> Tensor:
        """Regression on Eq. 3. The linear head gives the encoder a gradient while the keys are still uninformative."""
        peak = self.network.peak_values.clamp(min=1e-12)
        loss = F.binary_cross_entropy_with_logits(self.network.linear_head(embedding), values / peak)
        if self.settings.readout == "memory":
            read_values = self.network.memory.read_values(weights).float() / peak
            loss = loss + F.binary_cross_entropy_with_logits(read_values.logit(1e-4), values / peak)
        return loss

    def create_inference_network(self) -> SMANNNetwork:
        """Return an eval-mode copy of the network, with its memory populated from the unaugmented training windows."""
        with torch.inference_mode(False):
            network = copy.deepcopy(self.network).eval()
            if self._windows is not None:
                populate_memory(network, self._windows)
        return network

    def on_validation_start(self) -> None:
        """Create the inference network for this validation epoch."""
        # In a list, so that it is not registered as a submodule.
        self._validation_networks = [self.create_inference_network()]

    def validation_step(self, batch: WindowBatch, _: int) -> None:
        """Collect the predictions for the held-out `batch`."""
        predictions = predict_outcomes(self._validation_networks[0], batch, mask_source_clip=False)
        self._validation_predictions.append(predictions)

    def on_validation_epoch_end(self) -> None:
        """Log `smann/validation_accuracy`."""
        if (accuracy := compute_balanced_accuracy(self._validation_predictions)) is not None:
            self.log("smann/validation_accuracy", accuracy, prog_bar=True, sync_dist=True)
        self._validation_predictions = []

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add the entries that `load_smann` needs to the Lightning `checkpoint`, except the clips' names."""
        checkpoint |= SMANN_FORMAT.create_header() | self.frozen().to_checkpoint()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Migrate `checkpoint`, and load its inference network as the state dict."""
        SMANN_FORMAT.migrate(checkpoint, "The Lightning checkpoint")
        checkpoint["state_dict"] = {f"network.{key}": value for key, value in checkpoint["network"].items()}
        self.network.set_discounts(checkpoint["settings"])
        if self._windows is None:  # A resumed fit has the names from its DataModule.
            self._names = get_stored_names(checkpoint)
            self._seconds_per_step = checkpoint["seconds_per_step"]

    def frozen(self) -> FrozenSMANN:
        """Return an immutable copy for scoring and for the reward. Training can continue afterwards."""
        if not self._names:
            raise VclightError(
                "This SMANN has not been fitted in this process. Call trainer.fit(smann, datamodule) first. "
                "After a fit with ddp_spawn or ddp_notebook, open the Trainer's checkpoint with load_smann."
            )
        return FrozenSMANN(self.create_inference_network(), list(self._names), self._seconds_per_step)

    def save(self, folder: str | Path) -> None:
        """Write the frozen SMANN into the directory `folder`.

        Under DDP, rank 0 writes and the other ranks wait for the file. A barrier would hang a call on rank 0 alone.
        """
        if self.global_rank == 0:
            self.frozen().save(folder)
        deadline = time.monotonic() + _SAVE_TIMEOUT_SECONDS
        while not Path(folder, SMANN_FORMAT.filename).exists() and time.monotonic() < deadline:
            time.sleep(0.1)
