import torch

from vclight.frames.preprocessing import FramePreprocessor
from vclight.smann.encoder import ConvEncoder


def test_standardization_statistics_are_constant_within_each_region():
    frames = torch.zeros(2, 40, 40, 3, dtype=torch.uint8)
    frames[:, :4, :8] = 200
    encoder = ConvEncoder(FramePreprocessor(40))
    encoder.fit_standardization(frames)
    assert encoder.mean_frame[:8, :8].unique().tolist() == [100] and not encoder.mean_frame[8:].any()
    torch.testing.assert_close(encoder.gain[[0, 39], [0, 39], 0], torch.tensor([1 / 100, 1 / 16]))
