import io

import pytest
import torch
from tensordict import TensorDict

from vclight.agent.episode_log import EpisodeLog


def make_rollout(*outcomes_by_env):
    """Build a rollout from a string for each environment: s is a success, d a death, and . any other step."""
    success, death = (torch.tensor([[[step == code] for step in row] for row in outcomes_by_env]) for code in "sd")
    rewards = {"extrinsic_reward": success.float(), "vicarious_reward": torch.full(success.shape, 0.5)}
    next_step = {"done": success | death, "terminated": success | death, "success": success, **rewards}
    return TensorDict({"next": next_step}, success.shape[:2])


def test_solved_is_the_first_step_with_90_successes_in_100_episodes():
    log = EpisodeLog(io.StringIO(), env_count=1)
    log.record_rollout(make_rollout("d" * 20 + "s" * 100 + "d"))
    summary = log.get_summary()
    assert (summary["solved_at_steps"], summary["deaths_before_solved"], summary["deaths"]) == (110, 20, 21)


def test_solved_requires_a_finished_episode_in_every_environment():
    file = io.StringIO()
    log = EpisodeLog(file, env_count=2)
    log.record_rollout(make_rollout("s" * 130, "." * 119 + "d" + "." * 10))
    summary = log.get_summary()
    assert (summary["solved_at_steps"], summary["deaths_before_solved"]) == (240, 1)
    header, *lines = file.getvalue().splitlines()
    assert header == "episode,env_steps,seconds,length,extrinsic,vicarious,outcome"
    assert lines[120].startswith("121,240,") and lines[120].endswith(",120,0.0,60.0,death")


def test_objective_is_the_rolling_success_fraction_averaged_over_steps():
    log = EpisodeLog(io.StringIO(), env_count=1)
    log.record_rollout(make_rollout("ss.d"))
    assert log.get_summary()["objective"] == pytest.approx((0 + 1 + 2 + 2) / 100 / 4)
