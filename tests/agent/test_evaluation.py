from contextlib import closing

import pytest
import torch

from vclight import make_batched_env
from vclight.agent.evaluation import EvaluationEpisode, run_episodes, summarize_episodes


def test_each_environment_runs_a_fixed_quota_of_episodes():
    with closing(make_batched_env("tests.support.toy_envs:ClipPlayback-v0", 3, seed=5, workers=1)) as env:
        done = env.rollout(60, break_when_any_done=False)["next", "done"][..., 0]
        env.set_seed(5)
        episodes = run_episodes(env, lambda observations: torch.zeros(3, dtype=torch.long), 7)
    lengths = [row.nonzero()[:, 0].diff(prepend=torch.tensor([-1])).tolist() for row in done]
    assert [episode.length for episode in episodes] == [lengths[index % 3][index // 3] for index in range(7)]
    assert len(episodes[0].frames) == episodes[0].length + 1


def test_intervals_match_tabulated_wilson_and_t_values():
    episodes = [EvaluationEpisode(length, 0.0, "success" if length < 9 else "death") for length in range(1, 11)]
    metrics = summarize_episodes(episodes)
    success_interval = [metrics[f"success_rate{suffix}"] for suffix in ("", "_low", "_high")]
    assert success_interval == pytest.approx([0.8, 0.4902, 0.9433], abs=1e-4)
    assert metrics["length_high"] == pytest.approx(5.5 + 2.2622 * 3.0277 / 10**0.5, abs=1e-3)
