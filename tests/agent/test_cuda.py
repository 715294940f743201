import copy

import gymnasium as gym
import pytest
import torch
from tensordict import TensorDict

from tests.support import synthetic
from vclight import load_policy, load_smann, pipeline
from vclight.agent.networks import ActorCritic, Architecture
from vclight.agent.ppo import PPO
from vclight.agent.settings import PPOSettings
from vclight.envs.observations import ObservationLayout
from vclight.settings import RunSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

BANDIT_SETTINGS = {
    "env.id": "tests.support.toy_envs:ColorBandit-v0",
    "env.workers": 1,
    "ppo.total_steps": 5120,
    "ppo.eval_episodes": 20,
}


@pytest.mark.parametrize("space", [gym.spaces.Discrete(3), gym.spaces.Box(-1, 1, (2,))])
def test_cuda_updates_match_cpu_updates_with_annealing_and_a_reload(space, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)
    initial_network = ActorCritic(Architecture(frame_size=16), ObservationLayout(), space)
    with torch.no_grad():
        steps = initial_network(
            TensorDict(pixels=torch.randint(256, (101, 16, 16, 3), dtype=torch.uint8), batch_size=[101])
        )
    steps["advantage"], steps["value_target"] = torch.randn(2, 101, 1)
    weight_changes = []
    for device in ("cpu", "cuda"):
        ppo = PPO(copy.deepcopy(initial_network).to(device), PPOSettings(minibatch=50, anneal=True, learning_rate=1e-4))
        torch.manual_seed(1)
        for progress in (0, 0.3, 0.6, 0.9):
            ppo.update_schedules(progress)
            ppo.optimize_policy(steps)
            if progress == 0.3:
                ppo.load_state_dict(copy.deepcopy(ppo.state_dict()))
        ppo.sync_rollout_network()
        pairs = zip(ppo.rollout_network.parameters(), initial_network.parameters(), strict=True)
        weight_changes.append(torch.cat([(final - initial).detach().flatten() for final, initial in pairs]))
    assert (weight_changes[0] - weight_changes[1]).norm() < 0.02 * weight_changes[0].norm()


@pytest.mark.parametrize(
    "settings",
    [{}, {"experience": False}, {"policy.imitate": True}, {"env.kwargs.continuous": True, "policy.past_actions": 1}],
)
def test_pipeline_runs_on_cuda_and_its_files_load_on_the_cpu(demos_directory, settings):
    cuda_settings = {"demos": str(demos_directory), "device": "cuda", "model.steps": 20, "unlike_footage": True}
    result = pipeline.train(RunSettings.parse(BANDIT_SETTINGS | cuda_settings | settings))
    assert result.summary["env_steps"] == 5120 and (result.output_directory / "video.mp4").exists()
    assert result.summary["solved_at_steps"] or "policy.imitate" in settings  # The clips show another task.
    assert load_policy(result.output_directory).network.device.type == "cpu"
    frames = synthetic.make_clips()[0].frames
    cpu_fear, cuda_fear = (load_smann(result.output_directory, device).score(frames).fear for device in ("cpu", "cuda"))
    assert torch.allclose(cpu_fear, cuda_fear, atol=0.02)
