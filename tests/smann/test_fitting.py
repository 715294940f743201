import copy
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from lightning import Trainer

import vclight
from tests.support import synthetic
from vclight import Demonstration, VclightError
from vclight import fit as fit_command
from vclight.demos.windows import BAD

UNSEEN_BAD, UNSEEN_GOOD = (clip.frames for clip in synthetic.make_clips(bad=1, good=1, seed=9))
PAPER_SETTINGS = {"depth": 7, "feedback": True, "slots": 128, "width": 40, "read_heads": 10, "write_heads": 10}
STIMULI_SETTINGS = {"siamese": False, "grey": True}


def compute_last_value(smann, frames):
    scores = smann.score(frames)
    return float(scores.hope[-1] - scores.fear[-1])


def test_fear_rises_toward_an_unseen_death_and_the_nearest_clip_is_bad(smann):
    scores = smann.score(UNSEEN_BAD)
    assert scores.fear[2] < 0.2 and scores.fear[-1] > 0.6 and scores.hope[-1] < 0.1
    assert smann.names[scores.nearest[-1]].startswith("bad/")


@pytest.mark.parametrize(
    "options", [{}, {"readout": "linear"}, PAPER_SETTINGS | {"readout": "classifier"}, STIMULI_SETTINGS]
)
def test_each_configuration_ranks_unseen_clips(fit_toy_smann, options):
    smann = fit_toy_smann(synthetic.make_clips(bad=1, good=1), **options | {"steps": 150}).smann
    assert compute_last_value(smann, UNSEEN_GOOD) > compute_last_value(smann, UNSEEN_BAD) + 0.5


def test_swapping_the_values_in_memory_reverses_the_ranking(smann):
    swapped = copy.deepcopy(smann)
    swapped.network.memory.values = swapped.network.memory.values.flip(1)
    assert compute_last_value(smann, UNSEEN_GOOD) > 0.5 > -0.5 > compute_last_value(smann, UNSEEN_BAD)
    assert compute_last_value(swapped, UNSEEN_BAD) > 0.5 > -0.5 > compute_last_value(swapped, UNSEEN_GOOD)


@pytest.mark.parametrize(("clip_label", "frames"), [("bad", UNSEEN_BAD), ("good", UNSEEN_GOOD)], ids=["bad", "good"])
def test_fit_on_one_label_learns_only_that_score(fit_toy_smann, clip_label, frames):
    clips = synthetic.make_clips(**{"bad": 0, "good": 0, clip_label: 4})
    smann = fit_toy_smann(clips, hope_discount=0.8, steps=100, min_validation_clips=1).smann
    scores = smann.score(frames)
    learned, absent = (scores.fear, scores.hope) if clip_label == "bad" else (scores.hope, scores.fear)
    assert learned[-1] > learned[2] + 0.4 and not absent.any()


def test_classifier_separates_neutral_from_bad_windows_without_good_clips(fit_toy_smann):
    smann = fit_toy_smann(synthetic.make_clips(bad=4, good=0), steps=100, min_validation_clips=1).smann
    windows = smann.encode(UNSEEN_BAD).unfold(0, 3, 1).transpose(1, 2)
    confidence = smann.evaluate_windows(windows).confidence[:, BAD]
    assert confidence[0] < 0.25 and confidence[-1] > 0.75


def test_clips_with_a_single_window_class_are_rejected(fit_toy_smann):
    with pytest.raises(VclightError, match="safe/"):
        fit_toy_smann(synthetic.make_clips(good=0, length=3))


def test_validation_accuracy_uses_held_out_clips(fit_toy_smann):
    rng = np.random.default_rng(0)
    noise_clips = [
        np.broadcast_to(rng.integers(256, size=(16, 16, 3), dtype=np.uint8), (5, 16, 16, 3)) for _ in range(50)
    ]
    memorized = fit_toy_smann(
        [Demonstration(frames, (-1) ** index) for index, frames in enumerate(noise_clips)], steps=150, shift=0
    )
    assert memorized.train_accuracy > 0.95 and memorized.validation_accuracy < 0.8


def test_every_demonstration_keeps_a_slot(fit_toy_smann):
    smann = fit_toy_smann(synthetic.make_clips(bad=30, good=1, length=6), slots=8, write_heads=4, steps=2).smann
    assert smann.network.memory.clip.unique().tolist() == list(range(31))


