"""The default encoder in plain torch layers."""

import torch

from vclight.frames.preprocessing import to_network_input
from vclight.smann.encoder import ConvEncoder


class ReferenceEncoder(ConvEncoder):
    """ConvEncoder computed by torch's own layers, in the memory format in which they are fastest."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.projection.weight.data = self.projection.weight.data.contiguous()
        self.to(memory_format=torch.channels_last)

    def forward(self, frames):
        images = to_network_input(frames.flatten(0, -4), self.mean_frame, self.gain)
        feature_maps = self.conv2(self.conv1(images).relu_()).relu_()
        return (
            self.norm(self.projection(feature_maps.permute(0, 2, 3, 1).flatten(1)))
            .relu_()
            .unflatten(0, frames.shape[:-3])
        )
