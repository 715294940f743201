import copy
from contextlib import closing

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchrl.collectors import Collector
from torchrl.envs import GymEnv, GymWrapper, SerialEnv, TransformedEnv, check_env_specs

from tests.support import synthetic, toy_envs
from tests.support.cue_experiments import make_rollout
from vclight import Demonstration, VclightError, VicariousReward, make_batched_env
from vclight.reward.computation import RewardComputer
from vclight.reward.rules import compute_gated_reward
from vclight.smann.mutable import MutableSMANN


def collect_rollout(transform):
    with closing(make_batched_env("tests.support.toy_envs:ClipPlayback-v0", 4, workers=1)) as base_env:
        return TransformedEnv(base_env, transform).rollout(30, break_when_any_done=False)


def split_episodes(env_steps, key="pixels"):
    """Yield the frames, from reset to terminal frame, and the `next` entries of each episode in `env_steps`."""
    start = 0
    for end in env_steps["next", "done"][:, 0].nonzero()[:, 0].tolist():
        steps = env_steps[start : end + 1]
        yield torch.cat([steps[key][:1], steps["next", key]]), steps["next"]
        start = end + 1


def compute_values(smann, frames):
    scores = smann.score(frames)
    return 3 * scores.hope - scores.fear


WEIGHTS = {"fear_weight": 1, "hope_weight": 3}


def test_gated_reward_sums_classes_above_the_threshold():
    confidence = torch.tensor([[0.7, 0.1, 0.2], [0.3, 0.3, 0.4], [0.25, 0.75, 0.0]])
    rewards = compute_gated_reward(confidence, torch.tensor([-2.0, 0.0, 1.0]), threshold=0.25)
    assert rewards.tolist() == pytest.approx([-1.4, -0.6 + 0.4, 0])


def test_each_episode_is_rewarded_as_if_scored_alone(smann):
    """Covers partial resets, terminal frames, termination and truncation, and Eq. 1."""
    rollout = collect_rollout(VicariousReward(smann, alpha=0.5, **WEIGHTS))
    outcomes = set()
    for env_steps in rollout:
        for frames, steps in split_episodes(env_steps):
            expected = compute_values(smann, frames).diff()[:, None]
            torch.testing.assert_close(steps["vicarious_reward"], expected, atol=1e-4, rtol=0)
            torch.testing.assert_close(steps["reward"], 2 + 0.5 * expected, atol=1e-4, rtol=0)
            outcomes.add((bool(steps["terminated"][-1]), float(expected.sum()) < 0))
    assert {(True, True), (False, False)} <= outcomes
    assert (rollout["next", "extrinsic_reward"] == 2).all()


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=1, max_size=8))
def test_reset_of_one_environment_does_not_affect_the_others(smann, resets):
    frames = torch.from_numpy(synthetic.make_clips()[0].frames).expand(3, -1, -1, -1, -1).transpose(0, 1)
    computer = RewardComputer.from_options(smann, "goal_gradient", WEIGHTS)
    starts = [0, 0, 0]
    computer.reset(frames[0])
    for step, mask in enumerate(resets, 1):
        expected = [compute_values(smann, frames[start : step + 1, 0]).diff()[-1].item() for start in starts]
        assert computer.step(frames[step], torch.zeros(3)).total.tolist() == pytest.approx(expected, abs=1e-4)
        computer.reset(frames[step], torch.tensor(mask).nonzero()[:, 0])
        starts = [step if reset else start for reset, start in zip(mask, starts, strict=True)]


