"""Feature extractors, which map an observation to the features that the actor and the critic read."""

from collections.abc import Mapping
from typing import Protocol

import torch
from torch import Tensor, nn

from vclight.envs.observations import PIXELS, VECTOR
from vclight.smann.encoder import FEATURE_DIM, FrameEncoder

TOWER_DIM = FEATURE_DIM // 2
# These are part of the architecture: stored policies depend on them.
_PAST_ACTION_GAIN = 3.0
_MAX_STANDARD_SCORE = 10.0


class PolicyNetwork(Protocol):
    """The interface of a custom feature extractor, which is an nn.Module.

    One that is given by name is built as `Class(shapes, **network_args)`, with the shape of each unbatched input.
    """

    def __call__(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Map any of `pixels` (preprocessed, uint8 [N, H, W, C]), `vector` and `past_actions` to [N, features].

        The frames of a stack are concatenated along C, oldest first.
        """


class VectorEncoder(nn.Module):
    """Standardizes vectors of `size` entries by running statistics, and applies two separate two-layer MLPs."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.towers = nn.ModuleList(
            nn.Sequential(nn.Linear(size, TOWER_DIM), nn.Tanh(), nn.Linear(TOWER_DIM, TOWER_DIM), nn.Tanh())
            for _ in range(2)
        )

    def update_statistics(self, vectors: Tensor) -> None:
        """Merge `vectors`, [N, size], into the running mean and variance."""
        variance, mean = torch.var_mean(vectors, 0, correction=0)
        self.count += len(vectors)
        fraction = len(vectors) / self.count
        delta = mean - self.mean
        self.variance.lerp_(variance, fraction).add_(fraction * (1 - fraction) * delta**2)
        self.mean += fraction * delta

    def forward(self, vectors: Tensor) -> Tensor:
        """Map `vectors`, [N, size], to the concatenated outputs of the two MLPs, [N, 2 * TOWER_DIM]."""
        standardized = (vectors - self.mean) / (self.variance + 1e-4).sqrt()
        standardized = standardized.clamp(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)
        return torch.cat([tower(standardized) for tower in self.towers], -1)


class CombinedExtractor(nn.Module):
    """An encoder for each observation key, and a linear layer that mixes their outputs if there are several.

    Args:
        shapes: The shape of each unbatched input.
        encoder: Encodes `pixels`, or None without them. The frames of a stack share it, so that it has the
            architecture of the SMANN's encoder, and each frame counts as an input.
    """

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], encoder: FrameEncoder | None) -> None:
        super().__init__()
        self.encoders = nn.ModuleDict({PIXELS: encoder} if encoder else {})
        if VECTOR in shapes:
            self.encoders[VECTOR] = VectorEncoder(*shapes[VECTOR])
        self.frame_count = shapes[PIXELS][-1] // encoder.mean_frame.shape[-1] if encoder else 1
        feature_count = sum(FEATURE_DIM if key in self.encoders else shape[0] for key, shape in shapes.items())
        feature_count += (self.frame_count - 1) * FEATURE_DIM
        self.mixer = nn.Linear(feature_count, FEATURE_DIM) if len(shapes) > 1 or self.frame_count > 1 else None

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Map `inputs`, [N, *shapes[key]] each, to features, [N, FEATURE_DIM]."""
        features = [self._encode_input(key, batch) for key, batch in inputs.items()]
        return features[0] if self.mixer is None else self.mixer(torch.cat(features, -1)).relu_()

    def _encode_input(self, key: str, batch: Tensor) -> Tensor:
        if key == PIXELS and self.frame_count > 1:
            frames = batch.unflatten(-1, (self.frame_count, -1)).movedim(-2, 1).flatten(0, 1)
            return self.encoders[key](frames).reshape(-1, self.frame_count * FEATURE_DIM)
        return self.encoders[key](batch) if key in self.encoders else _PAST_ACTION_GAIN * batch
