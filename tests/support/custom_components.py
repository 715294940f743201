"""A custom encoder, reward rule and policy network, as a user would write them."""

from torch import nn


class PooledEncoder(nn.Sequential):
    def __init__(self, shape, cells=2):
        super().__init__(nn.Conv2d(shape[0], 8, 1), nn.AdaptiveAvgPool2d(cells), nn.Flatten())


class FearPenaltyRule:
    def __init__(self, power=1):
        self.power = power

    def value(self, reading):
        return -(reading.scores.fear**self.power)

    def reward(self, value, previous):
        return value


class MeanColorNetwork(nn.Module):
    def __init__(self, shapes, width=8):
        super().__init__()
        self.layer = nn.Linear(shapes["pixels"][-1], width)

    def forward(self, inputs):
        return self.layer(inputs["pixels"].float().mean((1, 2)) / 20)
