"""The SMANN's layers, shared by the LightningModule and the fitted forms."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vclight.demos.windows import BAD, GOOD, WindowConfig
from vclight.frames.color_histogram import COLOR_HISTOGRAM_SHAPE, UNCALIBRATED_MIN_OVERLAP
from vclight.frames.preprocessing import FramePreprocessor
from vclight.smann.backbone import BackboneSpec
from vclight.smann.controller import Controller
from vclight.smann.encoder import FEATURE_DIM, Encoder, FlatEncoder, FrameEncoder, make_encoder
from vclight.smann.memory import Memory
from vclight.smann.pretrained import PretrainedEncoder
from vclight.smann.residual_memory import ResidualMemory
from vclight.smann.settings import ModelSettings
from vclight.utils.components import build_component


class Scores(NamedTuple):
    """The scores of a batch of windows, [B] each. Fear and hope are in units of the clips' values."""

    fear: Tensor
    hope: Tensor
    nearest: Tensor
    """The index of the demonstration whose memory slot has the highest read weight."""


def create_window_config(settings: ModelSettings) -> WindowConfig:
    """Return the preprocessing, targets and augmentation of `settings`.

    A pretrained backbone gets no shifts, because its features are cached per frame.
    """
    return WindowConfig(
        preprocessor=FramePreprocessor(settings.frame_size, settings.grey),
        window=settings.window,
        fear_discount=settings.fear_discount,
        hope_discount=settings.hope_discount,
        max_fear_discount=settings.max_fear_discount,
        max_hope_discount=settings.max_hope_discount,
        initial_fear_fraction=settings.initial_fear_fraction,
        initial_hope_fraction=settings.initial_hope_fraction,
        fear_sampling_fraction=settings.fear_sampling_fraction,
        shift=0 if settings.pretrained else settings.shift,
        jitter=settings.jitter,
        mirror=settings.mirror,
    )


class SMANNNetwork(nn.Module):
    """Encoder, controller, memories and readout heads. `SMANNOutput` combines the methods for inference.

    Args:
        settings: The `model` settings.
        encoder: A custom encoder, used instead of the one that `settings.encoder` names.
        backbone_spec: The stored description of a pretrained backbone, used instead of loading `settings.pretrained`.

    Attributes:
        class_values: The mean of trust times value over the bad, neutral and good clips, [3]; v in Eq. 6.
        peak_values: The largest fear and hope targets in any clip, [2].
        color_histogram: The color distribution of the clips.
        min_overlap: The overlap with `color_histogram` from which a frame matches the clips.
    """

    encoder: FrameEncoder
    class_values: Tensor
    peak_values: Tensor
    color_histogram: Tensor
    min_overlap: Tensor

    def __init__(
        self, settings: ModelSettings, encoder: Encoder | None = None, backbone_spec: BackboneSpec | None = None
    ) -> None:
        super().__init__()
        self.settings = settings
        self.preprocessor = create_window_config(settings).preprocessor
        if encoder is None and settings.encoder:
            encoder = build_component(settings.encoder, settings.encoder_args, self.preprocessor.network_shape)
        if not settings.siamese:
            self.encoder = FlatEncoder(self.preprocessor)
        elif settings.pretrained:
            self.encoder = PretrainedEncoder(self.preprocessor, settings.pretrained, backbone_spec)
            self.settings = settings.model_copy(update={"pretrained": self.encoder.spec["name"]})
        else:
            self.encoder = make_encoder(self.preprocessor, settings.layer_norm, encoder)
        channel_count = self.preprocessor.shape[-1]
        feature_count = FEATURE_DIM if settings.siamese else settings.frame_size**2 * channel_count
        read_width = settings.read_heads * settings.width
        self.controller = Controller(feature_count, settings.width, read_width * settings.feedback, settings.depth - 4)
        self.memory = Memory(settings.slots, settings.width, settings.read_heads, settings.temperature)
        self.residual_memory = ResidualMemory(settings, channel_count)
        self.classifier = nn.Linear(settings.width + read_width, 3)
        self.linear_head = nn.Linear(settings.width, 2)
        self.register_buffer("class_values", torch.zeros(3))
        self.register_buffer("peak_values", torch.ones(2))
        self.register_buffer("color_histogram", torch.zeros(COLOR_HISTOGRAM_SHAPE))
        self.register_buffer("min_overlap", torch.tensor(UNCALIBRATED_MIN_OVERLAP))
        self.register_load_state_dict_pre_hook(_add_missing_min_overlap)

    @property
    def backbone_spec(self) -> BackboneSpec | None:
        """The description of the pretrained backbone, if there is one."""
        return self.encoder.spec if isinstance(self.encoder, PretrainedEncoder) else None

    def set_discounts(self, source: Mapping[str, Any]) -> None:
        """Copy `fear_discount` and `hope_discount` from `source` into `settings`, where they are None before a fit."""
        self.settings = self.settings.model_copy(
            update={key: source[key] for key in ("fear_discount", "hope_discount")}
        )

    def get_discount(self, outcome: int) -> float:
        """Return the per-step discount of Eq. 3 for `outcome`, BAD or GOOD."""
        discount = self.settings.fear_discount if outcome == BAD else self.settings.hope_discount
        assert discount, "set_discounts has not been called."
        return discount

    def encode(self, frames: Tensor) -> Tensor:
        """Apply the encoder and the controller's frame projection. Preprocessed [..., H, W, C] -> [..., features]."""
        return self.controller.frame_projection(self.encoder(frames.flatten(0, -4))).unflatten(0, frames.shape[:-3])

    def embed(self, features: Tensor, masked_clip_index: Tensor | None = None) -> Tensor:
        """Run the controller. `features` [B, window, features] -> [B, M]. See `Memory.address` for the mask."""
        return self.controller(features, lambda state: self.memory.read(self.memory.address(state, masked_clip_index)))

    def classify(self, embedding: Tensor, weights: Tensor) -> Tensor:
        """Eq. 5 as logits of bad, neutral and good. `embedding` [B, M], read `weights` [B, heads, N] -> [B, 3]."""
        return self.classifier(torch.cat([embedding, self.memory.read(weights)], -1))

    def score(self, embedding: Tensor, weights: Tensor) -> Scores:
        """Apply `settings.readout` to `embedding` [B, M] and the read `weights` [B, heads, N]."""
        match self.settings.readout:
            case "memory":
                values = self.memory.read_values(weights)
            case "linear":
                values = self.linear_head(embedding).sigmoid() * self.peak_values
            case "classifier":
                values = (self.classify(embedding, weights).softmax(-1) * self.class_values.abs())[:, [BAD, GOOD]]
        return Scores(values[:, 0], values[:, 1], self.memory.clip[weights[:, 0].argmax(-1)])


def _add_missing_min_overlap(network: SMANNNetwork, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Checkpoints of release 0.1.0 have no `min_overlap`."""
    state.setdefault(f"{prefix}min_overlap", network.min_overlap)
