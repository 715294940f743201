"""The SMANN's inference path: embed a batch of windows, address memory, and read out scores."""

from functools import cached_property

from torch import Tensor

from vclight.demos.windows import WindowBatch
from vclight.smann.network import Scores, SMANNNetwork


class SMANNOutput:
    """The outputs of a SMANN for a batch of windows. Each readout is computed on first access.

    Args:
        network: The network to evaluate.
        window_features: [B, window, features] from `network.encode`. If residual memory is used, each frame's color
            features follow, as in `FittedSMANN.encode`.
        masked_clip_index: [B], a clip whose memory slots each window may not read.

    Attributes:
        embedding: The controller's final state, [B, width].
        class_values: The value of bad, neutral and good clips, [3].
    """

    def __init__(self, network: SMANNNetwork, window_features: Tensor, masked_clip_index: Tensor | None = None) -> None:
        self._network = network
        feature_count = network.controller.frame_projection.out_features
        self._color_features = window_features[:, -1, feature_count:]
        self.embedding = network.embed(window_features[..., :feature_count], masked_clip_index)
        self._read_weights = network.memory.address(self.embedding, masked_clip_index)
        self.class_values = network.class_values

    @cached_property
    def base_scores(self) -> Scores:
        """Fear, hope and nearest clip without the corrections of residual memory, [B] each."""
        return self._network.score(self.embedding, self._read_weights)

    @cached_property
    def residual_keys(self) -> Tensor:
        """The queries into residual memory, [B, D]."""
        return self._network.residual_memory.build_keys(self._color_features, self.embedding)

    @cached_property
    def scores(self) -> Scores:
        """`base_scores` plus the corrections of residual memory, [B] each. Fear is clamped at 0."""
        if not len(self._network.residual_memory.keys):
            return self.base_scores
        fear, hope = self._network.residual_memory.compute_residuals(self.residual_keys).T
        return Scores((self.base_scores.fear + fear).relu(), self.base_scores.hope + hope, self.base_scores.nearest)

    @cached_property
    def confidence(self) -> Tensor:
        """Eq. 5: the probabilities of the bad, neutral and good classes, [B, 3]."""
        return self._network.classify(self.embedding, self._read_weights).softmax(-1)


def evaluate_batch(network: SMANNNetwork, batch: WindowBatch, *, mask_source_clip: bool) -> SMANNOutput:
    """Evaluate the windows of `batch`. With `mask_source_clip`, a window does not read the slots of its own clip."""
    device = network.class_values.device
    masked_clip_index = batch.masked_clip_index.to(device) if mask_source_clip else None
    return SMANNOutput(network, network.encode(batch.frames.to(device)), masked_clip_index)
