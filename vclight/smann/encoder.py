"""Frame encoders, which map one preprocessed frame to a feature vector."""

import math
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vclight.frames.preprocessing import FramePreprocessor, to_network_input
from vclight.smann.convolution import run_layers, set_weight_layout
from vclight.utils.errors import VclightError

FEATURE_DIM = 128
_MAX_STATISTICS_FRAMES = 2048
# Statistics are stored per region of this grid, which is too coarse to reveal the clips' content.
REGION_GRID_SIZE = 5
_MIN_PIXEL_STD = 16.0  # On a scale of 0 to 255. It limits the gain in regions that barely change.


class Encoder(Protocol):
    """A custom encoder: an nn.Module. If given by name, it is built as `Class((channels, height, width), **args)`."""

    def __call__(self, images: Tensor) -> Tensor:
        """Map standardized `images`, float [N, C, H, W], to [N, any number of features]."""


class FrameEncoder(nn.Module):
    """The base of all encoders. It standardizes per region, so a small gauge in a static corner has high contrast.

    Attributes:
        mean_frame: The mean of each pixel's region, in the shape of a frame from `preprocessor`, [H, W, C].
        gain: 1 / the standard deviation of each pixel's region, [H, W, C].
    """

    mean_frame: Tensor
    gain: Tensor

    def __init__(self, preprocessor: FramePreprocessor) -> None:
        super().__init__()
        self.register_buffer("mean_frame", torch.full(preprocessor.shape, 128.0))
        self.register_buffer("gain", torch.full(preprocessor.shape, 1 / 64))

    def fit_standardization(self, frames: Tensor) -> None:
        """Set `mean_frame` and `gain` from preprocessed `frames`, [N, H, W, C]."""
        sample = frames[:: math.ceil(len(frames) / _MAX_STATISTICS_FRAMES)].float()
        mean = _replace_with_region_means(sample.mean(0))
        std = _replace_with_region_means((sample - mean).square().mean((0, 3))[..., None]).sqrt()
        self.mean_frame.copy_(mean)
        self.gain.copy_(1 / std.clamp(min=_MIN_PIXEL_STD))


def pool_regions(images: Tensor) -> Tensor:
    """Average square `images` over each region. [N, S, S, C] -> [N, 5, 5, C].

    Two matrix products take a fraction of the time of adaptive_avg_pool2d.
    """
    side = images.shape[1]
    pooling = F.adaptive_avg_pool1d(torch.eye(side, device=images.device), REGION_GRID_SIZE).T
    pooled_rows = (pooling @ images.flatten(2)).unflatten(2, (side, -1))
    return (pooled_rows.transpose(2, 3) @ pooling.T).transpose(2, 3)


def _replace_with_region_means(image: Tensor) -> Tensor:
    """Replace each pixel of `image`, [S, S, C], with the mean of its region."""
    return F.interpolate(pool_regions(image[None]).permute(0, 3, 1, 2), image.shape[:2])[0].permute(1, 2, 0)


class ConvEncoder(FrameEncoder):
    """The default encoder: two convolutions and a linear layer, with LayerNorm if `layer_norm`.

    The policy uses the same architecture, so a warm start can copy the SMANN's weights.
    """

    def __init__(self, preprocessor: FramePreprocessor, layer_norm: bool = False) -> None:
        super().__init__(preprocessor)
        self.norm = nn.LayerNorm(FEATURE_DIM) if layer_norm else nn.Identity()
        side = (preprocessor.size // 4 + 1) // 2
        self.conv1 = nn.Conv2d(preprocessor.shape[-1], 16, 4, stride=4)
        self.conv2 = nn.Conv2d(16, 32, 3, stride=2, padding=1)
        self.projection = nn.Linear(32 * side * side, FEATURE_DIM)
        for layer in (self.conv1, self.conv2, self.projection):
            set_weight_layout(layer)

    def forward(self, frames: Tensor) -> Tensor:
        """Encode preprocessed `frames`, uint8 [N, H, W, C] -> [N, FEATURE_DIM]."""
        if frames.shape[1:] != self.mean_frame.shape:  # The kernels do not check bounds.
            raise ValueError(
                f"frames has shape {list(frames.shape)}, expected a batch of {list(self.mean_frame.shape)}."
            )
        layers = self.conv1, self.conv2, self.projection
        return self.norm(run_layers(layers, frames, self.mean_frame, self.gain)).relu()


class FlatEncoder(FrameEncoder):
    """No encoder, as in the paper's "stimuli" baseline."""

    def forward(self, frames: Tensor) -> Tensor:
        """Standardize and flatten preprocessed `frames`, uint8 [N, H, W, C] -> [N, C * H * W]."""
        return to_network_input(frames, self.mean_frame, self.gain).flatten(1)


class CustomEncoder(FrameEncoder):
    """A custom encoder, `body`, with the default standardization and a projection to FEATURE_DIM."""

    def __init__(self, preprocessor: FramePreprocessor, body: Encoder) -> None:
        super().__init__(preprocessor)
        self.body = body
        self.projection = nn.Linear(count_features(body, torch.zeros(2, *preprocessor.network_shape)), FEATURE_DIM)

    def forward(self, frames: Tensor) -> Tensor:
        """Encode preprocessed `frames`, uint8 [N, H, W, C] -> [N, FEATURE_DIM]."""
        return self.projection(self.body(to_network_input(frames, self.mean_frame, self.gain))).relu_()


@torch.no_grad()
def count_features(module: object, example: object) -> int:
    """Validate a custom `module` on `example`, a batch of two, and return its number of output features."""
    if not isinstance(module, nn.Module):
        raise VclightError(f"{type(module).__name__} must be a torch.nn.Module, so that it can be trained and saved.")
    was_training = module.training
    features = module.eval()(example)
    module.train(was_training)
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
        actual = f"shape {list(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
        raise VclightError(
            f"{type(module).__name__} must return a tensor [batch, features], got {actual} for a batch of 2. "
            "Flatten its output."
        )
    return features.shape[1]


def make_encoder(preprocessor: FramePreprocessor, layer_norm: bool, custom_encoder: Encoder | None) -> FrameEncoder:
    """Wrap `custom_encoder` for the frames of `preprocessor`, or create a ConvEncoder with `layer_norm`."""
    if custom_encoder is None:
        return ConvEncoder(preprocessor, layer_norm)
    return CustomEncoder(preprocessor, custom_encoder)
