"""The `model` group of settings: the SMANN's architecture and how it is fitted."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from vclight.config.base import Settings
from vclight.utils.components import COMPONENT_NAME_PATTERN

MAX_TENSOR_ELEMENTS = 250_000_000


class ModelSettings(Settings):
    """Settings of the SMANN. They are stored in its checkpoint."""

    frame_size: int = Field(default=32, ge=8, le=256)
    """Height and width, in pixels, to which frames are resized."""
    grey: bool = False
    """Convert frames to grayscale."""
    window: int = Field(default=3, ge=1, le=64)
    """Number of most recent frames that the LSTM reads (the sequence length)."""
    siamese: bool = True
    """Encode every frame with one shared convolutional network. If false, the LSTM reads flattened pixels."""
    layer_norm: bool = False
    """Apply LayerNorm to the encoder's features. It helps where small differences matter, and it slows Sidewalk."""
    encoder: str | None = Field(default=None, pattern=COMPONENT_NAME_PATTERN)
    """A custom encoder, as module:Class. None is a small convolutional network."""
    encoder_args: dict[str, Any] = Field(default={})
    """Keyword arguments of the custom encoder, as in --model.encoder_args.channels=8."""
    pretrained: str | None = None
    """A frozen Hugging Face backbone as the encoder: an id such as facebook/dinov2-small, or a directory.
    It changes the default frame_size to 56."""
    depth: int = Field(default=4, ge=4, le=32)
    """Number of layers from a frame to the LSTM's gates, including the encoder's three."""
    feedback: bool = False
    """Feed each memory read into the LSTM's next step. If false, an embedding does not depend on memory."""
    width: int = Field(default=32, ge=2, le=4096)
    """Size of the LSTM's state and of a memory key (hidden_size)."""
    slots: int = Field(default=512, ge=2, le=100_000)
    """Number of memory slots. It is raised to twice the number of clips, so that every clip keeps a slot."""
    read_heads: int = Field(default=1, ge=1, le=256)
    """Number of attention heads that read memory."""
    write_heads: int = Field(default=128, ge=1)
    """Number of windows of each batch that are written to the least recently used slots."""
    usage_decay: float = Field(default=0.5, ge=0, le=1)
    """Factor by which each slot's usage decays per gradient step. The slots with the lowest usage are overwritten."""
    temperature: float = Field(default=0.1, gt=0)
    """Softmax temperature of the cosine similarities in a memory read. At 1, the paper's, a read is nearly uniform."""
    readout: Literal["memory", "linear", "classifier"] = "memory"
    """Source of fear and hope: the values in memory, a linear head, or the paper's bad/neutral/good classifier."""
    fear_discount: float | None = Field(default=None, gt=0, le=1)
    """Per-step discount (gamma) of a bad clip's value, back from its last frame. None derives it from the clips."""
    hope_discount: float | None = Field(default=None, gt=0, le=1)
    """The same discount (gamma) for a good clip. None derives it from the clips."""
    max_fear_discount: float = Field(default=0.8, gt=0, le=1)
    """Upper bound on the derived fear_discount."""
    max_hope_discount: float = Field(default=0.985, gt=0, le=1)
    """Upper bound on the derived hope_discount."""
    initial_fear_fraction: float = Field(default=0.02, gt=0, le=1)
    """The derived fear_discount leaves at most this fraction of the value at the start of a clip of median length."""
    initial_hope_fraction: float = Field(default=1 / 3, gt=0, le=1)
    """The derived hope_discount leaves at most this fraction of the value at the start of a clip of median length."""
    fear_sampling_fraction: float = Field(default=0.25, ge=0, le=1)
    """Fraction of the window sampling probability that is proportional to fear. The rest is uniform."""
    shift: int = Field(default=3, ge=0, le=64)
    """Augmentation: shift each window at random by up to this many pixels."""
    jitter: bool = True
    """Augmentation: draw the gaps between a window's frames from 0, 1 and 2 steps."""
    mirror: bool = False
    """Augmentation: flip half of the windows horizontally. For tasks that are left-right symmetric."""
    shuffle_values: bool = False
    """Permute the clips' values at random before fitting, as an experimental control."""
    classification_weight: float = Field(default=0.3, ge=0)
    """Weight of the classifier's cross-entropy, relative to the regression loss on fear and hope."""
    learning_rate: float = Field(default=2e-3, gt=0, le=1)
    """Adam's learning rate."""
    batch_size: int = Field(default=128, ge=2, le=16_384)
    """Number of windows per gradient step."""
    steps: int = Field(default=400, ge=1)
    """Number of gradient steps."""
    epochs: int | None = Field(default=None, ge=1)
    """Number of passes over the windows. It replaces steps."""
    max_folds: int = Field(default=5, ge=2)
    """Maximum number of cross-validation folds into which the clips are split."""
    min_validation_clips: int = Field(default=5, ge=1)
    """Cross-validation stops once this many clips of the rarer label, bad or good, have been held out."""
    added_clip_slots: int = Field(default=32, ge=2, le=2048)
    """Maximum number of memory slots for a clip that is added after the fit."""
    residual_color_bandwidth: float = Field(default=0.4, gt=0)
    """Kernel bandwidth of residual memory for color features, in standard deviations of the pixels.
    Residual memory holds the corrections from --experience and from added clips. Larger values generalize further."""
    residual_embedding_bandwidth: float = Field(default=1.5, gt=0)
    """Kernel bandwidth of residual memory for the normalized embedding."""
    residual_min_feature_weight: float = Field(default=0.1, ge=0, le=1)
    """Kernel weight of the least salient features of a residual key. At 1, all features count equally."""
    residual_duplicate_similarity: float = Field(default=0.85, gt=0, lt=1)
    """A state gets no residual slot of its own if its similarity to an existing slot exceeds this."""
    residual_ridge: float = Field(default=0.3, gt=0)
    """Ridge penalty (L2) of the regression that fits the residual slots of an added clip."""

    @model_validator(mode="before")
    @classmethod
    def _set_pretrained_frame_size(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"frame_size": 56} | values if values.get("pretrained") else values

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        element_count = max(
            self.read_heads * self.width**2,
            self.batch_size * self.read_heads * self.slots,
            self.batch_size * self.window * self.frame_size**2,
        )
        if element_count > MAX_TENSOR_ELEMENTS:
            raise ValueError(
                f"The SMANN would need a tensor of {element_count:,} elements, expected at most "
                f"{MAX_TENSOR_ELEMENTS:,}. Lower model.batch_size, read_heads, slots, width, window or frame_size."
            )
        if self.write_heads > self.slots:
            raise ValueError(
                f"model.write_heads is {self.write_heads}, expected at most model.slots={self.slots}. "
                "Lower it, or raise model.slots."
            )
        return self

    def get_inactive_settings(self) -> dict[str, str]:
        """Return the settings that have no effect given the others, each with the reason."""
        inactive = {"steps": "beside model.epochs"} if self.epochs else {}
        for score, discount in (("fear", self.fear_discount), ("hope", self.hope_discount)):
            if discount:
                keys = (f"max_{score}_discount", f"initial_{score}_fraction")
                inactive |= dict.fromkeys(keys, f"beside model.{score}_discount")
        if self.readout == "classifier":
            inactive["classification_weight"] = "with model.readout=classifier"
        if not self.encoder:
            inactive["encoder_args"] = "without model.encoder"
        else:
            inactive["layer_norm"] = "beside model.encoder"
        encoder_keys = ("layer_norm", "encoder", "encoder_args")
        if self.pretrained:
            inactive |= dict.fromkeys((*encoder_keys, "shift"), "beside model.pretrained")
        if not self.siamese:
            inactive |= dict.fromkeys((*encoder_keys, "pretrained"), "with model.siamese=false")
        return inactive
