"""A pretrained image backbone as the encoder, for clips that look different from the environment."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vclight.frames.preprocessing import FramePreprocessor, to_network_input
from vclight.smann.backbone import BackboneSpec, build_backbone, load_backbone
from vclight.smann.encoder import FEATURE_DIM, FrameEncoder

_POOLED_GRID_SIZE = 2  # The feature map is pooled to 2x2, not 1x1, to distinguish left from right.
_MAX_EVAL_CACHE_SIZE = 8192  # In eval mode, the cache stops growing at this many frames.
_BACKBONE_CHUNK_SIZE = 64  # Larger batches exceed the CPU cache, and take twice as long.


class _FeatureCache(dict[bytes, Tensor]):
    """Backbone features by frame content. The backbone is frozen, so deep copies of the encoder share one cache."""

    def __deepcopy__(self, _: object) -> Self:
        return self


class PretrainedEncoder(FrameEncoder):
    """A frozen backbone, whose features are cached per frame, and one trainable layer.

    Args:
        preprocessor: Determines the shape of the input frames.
        name: The backbone's model hub id or directory.
        spec: If given, the backbone is built from it with random weights, to load a checkpoint into.
    """

    def __init__(self, preprocessor: FramePreprocessor, name: str, spec: BackboneSpec | None = None) -> None:
        super().__init__(preprocessor)
        self.model, self.spec = (build_backbone(spec), spec) if spec else load_backbone(name)
        self.model.requires_grad_(False).eval()
        width = self._run_backbone(torch.zeros(1, *preprocessor.shape, dtype=torch.uint8)).shape[1]
        self.projection = nn.Sequential(nn.LayerNorm(width), nn.Dropout(0.5), nn.Linear(width, FEATURE_DIM), nn.ReLU())
        self._cache = _FeatureCache()

    def train(self, mode: bool = True) -> Self:
        """Set the training `mode` of the projection. The backbone stays in eval mode."""
        super().train(mode).model.eval()
        return self

    def forward(self, frames: Tensor) -> Tensor:
        """Encode preprocessed `frames`, uint8 [N, H, W, C] -> [N, FEATURE_DIM]."""
        if torch.compiler.is_compiling() or not len(frames):
            return self.projection(self._run_backbone(frames))
        keys = [frame.tobytes() for frame in frames.cpu().numpy()]
        new_features: dict[bytes, Tensor] = {}
        if uncached_indices := {key: index for index, key in enumerate(keys) if key not in self._cache}:
            chunks = frames[list(uncached_indices.values())].split(_BACKBONE_CHUNK_SIZE)
            outputs = torch.cat([self._run_backbone(chunk) for chunk in chunks]).cpu()
            new_features |= zip(uncached_indices, outputs, strict=True)
        features = torch.stack([new_features[key] if key in new_features else self._cache[key] for key in keys])
        if self.training or len(self._cache) < _MAX_EVAL_CACHE_SIZE:
            self._cache |= new_features
        return self.projection(features.to(frames.device))

    @torch.no_grad()
    def _run_backbone(self, frames: Tensor) -> Tensor:
        mean = self.gain.new_tensor(self.spec["mean"])
        std = self.gain.new_tensor(self.spec["std"])
        feature_map = self.model(to_network_input(frames.expand(-1, -1, -1, 3), mean, 1 / std)).feature_maps[-1]
        return F.adaptive_avg_pool2d(feature_map, _POOLED_GRID_SIZE).flatten(1)