@pytest.mark.parametrize("batched", [False, True])
def test_transform_supports_torchrl_environments(smann, batched):
    def create_env():
        return GymWrapper(toy_envs.ClipPlaybackEnv(), categorical_action_encoding=True)

    base_env = SerialEnv(2, create_env) if batched else create_env()
    env = TransformedEnv(base_env, VicariousReward(smann, pixels_key="pixels", **WEIGHTS))
    check_env_specs(env)
    rollout = env.rollout(20, break_when_any_done=False)
    for frames, steps in split_episodes(rollout[0] if batched else rollout):
        torch.testing.assert_close(
            steps["vicarious_reward"][:, 0], compute_values(smann, frames).diff(), atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("step_count", [1, 2, 10])
def test_postproc_rewards_equal_transform_rewards(smann, step_count):
    expected = collect_rollout(VicariousReward(smann, scale_extrinsic=True))["next"]
    with closing(make_batched_env("tests.support.toy_envs:ClipPlayback-v0", 4, workers=1)) as env:
        collector = Collector(
            env,
            frames_per_batch=4 * step_count,
            total_frames=120,
            postproc=VicariousReward(smann, scale_extrinsic=True),
        )
        env.set_seed(0)
        collector.reset()
        actual = torch.cat([rollout["next"].clone() for rollout in collector], 1)
    for key in ("reward", "extrinsic_reward", "vicarious_reward"):
        torch.testing.assert_close(actual[key], expected[key], atol=1e-4, rtol=0)


def test_higher_threshold_gates_more_rewards(smann):
    actual = [
        collect_rollout(VicariousReward(smann, "gated", threshold=threshold))[
            "next", "vicarious_reward"
        ].count_nonzero()
        for threshold in (0.01, 0.6, 1.0)
    ]
    assert actual[0] > actual[1] > actual[2] == 0


def test_ungated_reward_is_negated_fear(smann):
    for frames, steps in split_episodes(collect_rollout(VicariousReward(smann, "ungated"))[0]):
        torch.testing.assert_close(steps["vicarious_reward"][:, 0], -smann.score(frames).fear[1:], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"rule": "none"}, 2),
        ({"rule": "none", "cap_extrinsic": 0.5}, 0.5),
        ({"rule": "constant", "constant": -0.25, "alpha": 2}, 1.5),
        ({"rule": "constant", "constant": 0.25, "extrinsic": False}, 0.25),
    ],
)
def test_constant_rules_need_no_smann(options, expected):
    assert collect_rollout(VicariousReward(None, **options))["next", "reward"].unique().tolist() == [expected]


@pytest.mark.parametrize("unit", [0.001, 1000.0])
@pytest.mark.parametrize(("options", "max_return"), [({}, 1.99), ({"scale_discount": 0.5}, 1.5)])
def test_scaling_divides_by_the_largest_discounted_return_so_far(unit, options, max_return):
    computer = RewardComputer.from_options(None, "none", {"scale_extrinsic": True} | options)
    frames = torch.zeros(1)
    computer.reset(frames)
    actual = [computer.step(frames, torch.tensor([reward * unit])).total.item() for reward in (0, 1, 1, -1)]
    assert actual == pytest.approx([0, 1, 1 / max_return, -1 / max_return])


def test_smann_is_unchanged_by_rollouts_and_train_mode(smann):
    expected = copy.deepcopy(smann.network.state_dict())
    transform = VicariousReward(smann).train()
    assert not collect_rollout(transform)["next", "reward"].requires_grad and not list(transform.parameters())
    torch.testing.assert_close(smann.network.state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("has_new_encoder", [False, True])
def test_change_of_the_smann_does_not_appear_as_reward(smann, has_new_encoder):
    adapted = MutableSMANN(smann)
    transform = VicariousReward(adapted, checks_colors=False, writes_smann_output=True)
    frames = torch.from_numpy(synthetic.make_clips()[0].frames[[0] * 4])
    previous = transform(make_rollout(frames, ends_episode=False))["next", "smann"]
    adapted.network.residual_memory.update_values(previous["residual_key"][0, :1], np.array([[1.0, 0]]), 1)
    if has_new_encoder:
        adapted.network.encoder.projection.weight.neg_()
    transform.set_smann(adapted, has_new_encoder=has_new_encoder)
    actual = transform(make_rollout(frames))["next"]
    assert (actual["smann", "fear"] - previous["fear"]).abs().min() > 0.01
    assert actual["smann", "fear"][0].tolist() == pytest.approx(adapted.score(frames).fear[1:].tolist(), abs=1e-4)
    assert actual["vicarious_reward"].abs().max() < 1e-5


def test_invalid_arguments_raise_errors_that_name_the_remedy(smann):
    with pytest.raises(VclightError, match="no effect"):
        VicariousReward(smann, threshold=0.5)
    with pytest.raises(VclightError, match="load_smann"):
        VicariousReward(None)
    with pytest.raises(VclightError, match="from_pixels"):
        TransformedEnv(GymEnv("CartPole-v1"), VicariousReward(smann)).reset()


def test_default_hope_weight_is_zero_unless_frames_show_progress(fit_toy_smann, smann):
    rng = np.random.default_rng(0)
    constant_clips = [Demonstration(synthetic.make_fade(0 * synthetic.RED, 40, rng), 1.0) for _ in range(6)]
    unskilled_smann = fit_toy_smann([*synthetic.make_clips(good=0), *constant_clips]).smann
    assert smann.hope_skill > 0.7 and abs(unskilled_smann.hope_skill) < 0.3
    for model, weight in ((smann, 3), (unskilled_smann, 0)):
        actual, expected = (
            collect_rollout(VicariousReward(model, hope_weight=w))["next", "reward"] for w in (None, weight)
        )
        assert torch.equal(actual, expected)
