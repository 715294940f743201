import copy

import gymnasium as gym
import pytest
import torch
from tensordict import TensorDict

from vclight import VclightError
from vclight.agent.networks import ActorCritic, Architecture
from vclight.agent.ppo import PPO
from vclight.agent.settings import PPOSettings
from vclight.envs.observations import ObservationLayout

ACTION_SPACES = [gym.spaces.Discrete(3), gym.spaces.Box(-1, 1, (2,))]


def make_network(action_space=ACTION_SPACES[0]):
    torch.manual_seed(0)
    return ActorCritic(Architecture(frame_size=16), ObservationLayout(), action_space)


def take_reference_step(network, optimizer, steps, entropy_coefficient):
    """One full-batch step on the loss of Schulman et al. (2017), without TorchRL. Return the metrics."""
    features = network.extract_features(steps)
    distribution = network.actor.get_distribution(features)
    log_ratio = distribution.log_prob(steps["action"]) - steps["action_log_prob"]
    ratio = log_ratio.exp()
    advantage = (steps["advantage"][:, 0] - steps["advantage"].mean()) / steps["advantage"].std()
    metrics = {
        "loss_objective": -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean(),
        "loss_critic": 0.5 * (network.critic(features) - steps["value_target"]).square().mean(),
        "entropy": distribution.entropy().mean(),
        "kl_approx": -log_ratio.mean(),
        "clip_fraction": ((ratio - 1).abs() > 0.2).float().mean(),
    }
    optimizer.zero_grad()
    (metrics["loss_objective"] + metrics["loss_critic"] - entropy_coefficient * metrics["entropy"]).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
    optimizer.step()
    return {f"ppo/{key}": value.item() for key, value in metrics.items()}


@pytest.mark.parametrize("action_space", ACTION_SPACES)
def test_weights_and_mean_metrics_match_a_reference_with_duplicate_frames_annealing_and_reloads(action_space):
    initial_network = make_network(action_space)
    network = copy.deepcopy(initial_network)
    reference_network = copy.deepcopy(initial_network)
    ppo = PPO(network, PPOSettings(minibatch=60, epochs=3, anneal=True, learning_rate=3e-3, entropy=1))
    optimizer = torch.optim.Adam(reference_network.parameters(), eps=1e-5)
    for progress in (0, 0.5, 0.9):
        frames = torch.randint(256, (20, 16, 16, 3), dtype=torch.uint8)[torch.randint(20, (60,))]
        with torch.no_grad():
            steps = initial_network(TensorDict(pixels=frames, batch_size=[60]))
        steps["advantage"], steps["value_target"] = torch.randn(2, 60, 1)
        ppo.update_schedules(progress)
        metrics = ppo.optimize_policy(steps)
        ppo.load_state_dict(copy.deepcopy(ppo.state_dict()))

        optimizer.param_groups[0]["lr"] = 3e-3 * (1 - progress)
        epochs = [take_reference_step(reference_network, optimizer, steps, 1 - progress) for _ in range(3)]
        assert metrics == pytest.approx({key: sum(epoch[key] for epoch in epochs) / 3 for key in epochs[0]}, abs=1e-3)
    networks = network, reference_network, initial_network
    for actual, expected, initial in zip(*(each.parameters() for each in networks), strict=True):
        assert (actual - expected).norm() < 0.01 * (expected - initial).norm()


@pytest.mark.parametrize("action_space", ACTION_SPACES)
def test_samples_follow_the_distribution_that_the_loss_uses(action_space):
    actor = make_network(action_space).actor
    features = 100 * torch.randn(128)
    actions, log_probs = actor.sample(features.expand(20_000, -1))
    distribution = actor.get_distribution(features)
    assert torch.allclose(log_probs, distribution.log_prob(actions), atol=1e-4)
    assert -log_probs.mean().item() == pytest.approx(distribution.entropy().item(), abs=0.03)


def make_column(*values):
    return torch.tensor(values).view(1, -1, 1)


def test_advantage_bootstraps_from_the_terminal_frame_after_truncation_and_from_zero_after_termination():
    network = make_network()
    ppo = PPO(network, PPOSettings(gamma=0.5, gae_lambda=0.5))
    network.extract_features = lambda observations: observations["pixels"]
    network.critic.forward = lambda features: features
    next_step = {
        "pixels": make_column(2.0, 8.0, 6.0, 10.0),
        "reward": make_column(1.0, 1.0, 1.0, 1.0),
        "done": make_column(False, True, True, False),
        "terminated": make_column(False, False, True, False),
    }
    rollout = TensorDict({"state_value": make_column(1.0, 2.0, 3.0, 4.0), "next": next_step}, [1, 4])
    ppo.estimate_advantage(rollout)
    # The TD errors are 1 + 1 - 1, then 1 + 4 - 2 at the truncation, 1 - 3 at the termination, and 1 + 5 - 4.
    assert rollout["advantage"].flatten().tolist() == [1 + 0.25 * 3, 3, -2, 2]


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [((1.0, 2.0, 3.0, 4.0), 1), ((2.0, 4.0, 6.0, 8.0), 0.75), ((4.0, 3.0, 2.0, 1.0), -3), ((2.0,) * 4, None)],
)
def test_explained_variance_compares_values_with_returns(rewards, expected):
    """Every step terminates, so its return is its reward."""
    network = make_network()
    pixels = torch.zeros(4, 16, 16, 3, dtype=torch.uint8)
    with torch.no_grad():
        rollout = network(TensorDict(pixels=pixels, batch_size=[4])).unsqueeze(0).clone()
    done = make_column(*[True] * 4)
    rollout["state_value"] = make_column(1.0, 2.0, 3.0, 4.0)
    rollout["next"] = {"pixels": pixels[None], "reward": make_column(*rewards), "done": done, "terminated": done}
    metrics = PPO(network, PPOSettings(minibatch=4)).update_policy(rollout)
    assert metrics.get("ppo/explained_variance") == pytest.approx(expected)


def test_auxiliary_loss_is_minimized_and_reset_restores_the_initial_state():
    network = make_network()
    ppo = PPO(network, PPOSettings(learning_rate=0.01), auxiliary_loss=lambda: -network.critic.bias.sum())
    for _ in range(2):
        ppo.optimize_auxiliary_loss(5)
        # Under a constant gradient, each Adam step has the size of the learning rate.
        assert network.critic.bias.item() == pytest.approx(0.05, rel=1e-3)
        ppo.reset_policy()
        assert network.critic.bias.item() == 0 and not ppo.optimizer.state


@pytest.mark.parametrize("source", ["features", "value_target"])
def test_nan_raises_a_clear_error_before_it_reaches_the_heads(source):
    network = make_network()
    with torch.no_grad():
        steps = network(TensorDict(pixels=torch.zeros(4, 16, 16, 3, dtype=torch.uint8), batch_size=[4]))
        steps["advantage"], steps["value_target"] = torch.randn(2, 4, 1)
        (network.encoder.projection.bias if source == "features" else steps["value_target"]).fill_(torch.nan)
    with pytest.raises(VclightError, match="no longer finite"):
        PPO(network, PPOSettings(minibatch=2)).optimize_policy(steps)
    assert network.actor.head.weight.isfinite().all() and network.critic.weight.isfinite().all()
