"""The CPU's kernels, against torch's own layers."""

import os
import subprocess
import sys

import pytest
import torch

from tests.support.reference_encoder import ReferenceEncoder
from vclight.frames.preprocessing import FramePreprocessor
from vclight.smann.encoder import ConvEncoder


@pytest.mark.parametrize(
    ("count", "size", "grey", "layer_norm"),
    [(1, 32, False, False), (131, 40, False, True), (9, 8, True, False), (35, 23, False, False), (3, 84, True, True)],
)
def test_features_and_gradients_equal_those_of_torch(count, size, grey, layer_norm):
    torch.manual_seed(0)
    ours, plain = (kind(FramePreprocessor(size, grey), layer_norm) for kind in (ConvEncoder, ReferenceEncoder))
    frames = torch.randint(256, (count, *FramePreprocessor(size, grey).shape), dtype=torch.uint8)
    ours.mean_frame.uniform_(0, 255), ours.gain.uniform_(0.01, 0.05)
    plain.load_state_dict(ours.state_dict())
    slope, results = torch.randn(count, 128), []
    for encoder in (ours, plain):
        features = encoder(frames.transpose(1, 2))
        results.append([features, *torch.autograd.grad(features, list(encoder.parameters()), slope)])
    for got, expected in zip(*results, strict=True):
        assert (got - expected).norm() < 1e-4 * expected.norm()


def test_no_frames_give_no_features_and_nan_is_not_hidden():
    encoder, frames = ConvEncoder(FramePreprocessor()), torch.zeros(1, 32, 32, 3, dtype=torch.uint8)
    assert encoder(frames[:0]).shape == (0, 128)
    encoder.conv1.bias.data[0] = torch.nan
    assert encoder(frames).isnan().all()


@pytest.mark.parametrize("shape", [(1, 40, 40, 3), (1, 32, 32, 1), (1, 32, 16, 3), (32, 32, 3)])
def test_frames_of_another_shape_are_refused_and_never_read_past_their_end(shape):
    with pytest.raises(ValueError, match="shape"):
        ConvEncoder(FramePreprocessor())(torch.zeros(shape, dtype=torch.uint8))


@pytest.mark.parametrize(("lanes", "rows"), [(8, 6), (16, 8)])
def test_the_tiles_of_other_processors_give_the_same_product(tmp_path, lanes, rows):
    check = f"""
import numpy as np
from vclight.smann import matmul
matmul._LANES, matmul._TILE_ROWS = {lanes}, {rows}
left, right, out = (np.random.default_rng(0).random(shape, np.float32) for shape in ((11, 5), (5, 48), (11, 48)))
expected = out + left @ right
matmul.accumulate_matmul(*map(matmul.to_indexed_matrix, (out, left)), right, None)
np.testing.assert_allclose(out, expected, rtol=1e-5)
matmul.accumulate_matmul(*map(matmul.to_indexed_matrix, (out, left)), right, (right[0], np.float32(2)))
np.testing.assert_allclose(out, np.maximum(right[0] + left @ right, 2), rtol=1e-5)
"""
    subprocess.run([sys.executable, "-c", check], check=True, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
