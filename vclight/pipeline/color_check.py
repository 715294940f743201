"""The color check of an environment against the clips, before training."""

import sys

import numpy as np

from vclight.demos.episode_recorder import EpisodeRecorder
from vclight.demos.settings import RecordSettings
from vclight.envs.settings import EnvSettings
from vclight.frames.color_histogram import UNCALIBRATED_MIN_OVERLAP, ColorCheck
from vclight.frames.preprocessing import FramePreprocessor
from vclight.utils.errors import VclightError

_MAX_EPISODES = 24
_MAX_EPISODE_FRAMES = 16


def validate_env_colors(env: EnvSettings, check: ColorCheck, preprocessor: FramePreprocessor) -> None:
    """Take random actions in `env` until a frame, after `preprocessor`, passes `check`.

    If none does, raise, or only warn if the overlap is at least `UNCALIBRATED_MIN_OVERLAP`.
    """
    with EpisodeRecorder(env, RecordSettings(), "random") as recorder:
        recorder.env.action_space.seed(0)
        for seed in range(_MAX_EPISODES):
            recorder.reset(seed)
            while not recorder.outcome and len(recorder.frames) < _MAX_EPISODE_FRAMES:
                recorder.step(recorder.env.action_space.sample())
            check.update(preprocessor(np.stack(recorder.frames)))
            if check.has_match:
                return
    message = (
        f"{check.format_mismatch(env.id)} Check --env.id, --env.watch and the camera. "
        "For video from another source, add --unlike_footage, or fit with --model.pretrained."
    )
    if check.overlap < UNCALIBRATED_MIN_OVERLAP:
        raise VclightError(message)
    print(f"Warning: {message}", file=sys.stderr)
