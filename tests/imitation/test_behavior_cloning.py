import numpy as np
import torch

from vclight import make_batched_env
from vclight.frames.preprocessing import FramePreprocessor
from vclight.imitation.behavior_cloning import compute_motion_features, infer_actions


def test_64_random_steps_suffice_to_infer_held_out_actions():
    torch.manual_seed(0)
    steps = make_batched_env("vclight/Sidewalk-v0", 8).rollout(48, break_when_any_done=False).transpose(0, 1).flatten()
    motion = compute_motion_features(*(FramePreprocessor()(steps[key]) for key in ("pixels", ("next", "pixels"))))
    inferred_actions = infer_actions(motion[:64], steps["action"][:64], motion[64:], 3)
    assert np.mean((inferred_actions == steps["action"][64:]).numpy()) > 0.85
