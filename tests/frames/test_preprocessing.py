import av
import numpy as np
import pytest
import torch
from PIL import Image

from vclight import VclightError
from vclight.frames.overlay import draw_score_overlay
from vclight.frames.preprocessing import FramePreprocessor, to_network_input
from vclight.frames.video_writer import write_video

FRAME = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)


@pytest.mark.parametrize("grayscale", [False, True])
def test_resizing_matches_pillow(grayscale):
    expected = Image.fromarray(FRAME).resize((32, 32), Image.Resampling.BILINEAR).convert("L" if grayscale else "RGB")
    actual = FramePreprocessor(32, grayscale)(FRAME).numpy().squeeze()
    assert np.abs(actual - np.asarray(expected, int)).max() <= 1


def test_preprocessing_is_idempotent():
    preprocessed = FramePreprocessor(32, grayscale=True)(FRAME[::-1])
    assert torch.equal(FramePreprocessor(32, grayscale=True)(preprocessed), preprocessed)


def test_channels_are_transposed_not_reshaped_and_scaled_once():
    frames = torch.zeros(1, 4, 5, 3, dtype=torch.uint8)
    frames[0, 1, 2, 0] = 255
    expected = -torch.ones(1, 3, 4, 5)
    expected[0, 0, 1, 2] = 4.1
    torch.testing.assert_close(to_network_input(frames, torch.tensor(50.0), torch.tensor(0.02)), expected)


@pytest.mark.parametrize("frames", [FRAME / 255, FRAME.transpose(2, 0, 1), FRAME[..., 0]])
def test_scaled_or_transposed_frames_are_rejected(frames):
    with pytest.raises(VclightError, match="uint8 RGB"):
        FramePreprocessor()(frames)


def test_overlay_video_plots_fear_up_to_each_frame(tmp_path):
    frames = np.zeros((10, 60, 80, 3), np.uint8)
    write_video(tmp_path / "v.mp4", draw_score_overlay(frames, {"fear": np.linspace(0, 1, 10)}, "death"), 0.08)
    with av.open(tmp_path / "v.mp4") as video:
        decoded = list(video.decode(video=0))
    assert [frame.time for frame in decoded] == pytest.approx(np.arange(10) * 0.08)
    first, last = (frame.to_ndarray(format="rgb24")[24:36, -20:, 0].max() for frame in (decoded[0], decoded[-1]))
    assert first < 80 and last > 150
