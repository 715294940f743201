import pytest
import torch

from tests.support import toy_envs
from tests.support.run_records import read_run_record
from vclight import load_policy, load_smann, pipeline
from vclight.settings import RunSettings

BANDIT_SETTINGS = {
    "env.id": "tests.support.toy_envs:ColorBandit-v0",
    "env.workers": 1,
    "ppo.total_steps": 5120,
    "ppo.eval_episodes": 0,
}


def train_agent(settings):
    return pipeline.train(RunSettings.parse(BANDIT_SETTINGS | settings))


def read_episodes(result):
    return read_run_record(result.output_directory)[0]


def assert_policy_solves_bandit(result, env):
    policy = load_policy(result.output_directory, greedy=True)
    for seed in range(8):
        policy.reset()
        assert env.step(policy(env.reset(seed=seed)[0]))[-1]["is_success"]


@pytest.mark.parametrize("continuous", [False, True])
def test_ppo_solves_the_color_bandit(continuous):
    result = train_agent({"reward.rule": "none", "env.kwargs.continuous": continuous})
    assert result.summary["solved_at_steps"] is not None
    assert_policy_solves_bandit(result, toy_envs.ColorBanditEnv(continuous))


def test_policy_reads_a_vector_while_the_reward_reads_rendered_frames(smann):
    smann.save("fit")
    settings = {"env.id": "tests.support.toy_envs:VectorBandit-v0", "policy.past_actions": 1, "ppo.eval_episodes": 20}
    result = train_agent(settings | {"smann": "fit", "unlike_footage": True})
    assert result.summary["eval"]["success_rate"] >= 0.9 and float(read_episodes(result)[0]["vicarious"]) != 0
    assert_policy_solves_bandit(result, toy_envs.VectorBanditEnv())


def test_episodes_are_equal_for_equal_seeds_and_differ_otherwise():
    settings = {"env.id": "vclight/Sidewalk-v0", "record.good": 1, "record.bad": 1, "model.steps": 5}
    settings |= {"ppo.envs": 8, "ppo.minibatch": 128, "ppo.total_steps": 1280}
    first, repeated, other = (read_episodes(train_agent(settings | {"seed": seed})) for seed in (1, 1, 2))
    assert first == repeated != other


@pytest.mark.parametrize("warm_start", [True, False])
def test_warm_start_copies_the_encoder_and_leaves_the_smann_unchanged(smann, warm_start):
    smann.save("fit")
    settings = {"smann": "fit", "unlike_footage": True, "ppo.total_steps": 1, "ppo.learning_rate": 1e-5}
    run_directory = train_agent(settings | {"policy.warm_start": warm_start}).output_directory
    smann_weight = smann.network.encoder.projection.weight
    policy_weight = load_policy(run_directory).network.encoder.projection.weight
    assert (0 < (policy_weight - smann_weight).abs().max() < 1e-3) == warm_start
    assert torch.equal(load_smann(run_directory).network.encoder.projection.weight, smann_weight)


def test_fixed_policy_is_not_trained():
    turning = train_agent({"env.id": "vclight/Sidewalk-v0", "reward.rule": "none", "policy.fixed": 0})
    assert {(episode["length"], episode["outcome"]) for episode in read_episodes(turning)} == {("150", "timeout")}
    random = train_agent({"reward.rule": "none", "policy.fixed": "random"})
    assert 400 < [episode["outcome"] for episode in read_episodes(random)[-1000:]].count("success") < 600


def test_training_stops_at_the_episode_limit():
    result = train_agent({"reward.rule": "none", "ppo.episodes": 70})
    assert len(read_episodes(result)) == result.summary["episodes"] == 70
