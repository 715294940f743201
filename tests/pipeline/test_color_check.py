"""`rl ppo`, `score`, the wrapper and the Transform share one color check."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torchrl.envs import GymWrapper, TransformedEnv

import vclight
from tests.support import synthetic, toy_envs
from tests.support.paths import REPOSITORY_ROOT
from vclight import rl, score
from vclight.demos.recording import record_scripted
from vclight.demos.settings import RecordSettings
from vclight.envs.settings import EnvSettings
from vclight.frames.color_histogram import ColorCheck, calibrate_color_check
from vclight.frames.preprocessing import FramePreprocessor
from vclight.pipeline.color_check import validate_env_colors

MISMATCH = "do not match the SMANN's clips"


@pytest.fixture(scope="module")
def sidewalk_clips():
    demonstrations = record_scripted(EnvSettings(), RecordSettings(good=6, bad=20), seed=1)
    return [FramePreprocessor()(demonstration.frames) for demonstration in demonstrations]


def step_wrapper(env, smann, step_count):
    wrapper = vclight.VicariousRewardWrapper(env, smann)
    wrapper.reset(seed=0)
    for _ in range(step_count):
        if any(wrapper.step(env.action_space.sample())[2:4]):
            wrapper.reset()


@pytest.mark.parametrize("clip_count", [1, 5, 26])
@pytest.mark.parametrize("first_frame", [0, -3], ids=["whole", "terminal_frames"])
def test_environment_matches_its_own_clips(sidewalk_clips, clip_count, first_frame):
    for start in range(0, len(sidewalk_clips) - clip_count + 1, clip_count):
        check = ColorCheck(*calibrate_color_check([clip[first_frame:] for clip in sidewalk_clips[start:][:clip_count]]))
        validate_env_colors(EnvSettings(), check, FramePreprocessor())
        assert check.has_match


def test_uniform_clips_need_a_closer_match_than_varied_clips():
    gray = torch.full((4, 8, 8, 3), 73, dtype=torch.uint8)
    striped = gray.clone()
    striped[:, :, :2] = 255
    for clips, expected in (([gray] * 5, False), ([gray] * 4 + [striped // 2], True)):
        check = ColorCheck(*calibrate_color_check(clips))
        check.update(striped)
        assert check.has_match == expected


def test_training_rejects_clips_of_another_task(smann, demos_directory, get_cli_error):
    smann.save("fit")
    for source in ("--smann=fit", f"--demos={demos_directory}"):
        assert MISMATCH in get_cli_error(rl.main, "ppo", source)


def test_score_warns_only_about_a_clip_of_another_task(smann, sidewalk_clips, capsys):
    smann.save("fit")
    for frames, expected in ((synthetic.make_clips(seed=9)[0].frames, False), (sidewalk_clips[0].numpy(), True)):
        np.save("clip.npy", frames)
        score.main(["fit", "clip.npy", "--video=false"])
        assert (MISMATCH in capsys.readouterr().err) == expected


def test_wrapper_and_transform_warn_once_about_another_task(smann):
    with pytest.warns(UserWarning, match=MISMATCH) as records:
        step_wrapper(toy_envs.ColorBanditEnv(), smann, 20)
        env = GymWrapper(gym.make("vclight/Sidewalk-v0"), categorical_action_encoding=True)
        TransformedEnv(env, vclight.VicariousReward(smann)).rollout(260, break_when_any_done=False)
    assert sum(MISMATCH in str(record.message) for record in records) == 2


@pytest.mark.filterwarnings(f"error:.*{MISMATCH}")
def test_wrapper_accepts_its_own_task_with_or_without_stored_calibration(smann):
    step_wrapper(toy_envs.ClipPlaybackEnv(), smann, 260)
    step_wrapper(gym.make("vclight/Sidewalk-v0"), vclight.load_smann(REPOSITORY_ROOT / "tests/stored/v1/finished"), 260)
