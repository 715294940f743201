from contextlib import closing
from functools import partial

import gymnasium as gym
import pytest
import torch
from torchrl.envs import EnvBase, check_env_specs

from tests.support.toy_envs import ColorBanditEnv
from vclight import VclightError, make_batched_env
from vclight.envs.batched import limit_torch_threads
from vclight.envs.outcomes import ReportSuccess, classify_outcome
from vclight.utils.device import use_torch_threads

LIGHTWEIGHT_ENV_ID = "tests.support.hanging_env:Hanging-v0"  # Its workers import no torch. Only `step` hangs.


@pytest.mark.parametrize("env_id", ["vclight/Sidewalk-v0", "MiniWorld-Sidewalk-v0", "vclight/CarRacing-v0"])
def test_environments_pass_check_env_specs(env_id):
    with closing(make_batched_env(env_id, 2, workers=1)) as env:
        check_env_specs(env)


def test_rollout_does_not_depend_on_the_worker_count():
    gym.register("OnlyKnownHere-v0", "tests.support.toy_envs:ClipPlaybackEnv")
    rollouts = []
    for workers in (1, 3):
        with closing(make_batched_env("OnlyKnownHere-v0", 5, seed=1, workers=workers)) as env:
            rollouts.append(env.rollout(20, break_when_any_done=False).exclude("action"))
    assert (rollouts[0] == rollouts[1]).all()
    assert 0 < rollouts[0]["next", "done"].sum(0).max() < 5


def test_later_steps_do_not_overwrite_the_frames_of_a_rollout():
    with closing(make_batched_env("vclight/Sidewalk-v0", 2)) as env:
        frames = env.rollout(5, lambda *_: torch.zeros(2, dtype=torch.long))["pixels"]
    assert len(frames.flatten(0, 1).unique(dim=0)) == 10


@pytest.mark.filterwarnings("ignore:The observation has no")
@pytest.mark.parametrize(("workers", "expected"), [(1, 2), (2, 1)])
def test_torch_threads_are_limited_only_beside_worker_processes(workers, expected):
    env = make_batched_env(LIGHTWEIGHT_ENV_ID, 2, workers=workers)
    with closing(env), use_torch_threads(2), limit_torch_threads(env):
        assert torch.get_num_threads() == expected


@pytest.mark.filterwarnings("ignore:The observation has no")
def test_killed_worker_raises_an_error():
    with closing(make_batched_env(LIGHTWEIGHT_ENV_ID, 2, workers=2)) as env:
        env._worker_pool._workers[0].process.kill()
        with pytest.raises(VclightError, match="process died"):
            env.reset()


def test_death_penalty_applies_only_to_deaths():
    with closing(make_batched_env("tests.support.toy_envs:ColorBandit-v0", 16, workers=1, death_penalty=7)) as env:
        next_tensordict = env.rollout(1)["next"]
    assert set(next_tensordict["reward"][next_tensordict["success"]].tolist()) == {1}
    assert set(next_tensordict["reward"][~next_tensordict["success"]].tolist()) == {-7}


@pytest.mark.parametrize(
    ("rule", "step_result", "expected"),
    [
        ("info", (0, True, False, {"is_success": True}), "success"),
        ("info", (1, True, False, {}), "death"),
        ("positive_reward", (1, True, False, {}), "success"),
        ("positive_reward", (0, True, True, {}), "death"),
        ("positive_reward", (1, False, True, {}), "timeout"),
        ("terminated", (-1, True, False, {}), "success"),
        ("survived", (1, True, False, {}), "death"),
        ("survived", (0, False, True, {}), "success"),
    ],
)
def test_success_rule_determines_the_outcome(rule, step_result, expected):
    env = ColorBanditEnv()
    env.step = lambda _: (None, *step_result)
    *_, terminated, _, info = ReportSuccess(env, rule).step(0)
    assert classify_outcome(info["is_success"], terminated) == expected


def test_step_and_maybe_reset_equals_the_torchrl_implementation():
    with closing(make_batched_env("tests.support.toy_envs:ClipPlayback-v0", 3, workers=1)) as env:
        rollouts = []
        for step in (env.step_and_maybe_reset, partial(EnvBase.step_and_maybe_reset, env)):
            env.set_seed(0)
            current = env.reset()
            transitions = []
            for _ in range(20):
                transition, current = step(current.set("action", torch.zeros(3, dtype=torch.long)))
                transitions.append(transition.clone())
            rollouts.append(torch.stack(transitions))
    assert (rollouts[0] == rollouts[1]).all() and rollouts[0]["next", "done"].any()
