import pytest
import torch
from tensordict import TensorDict

from vclight.adaptation.deaths import DeathDetector
from vclight.adaptation.memory_updater import OUTCOME_KEY


def run_episode(detector, rewards, fear=0.0, hope=0.0, vicarious=0.0, terminated=True):
    """Run one episode, a step in each rollout. Return whether it is classified as a death, and its penalty."""
    for step, reward in enumerate(rewards, 1):
        done = step == len(rewards)
        row = {"done": done, "terminated": done and terminated, "extrinsic_reward": float(reward)}
        next_step = TensorDict({key: torch.tensor([[[value]]]) for key, value in row.items()}, [1, 1])
        next_step["reward"], next_step["vicarious_reward"] = torch.zeros(1, 1, 1), torch.full((1, 1, 1), vicarious)
        rollout = TensorDict(next=next_step, action=torch.zeros(1, 1, dtype=torch.long), batch_size=[1, 1])
        penalty = detector.find(rollout, torch.tensor([[fear]]), torch.tensor([[hope]]), worst=-1)
    return rollout[OUTCOME_KEY, "died"].item(), penalty.item()


def test_unrewarded_death_is_penalized_down_to_peak_fear():
    assert run_episode(DeathDetector(1), [0, 0], vicarious=0.25) == (True, -1.5)
    assert run_episode(DeathDetector(1), [0, 0], vicarious=-1.0) == (True, 0)
    assert run_episode(DeathDetector(1), [0, 0], vicarious=0.25, terminated=False) == (False, 0)
    run_episode(rewarded_detector := DeathDetector(1), [1] * 9, terminated=False)
    assert run_episode(rewarded_detector, [1, 1], vicarious=0.25) == (True, 0)


@pytest.mark.parametrize(
    ("previous_rewards", "rewards", "scores", "is_death"),
    [
        ([0, 1], [0, 0], {"hope": 1.0}, True),
        ([0, 1], [0, 0.2], {}, False),  # A slow success.
        ([1] * 9, [1, 1], {}, True),  # A pole that falls.
        ([-1] * 9, [-1, -1], {"hope": 0.3}, False),  # A car that reaches the top of its hill.
        ([-1] * 9, [-1, -1], {"fear": 0.6}, True),
        ([0], [0, 0], {"hope": 0.9}, False),  # A task without rewards.
    ],
)
def test_success_is_not_classified_as_death(previous_rewards, rewards, scores, is_death):
    run_episode(detector := DeathDetector(1), previous_rewards, terminated=False)
    assert run_episode(detector, rewards, **scores)[0] == is_death


@pytest.mark.parametrize(
    ("rewards", "fear_at_death", "is_misled", "added"),
    [
        ([1, 1, 1, 1], 1.0, False, 0),  # Fear averages 1 at the deaths, and 0.2 over all steps.
        ([1, 1, 1, 1], 0.1, True, -0.25),
        ([2, -1, 2, 1], 0.1, True, -1.25),
        ([0, 0, 0, 1], 0.1, False, 0),  # Without the clips, nothing would show the way.
    ],
)
def test_low_fear_ratio_disables_vicarious_reward_when_extrinsic_reward_is_dense(
    rewards, fear_at_death, is_misled, added
):
    run_episode(detector := DeathDetector(1), rewards * 50, fear=0.1, terminated=False)
    for _ in range(5):
        assert not detector.fear_misleads
        run_episode(detector, rewards + rewards[:1], fear=fear_at_death)
    assert detector.fear_misleads == is_misled
    assert run_episode(detector, rewards + rewards[:1], fear=fear_at_death, vicarious=0.25) == (True, added)
