from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer

from tests.support import synthetic
from vclight import SMANN, Demonstration, DemonstrationDataModule, VclightError, load_smann
from vclight.demos.datamodule import split_clips
from vclight.demos.windows import BAD, GOOD, NEUTRAL, PreprocessedClip, WindowConfig, WindowDataset, preprocess_clips
from vclight.frames.preprocessing import FramePreprocessor

WINDOW_CONFIG = WindowConfig(FramePreprocessor(16), fear_discount=0.5, hope_discount=0.9, shift=2, jitter=True)


def make_numbered_clip(first, length, value, trust=1.0):
    """The pixels of each frame equal its number, counted from `first`."""
    frames = np.arange(first, first + length, dtype=np.uint8)[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    return Demonstration(frames, value, trust)


def make_dataset(*demonstrations):
    return WindowDataset(preprocess_clips(demonstrations, WINDOW_CONFIG), WINDOW_CONFIG)


def test_targets_are_the_discounted_clip_values():
    windows = make_dataset(make_numbered_clip(0, 5, -2.0), make_numbered_clip(100, 4, 1.0))
    # The bad clip's hope is the good clip's initial hope, 0.729, times 1 - sqrt(fear / final fear).
    expected = torch.tensor([[0.5, 0.729 / 2], [1, 0.729 * (1 - 0.5**0.5)], [2, 0], [0, 0.9], [0, 1]])
    torch.testing.assert_close(windows.values, expected)
    assert not make_dataset(make_numbered_clip(0, 9, -1.0)).values[:, 1].any()


@pytest.mark.parametrize(("length", "discounts"), [(3, (0.457, 0.803)), (11, (0.676, 0.896)), (101, (0.8, 0.985))])
def test_short_clips_get_lower_discounts_and_the_checkpoint_stores_them(fit_toy_smann, length, discounts):
    fit_toy_smann([make_numbered_clip(0, length, -1.0), make_numbered_clip(101, length, 1.0)], steps=1).smann.save(
        "fit"
    )
    settings = load_smann("fit").settings
    assert (settings.fear_discount, settings.hope_discount) == discounts


def test_only_the_last_five_steps_have_the_clip_label():
    labels = make_dataset(
        make_numbered_clip(0, 9, -1.0), make_numbered_clip(50, 3, 1.0), make_numbered_clip(99, 3, 0.0)
    ).label
    assert labels.tolist() == [NEUTRAL] * 2 + [BAD] * 5 + [GOOD, NEUTRAL]


def test_windows_are_in_order_and_within_one_clip():
    windows = make_dataset(make_numbered_clip(0, 4, -1.0), make_numbered_clip(100, 3, 1.0))
    assert windows.get_batch(torch.arange(3)).frames[:, :, 0, 0, 0].tolist() == [
        [0, 1, 2],
        [1, 2, 3],
        [100, 101, 102],
    ]
    batch = windows.sample_batch(500, torch.Generator().manual_seed(0))
    frame_numbers = batch.frames[:, :, 0, 0, 0].long()
    assert (frame_numbers // 100 == batch.clip_index[:, None]).all()
    assert frame_numbers.diff().unique().tolist() == [0, 1, 2]


def test_low_trust_lowers_the_sampling_probability_and_not_the_target():
    batch = make_dataset(
        make_numbered_clip(0, 3, -1.0), make_numbered_clip(50, 3, -1.0, trust=0.25), make_numbered_clip(99, 3, 0.0)
    ).sample_batch(4000, torch.Generator().manual_seed(0))
    assert (batch.clip_index == 1).sum() / (batch.clip_index == 0).sum() == pytest.approx(0.25, abs=0.04)
    assert (batch.values[batch.clip_index == 1, 0] == 1).all()


def test_config_sets_the_derived_discounts_and_the_oversampling_of_fear():
    config = WindowConfig(max_fear_discount=0.5, initial_hope_fraction=0.5**10, fear_sampling_fraction=1)
    windows = WindowDataset(
        preprocess_clips([make_numbered_clip(0, 11, -1.0), make_numbered_clip(50, 11, 1.0)], config), config
    )
    assert (windows.config.fear_discount, windows.config.hope_discount) == (0.5, 0.5)
    assert windows.sampling_weights.tolist() == pytest.approx([2**step / 511 for step in range(9)] + [0] * 9)


def test_folds_hold_out_each_whole_demonstration_once():
    clips = preprocess_clips(synthetic.make_clips(bad=10, good=5), WINDOW_CONFIG)
    splits = [split_clips(clips, 5, fold, seed=0) for fold in range(5)]
    assert sorted(clip.name for _, held_out in splits for clip in held_out) == sorted(clip.name for clip in clips)
    for training, held_out in splits:
        assert sorted(clip.value for clip in held_out) == [-1, -1, 1]
        assert len(training) == 12 and not set(training) & set(held_out)


def test_datamodule_does_not_train_on_held_out_frames():
    data = DemonstrationDataModule([make_numbered_clip(10 * index, 8, (-1) ** index) for index in range(10)], fold=0)
    training, held_out = (
        {number for batch in loader for number in (batch.frames // 10).unique().tolist()}
        for loader in (data.train_dataloader(), data.val_dataloader())
    )
    assert len(held_out) == 2 and training and not training & held_out


@pytest.mark.filterwarnings("ignore")
def test_default_datamodule_stores_every_clip_and_the_frame_duration_of_video():
    names = [f"{label}/{index}.mp4" for label in ("bad", "good") for index in range(5)]
    for name in names:
        Path("demos", name).parent.mkdir(parents=True, exist_ok=True)
        synthetic.write_ramp_video(Path("demos", name), times=range(8))
    module = SMANN(frame_size=16)
    Trainer(max_epochs=2, accelerator="cpu", barebones=True).fit(module, DemonstrationDataModule("demos"))
    module.save("fit")
    assert (load_smann("fit").names, load_smann("fit").seconds_per_step) == (names, 0.1)


def test_videos_with_different_frame_rates_need_seconds_per_step():
    Path("demos/bad").mkdir(parents=True)
    synthetic.write_ramp_video("demos/bad/fast.mkv")
    synthetic.write_ramp_video("demos/bad/slow.mkv", times=range(0, 40, 2))
    with pytest.raises(VclightError, match=r"0\.2 s in bad/slow\.mkv.*seconds_per_step"):
        DemonstrationDataModule("demos").train_dataloader()
    assert DemonstrationDataModule("demos", seconds_per_step=0.2).train_dataloader()


def test_half_of_a_mirrored_batch_is_flipped_from_left_to_right():
    frames = np.zeros((5, 8, 8, 3), np.uint8)
    frames[:, 0, 0] = 255
    config = WindowConfig(FramePreprocessor(8), mirror=True)
    batch = (
        WindowDataset([PreprocessedClip.from_demonstration(Demonstration(frames, -1.0), config)], config)
        .sample_batch(4)
        .frames
    )
    assert batch[:, :, 0, [0, 7], 0].tolist() == [[[0, 255]] * 3, [[255, 0]] * 3] * 2
