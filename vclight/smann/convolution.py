"""Convolutions with ReLU, and then a linear layer. On the CPU they run in `kernels`, as one step of autograd."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vclight.frames.preprocessing import to_network_input
from vclight.smann import kernels

Layer = nn.Conv2d | nn.Linear
_BY_INPUT = {2: (1, 0), 4: (2, 3, 1, 0)}


def set_weight_layout(layer: Layer) -> None:
    """Store the weights in the order in which the kernels read them, which saves a copy at every call."""
    order = _BY_INPUT[layer.weight.ndim]
    layer.weight.data = layer.weight.data.permute(order).contiguous().permute(*np.argsort(order))


def run_layers(layers: Sequence[Layer], frames: Tensor, mean: Tensor, gain: Tensor) -> Tensor:
    """Prepared frames -> [N, features]. The first layer has no padding, and every width is a multiple of 16."""
    if not mean.is_cpu or mean.dtype != torch.float32 or torch.compiler.is_compiling():
        images = to_network_input(frames, mean, gain)
        for layer in layers[:-1]:
            images = layer(images).relu_()
        return layers[-1](images.permute(0, 2, 3, 1).flatten(1))
    parameters: list[Any] = [parameter for layer in layers for parameter in (layer.weight, layer.bias)]
    run = _Pass(layers, parameters, frames, (mean.numpy().ravel(), gain.numpy().ravel()))
    return _Differentiated.apply(run, *parameters) if torch.is_grad_enabled() else run.features()


class _Pass:
    """One batch through the layers, with what its gradients need."""

    def __init__(self, layers: Sequence[Layer], parameters: list[Tensor], frames: Tensor, standard: Any) -> None:
        arrays = [parameter.numpy(force=True) for parameter in parameters]
        self._stages, images = [], np.ascontiguousarray(frames.numpy())
        for layer, weight, bias in zip(layers, arrays[::2], arrays[1::2], strict=True):
            weights = np.ascontiguousarray(weight.transpose(_BY_INPUT[weight.ndim]))
            if isinstance(layer, nn.Linear):
                images, shape = images.reshape(len(images), 1, 1, len(weights)), (1, 1, 0, False)
            else:
                shape = layer.kernel_size[0], layer.stride[0], int(layer.padding[0]), True
            side = (images.shape[1] + 2 * shape[2] - shape[0]) // shape[1] + 1
            out = np.empty((len(images), side, side, len(bias)), np.float32)
            kernels.forward(images, weights.reshape(-1, len(bias)), bias, out, shape, standard)
            self._stages.append((images, weights, out, shape, standard))
            images, standard = out, None
        self._features = images[:, 0, 0]

    def features(self) -> Tensor:
        return torch.from_numpy(self._features)

    def gradients(self, slope: np.ndarray) -> list[Tensor]:
        gradients: list[np.ndarray] = []
        for images, weights, out, shape, standard in reversed(self._stages):
            # Nothing needs the gradient of the frames.
            of_images = np.empty((0 if standard else len(images), *images.shape[1:]), np.float32)
            of_weights, matrix = np.zeros_like(weights), (-1, out.shape[3])
            by_output, slope = weights.reshape(matrix).T.copy(), slope.reshape(out.shape)
            of_bias = kernels.backward(
                images, by_output, out, slope, of_images, of_weights.reshape(matrix), shape, standard
            )
            gradients[:0], slope = (of_weights.transpose(np.argsort(_BY_INPUT[weights.ndim])), of_bias), of_images
        return [torch.from_numpy(gradient) for gradient in gradients]


class _Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, run: _Pass, *_: Tensor) -> Tensor:
        context.run = run
        return run.features()

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        return None, *context.run.gradients(slope.contiguous().numpy())
