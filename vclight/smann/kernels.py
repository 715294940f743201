"""A convolution and its gradients, on square images with the channels last."""

from typing import Any

import numpy as np

from vclight.smann.matmul import IndexedMatrix, accumulate_matmul, allocate_aligned_zeros, to_indexed_matrix
from vclight.utils.jit import compile_kernel

Shape = tuple[int, int, int, bool]
"""Kernel, stride, padding, and whether a ReLU follows. Numba takes a named tuple several times as slowly."""

_PATCHES_AT_ONCE = 150


@compile_kernel(nogil=True)
def _canvas(images: np.ndarray, side: int, shape: Shape) -> tuple[np.ndarray, IndexedMatrix]:
    """Room for as many padded images as stay in the cache, and the same room as a matrix of their patches."""
    kernel, stride, padding, _ = shape
    count = max(min(len(images), _PATCHES_AT_ONCE // (side * side)), 1)
    size, channels = images.shape[1] + 2 * padding, images.shape[3]
    canvas = allocate_aligned_zeros(count * size * size * channels)
    starts = [n * size + y * stride for n in range(count) for y in range(side)]
    corners = np.array([(start * size + x * stride) * channels for start in starts for x in range(side)])
    inside = np.array([y * size * channels + x for y in range(kernel) for x in range(kernel * channels)])
    return canvas.reshape(count, size, size, channels), (canvas, corners, inside)


@compile_kernel(nogil=True)
def _paint(canvas: np.ndarray, images: np.ndarray, padding: int, standard: Any) -> None:
    """Without padding an image is one long line, which is copied faster."""
    height = images.shape[1] if padding else 1
    lines, room = images.reshape(len(images), height, -1), canvas.reshape(len(canvas), height + 2 * padding, -1)
    for n in range(len(lines)):
        for y in range(height):
            line, painted = lines[n, y], room[n, y + padding, padding * images.shape[3] :]
            for x in range(len(line)):
                painted[x] = line[x] if standard is None else (line[x] - standard[0][x]) * standard[1][x]


@compile_kernel(nogil=True)
def _crop(images: np.ndarray, canvas: np.ndarray, padding: int) -> None:
    lines, room = images.reshape(len(images), images.shape[1], -1), canvas.reshape(len(canvas), canvas.shape[1], -1)
    for n in range(len(lines)):
        for y in range(images.shape[1]):
            line, painted = lines[n, y], room[n, y + padding, padding * images.shape[3] :]
            for x in range(len(line)):
                line[x] = painted[x]


@compile_kernel(nogil=True)
def forward(
    images: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray, shape: Shape, standard: Any
) -> None:
    """Fills in `out`. Prepared frames come with a `standard`, their mean and gain, and are not padded."""
    padding, relu = shape[2:]
    canvas, patches = _canvas(images, out.shape[1], shape)
    layer = bias, np.float32(0 if relu else -np.inf)
    rows, columns = np.arange(len(patches[1])) * len(bias), np.arange(len(bias))
    for start in range(0, len(images), len(canvas)):
        _paint(canvas, images[start : start + len(canvas)], padding, standard)
        sums = out[start : start + len(canvas)].reshape(-1)
        accumulate_matmul((sums, rows[: len(sums) // len(bias)], columns), patches, weights, layer)


@compile_kernel(nogil=True)
def backward(
    images: np.ndarray,
    by_output: np.ndarray,
    out: np.ndarray,
    slope: np.ndarray,
    of_images: np.ndarray,
    of_weights: np.ndarray,
    shape: Shape,
    standard: Any,
) -> np.ndarray:
    """Fills in the gradients of the weights, and of the images if there is room. Returns that of the bias."""
    canvas, (painted, corners, inside) = _canvas(images, out.shape[1], shape)
    width, (padding, relu) = out.shape[3], shape[2:]
    passed, of_biases = allocate_aligned_zeros(len(corners) * width), allocate_aligned_zeros(len(corners) * width)
    for start in range(0, len(images), len(canvas)):
        some = slice(start, start + len(canvas))
        sums, given = out[some].reshape(-1), slope[some].reshape(-1)
        for i in range(len(given)):
            passed[i] = given[i] * np.float32((sums[i] > 0) | (not relu))
            of_biases[i] += passed[i]
        slopes = passed[: len(given)].reshape(-1, width)
        _paint(canvas, images[some], padding, standard)
        accumulate_matmul(to_indexed_matrix(of_weights), (painted, inside, corners), slopes, None)
        if len(of_images):
            painted[:] = 0
            accumulate_matmul((painted, corners[: len(slopes)], inside), to_indexed_matrix(slopes), by_output, None)
            _crop(of_images[some], canvas, padding)
            painted[: len(painted) * (padding > 0)] = 0  # The padding must be blank for the next images.
    return of_biases.reshape(-1, width).sum(0)
