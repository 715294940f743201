import json
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch

import vclight
from tests.support.image_envs import ENV_ID, WRAPPERS, make_moving_bar
from vclight import export, rl
from vclight.envs.observations import ObservationLayout

FLAGS = [f"--env.id={ENV_ID}", "--env.workers=1", "--ppo.eval_episodes=0"]
PLAIN_PPO_FLAGS = [*FLAGS, "--reward.rule=none", "--policy.frame_size=16"]
LAYOUTS = [layout for layout in WRAPPERS if layout not in ("plain", "gray", "rgba")]


def get_reference_layout(layout):
    return "gray" if "gray" in layout else "plain"


def collect_rollout(**settings):
    with closing(vclight.make_batched_env(ENV_ID, 2, workers=1, **settings)) as env:
        return env.rollout(7, lambda *_: torch.zeros(2, dtype=torch.long), break_when_any_done=False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_batched_env_observes_the_newest_frame_and_the_whole_stack(layout):
    actual = collect_rollout(kwargs={"layout": layout})
    expected = collect_rollout(kwargs={"layout": get_reference_layout(layout)})
    assert "vector" not in actual and torch.equal(actual["next", "pixels"], expected["next", "pixels"])
    if "stack" in layout:
        expected_stack = torch.stack([expected["pixels"], expected["next", "pixels"]], 2)
        assert torch.equal(actual["next", "frame_stack"][:, :, -2:], expected_stack)


@pytest.mark.filterwarnings("ignore:.*do not match")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_wrapper_reward_and_recording_do_not_depend_on_the_layout(smann, layout):
    def collect_rewards(layout, **options):
        env = vclight.VicariousRewardWrapper(make_moving_bar(layout), smann, "ungated", **options)
        env.reset(seed=0)
        return [env.step(0)[1] for _ in range(3)]

    def record_frames(layout):
        vclight.record(ENV_ID, None, layout, env={"kwargs": {"layout": layout}}, good=1, bad=1)
        return [clip.frames for clip in vclight.read_demonstrations(layout)]

    expected = collect_rewards(get_reference_layout(layout))
    assert collect_rewards(layout) == expected and len(set(expected)) > 1
    if "gray" not in layout:
        assert collect_rewards(layout, frames=lambda image: image) == expected
    np.testing.assert_array_equal(record_frames(layout), record_frames(get_reference_layout(layout)))


def test_four_channels_are_rejected_until_their_meaning_is_set(smann):
    with pytest.raises(vclight.VclightError, match=r"--env\.image_channels"):
        collect_rollout(kwargs={"layout": "rgba"})
    with pytest.raises(vclight.VclightError, match="frames="):
        vclight.VicariousRewardWrapper(make_moving_bar("rgba"), smann)
    assert torch.equal(
        collect_rollout(kwargs={"layout": "rgba"}, image_channels=4)["pixels"], collect_rollout()["pixels"]
    )


def test_policy_learns_motion_from_a_frame_stack_and_exports():
    train_flags = ["--env.kwargs.layout=float_channels_first_stack", "--ppo.total_steps=15000", "--out=run"]
    rl.main(["ppo", *PLAIN_PPO_FLAGS, *train_flags])
    eval_flags = ["--episodes=40", "--greedy=true", f"--allow={ENV_ID}", "--env.kwargs.layout=rgb_stack", "--out=eval"]
    rl.main(["eval", "run", *eval_flags])
    assert json.loads(Path("eval/summary.json").read_text())["eval"]["success_rate"] == 1

    policy = vclight.load_policy("run", greedy=True)
    stacks = []
    expected = []
    for seed in range(8):
        env = make_moving_bar("float_channels_first_stack")
        rgb_env = make_moving_bar("rgb_stack")
        (*_, observation), (*_, stack) = ([e.reset(seed=seed)[0], e.step(0)[0], e.step(0)[0]] for e in (env, rgb_env))
        assert policy(observation) == env.unwrapped.direction
        stacks.append(stack.repeat(2, 1).repeat(3, 2))
        expected.append(env.unwrapped.direction)
    export.main(["run", "--out=onnx"])
    actions, _ = onnxruntime.InferenceSession("onnx/policy.onnx").run(None, {"pixels": np.stack(stacks)})
    assert actions.tolist() == expected and set(expected) == {0, 1}


def test_frame_stack_trains_with_warm_start_experience_and_imitation(monkeypatch):
    monkeypatch.setattr("vclight.imitation.behavior_cloning._INITIAL_GRADIENT_STEP_COUNT", 2)
    vclight.record(ENV_ID, None, "demos", env={"kwargs": {"layout": "gray_stack"}}, good=1, bad=1)
    flags = ["--env.kwargs.layout=gray_stack", "--demos=demos", "--model.steps=2", "--model.grey", "--policy.imitate"]
    rl.main(["ppo", *FLAGS, *flags, "--ppo.total_steps=1", "--ppo.learning_rate=1e-6", "--out=run"])
    network = vclight.load_policy("run").network
    smann = vclight.load_smann("run")
    assert network.input_shapes == {"pixels": (32, 32, 3)} and network.body.frame_count == 3
    torch.testing.assert_close(
        network.encoder.projection.weight, smann.network.encoder.projection.weight, atol=1e-4, rtol=0
    )


def test_evaluation_rejects_another_stack_size(get_cli_error):
    rl.main(["ppo", *PLAIN_PPO_FLAGS, "--ppo.total_steps=1", "--out=run"])
    assert "does not observe" in get_cli_error(
        rl.main, "eval", "run", f"--allow={ENV_ID}", "--env.kwargs.layout=rgb_stack"
    )


def test_float_depth_beside_a_camera_is_a_second_image():
    space = gym.spaces.Dict(
        {"depth": gym.spaces.Box(0, np.inf, (16, 16, 1)), "rgb": make_moving_bar().observation_space}
    )
    with pytest.raises(vclight.VclightError, match="several images"):
        ObservationLayout.from_space(space)
    layout = ObservationLayout.from_space(space, "rgb")
    assert (layout.image_key_path, layout.vector_size) == (("rgb",), 0)
