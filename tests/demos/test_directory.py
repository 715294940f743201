from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support import synthetic
from vclight import Demonstration, fit, load_smann, rl
from vclight.demos.__main__ import main
from vclight.demos.directory import iterate_demonstrations, save_demonstration
from vclight.demos.recording import record_scripted
from vclight.demos.settings import RecordSettings
from vclight.envs.settings import EnvSettings


def test_recorded_clips_are_distinct_listed_and_contain_no_actions(capsys):
    main(["record", "--good=3", "--bad=4", "--safe=1", "--out=mine"])
    main(["list", "mine"])
    listing = capsys.readouterr().out
    assert "bad/003.npz" in listing and "scripted" in listing and listing.endswith("3 good, 4 bad and 1 safe clips.\n")
    assert set(np.load("mine/bad/000.npz")) == {
        "version",
        "frames",
        "value",
        "trust",
        "demonstrator",
        "seconds_per_step",
    }
    clips = list(iterate_demonstrations("mine"))
    assert len({clip.frames.tobytes() for clip in clips}) == 8
    for clip in clips:
        red, green, _ = np.moveaxis(clip.frames[-1], -1, 0)
        assert clip.verdict != "good" or ((red > 150) & (green < 30)).any()


def test_short_clips_are_the_strided_end_of_the_episode():
    def record_frames(**options):
        return next(record_scripted(EnvSettings(), RecordSettings(good=1, bad=0, **options), 0)).frames

    np.testing.assert_array_equal(record_frames(frames=3, stride=2), record_frames()[[-5, -3, -1]])


def test_saved_demonstration_round_trips(tmp_path):
    saved = Demonstration(synthetic.make_clips()[0].frames, -2.5, 0.4, "bad/é 1.npz", "me", 0.08)
    save_demonstration(saved, tmp_path)
    (loaded,) = iterate_demonstrations(tmp_path)
    np.testing.assert_array_equal(loaded.frames, saved.frames)
    assert vars(loaded) | {"frames": None} == vars(saved) | {"frames": None}


FRAMES = np.zeros((6, 8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({"frames": FRAMES[:2]}, "has 2 frames, expected at least model.window=3"),
        ({"frames": FRAMES[:0]}, "at least one"),
        ({"frames": FRAMES, "value": 1}, "contradicts its directory"),
        ({"frames": FRAMES, "trust": 2}, "from 0 to 1"),
        ({"frames": FRAMES, "version": 9}, "Upgrade vclight"),
        ({"frames": np.array([print])}, "corrupt"),
        ({}, "corrupt"),
    ],
)
def test_invalid_clip_is_reported_by_name(demos_directory, get_cli_error, contents, expected):
    np.savez(demos_directory / "bad" / "fall3.npz", **contents)
    message = get_cli_error(fit.main, "smann", f"--demos={demos_directory}")
    assert "fall3.npz" in message and expected in message


@pytest.mark.parametrize("byte_count", [0, 10, 2000])
def test_truncated_clip_is_reported_by_name(demos_directory, get_cli_error, byte_count):
    path = demos_directory / "good" / "private-1.npz"
    path.write_bytes(path.read_bytes()[:byte_count])
    assert "private-1.npz is corrupt" in get_cli_error(fit.main, "smann", f"--demos={demos_directory}")


def test_empty_directory_is_rejected(get_cli_error):
    Path("empty/bad").mkdir(parents=True)
    assert "contains no demonstrations" in get_cli_error(main, "list", "empty")


def test_recording_never_overwrites(demos_directory, get_cli_error):
    assert "already exists" in get_cli_error(main, "record", f"--out={demos_directory}")


def test_clips_keep_their_step_duration_and_are_rejected_at_another(get_cli_error):
    for clip in synthetic.make_clips(bad=1, good=1):
        save_demonstration(replace(clip, seconds_per_step=0.08), Path("slow"))
    fit.main(["smann", "--demos=slow", "--model.steps=1", "--out=fit"])
    assert load_smann("fit").seconds_per_step == 0.08 and load_smann("fit").network.memory.step.max() == 13
    assert "0.08 s in bad/private-0.npz" in get_cli_error(rl.main, "ppo", "--demos=slow")
    save_demonstration(replace(clip, seconds_per_step=1), Path("slow"))
    assert "1 s in good/private-0.npz" in get_cli_error(fit.main, "smann", "--demos=slow")
