import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from vclight import VclightError
from vclight.envs.sidewalk.demonstrator import SidewalkDemonstrator
from vclight.envs.sidewalk.upstream import make_upstream_sidewalk, read_state
from vclight.frames.preprocessing import FramePreprocessor


@pytest.fixture(scope="module")
def upstream():
    with make_upstream_sidewalk() as env:
        yield env


def test_dynamics_rewards_and_frames_match_upstream(upstream):
    env = gym.make("vclight/Sidewalk-v0")
    rng = np.random.default_rng(0)
    outcomes = set()
    differences = []
    for seed in range(24):
        frame, _ = env.reset(seed=seed)
        upstream.reset(seed=seed)
        demonstrator = SidewalkDemonstrator(env, rng, "good" if seed % 3 else "bad")
        while True:
            action = rng.choice(3, p=[0.2, 0.2, 0.6]) if seed % 3 == 2 else demonstrator(frame)
            frame, *result = env.step(action)
            upstream_frame, *upstream_result = upstream.step(action)
            assert result == upstream_result
            np.testing.assert_allclose(env.unwrapped.state, read_state(upstream.unwrapped), atol=1e-9)
            differences.append((FramePreprocessor()(frame).float() - FramePreprocessor()(upstream_frame)).abs().mean())
            if result[1] or result[2]:
                outcomes.add((result[1], result[3]["is_success"]))
                break
    assert outcomes == {(True, True), (True, False), (False, False)}
    assert np.mean(differences) < 7 and np.max(differences) < 15


def test_environments_pass_check_env(upstream):
    check_env(gym.make("vclight/Sidewalk-v0").unwrapped)
    check_env(upstream.unwrapped, skip_render_check=True)


def test_vector_env_equals_sync_vector_env():
    vector_env, sync_env = (gym.make_vec("vclight/Sidewalk-v0", 4, mode) for mode in ("vector_entry_point", "sync"))
    np.testing.assert_array_equal(vector_env.reset(seed=3)[0], sync_env.reset(seed=3)[0])
    for actions in np.random.default_rng(0).choice(3, (320, 4), p=[0.2, 0.2, 0.6]):
        for actual, expected in zip(vector_env.step(actions)[:4], sync_env.step(actions)[:4], strict=True):
            np.testing.assert_array_equal(actual, expected)


def test_missing_opengl_names_the_packages_to_install(monkeypatch):
    def raise_import_error(*_, **__):
        raise ImportError('Library "EGL" not found.')

    monkeypatch.setattr(gym, "make", raise_import_error)
    with pytest.raises(VclightError, match=r"EGL.*apt-get install libegl1"):
        make_upstream_sidewalk()