def test_score_depends_on_exactly_the_frames_in_the_window(smann):
    clip = UNSEEN_BAD[6:10]
    for position in range(4):
        changed = clip.copy()
        changed[position] = UNSEEN_GOOD[-1]
        assert (compute_last_value(smann, changed) != pytest.approx(compute_last_value(smann, clip), abs=1e-6)) == (
            position > 0
        )


def test_scoring_does_not_modify_the_network(smann):
    before = copy.deepcopy(smann.network.state_dict())
    smann.score(UNSEEN_BAD)
    torch.testing.assert_close(smann.network.state_dict(), before, rtol=0, atol=0)


def test_checkpoint_round_trips_and_stores_no_pixels_or_names(smann):
    path = smann.save("saved")
    loaded = vclight.load_smann("saved")
    torch.testing.assert_close(loaded.score(UNSEEN_BAD), smann.score(UNSEEN_BAD), rtol=0, atol=0)
    assert loaded.names == smann.names and b"private" not in path.read_bytes()
    assert torch.uint8 not in {tensor.dtype for tensor in torch.load(path, weights_only=True)["network"].values()}


@pytest.mark.filterwarnings("ignore")
def test_custom_trainer_updates_the_encoder_and_saves_a_loadable_checkpoint(demos_directory):
    module = vclight.SMANN(frame_size=16)
    encoder = copy.deepcopy(module.network.encoder.state_dict())
    trainer = Trainer(max_epochs=40, accelerator="cpu", enable_progress_bar=False, check_val_every_n_epoch=20)
    trainer.fit(module, vclight.DemonstrationDataModule(demos_directory, fold=0))

    assert all(not torch.equal(weights, encoder[name]) for name, weights in module.network.encoder.state_dict().items())
    assert trainer.callback_metrics["smann/validation_accuracy"] > 0.9
    checkpoint = trainer.checkpoint_callback.best_model_path
    for loaded in (vclight.load_smann(checkpoint), vclight.SMANN.load_from_checkpoint(checkpoint).frozen()):
        torch.testing.assert_close(loaded.score(UNSEEN_BAD), module.frozen().score(UNSEEN_BAD))


def test_fit_command_reports_both_accuracies(demos_directory, capsys):
    fit_command.main(["smann", f"--demos={demos_directory}", "--model.steps=40", "--model.batch_size=32", "--out=fit"])
    summary = json.loads(Path("fit/summary.json").read_text())
    assert summary["train_accuracy"] > 0.9 and summary["validation_accuracy"] > 0.9
    assert "held-out accuracy" in capsys.readouterr().out
    assert len(vclight.load_smann("fit").names) == 12


class CodeExecutionPayload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored | {"vclight_version": 99}, "Upgrade vclight"),
        (lambda stored: stored | {"vclight_kind": "policy"}, "holds a policy"),
        (lambda stored: stored | {"network": {}}, "corrupt"),
        (lambda stored: stored | {"extra": CodeExecutionPayload()}, "corrupt"),
    ],
)
def test_invalid_checkpoint_is_rejected_without_running_code(smann, change, message):
    path = smann.save("saved")
    torch.save(change(torch.load(path)), path)
    with pytest.raises(VclightError, match=message):
        vclight.load_smann(path)
    assert not Path("ran").exists()


def test_shuffle_values_permutes_the_clip_values(fit_toy_smann):
    memory = fit_toy_smann(
        synthetic.make_clips(), shuffle_values=True, steps=1, min_validation_clips=1
    ).smann.network.memory
    bad_clip_indices = memory.clip[memory.values[:, 0] > 0].unique().tolist()
    assert len(bad_clip_indices) == 6 and bad_clip_indices != list(range(6))


@pytest.mark.parametrize(("options", "expected"), [({}, 6), ({"min_validation_clips": 2}, 3), ({"max_folds": 2}, 3)])
def test_folds_are_fitted_until_enough_clips_were_held_out(fit_toy_smann, options, expected):
    with mock.patch.object(Trainer, "fit", autospec=True, side_effect=Trainer.fit) as fit:
        fit_toy_smann(synthetic.make_clips(), steps=1, **options)
    assert fit.call_count == expected


def test_discounts_are_derived_from_the_bound_and_the_initial_fraction(fit_toy_smann):
    clips = synthetic.make_clips(1, 1, length=11)
    settings = fit_toy_smann(clips, steps=1, max_fear_discount=0.5, initial_hope_fraction=0.9**10).smann.settings
    assert (settings.fear_discount, settings.hope_discount) == (0.5, 0.9)
