import gymnasium as gym
import numpy as np
import onnxruntime
import pytest

import vclight
from tests.support import synthetic
from vclight import export, rl


def run_graph(path, **inputs):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)


def test_onnx_scores_and_action_probabilities_match_torch(smann):
    added_clip = vclight.Demonstration(synthetic.make_fade(synthetic.BLUE, 9, np.random.default_rng(0)), -1)
    vclight.with_demonstration(smann, added_clip).save("fit")
    rl.main(["ppo", "--smann=fit", "--unlike_footage", "--ppo.total_steps=1024", "--ppo.eval_episodes=0", "--out=run"])
    export.main(["run", "--out=onnx"])

    clip = synthetic.make_clips(seed=1)[0].frames.repeat(3, 1).repeat(5, 2)
    fear, hope, _ = run_graph("onnx/smann.onnx", frames=clip)
    scores = vclight.load_smann("run").score(clip)
    assert fear == pytest.approx(scores.fear, abs=0.02) and hope == pytest.approx(scores.hope, abs=0.02)
    assert fear[-1] > 0.5

    policy = vclight.load_policy("run", greedy=True)
    env = gym.make("vclight/Sidewalk-v0")
    frames = np.stack([env.reset(seed=seed)[0] for seed in range(6)])
    actions, probabilities = run_graph("onnx/policy.onnx", pixels=frames)
    network = policy.network
    expected = (
        network.actor.get_distribution(network.body({"pixels": network.preprocessor(frames)})).probs.detach().numpy()
    )
    assert probabilities == pytest.approx(expected, abs=0.01) and (actions == probabilities.argmax(1)).all()


def test_onnx_continuous_action_is_scaled_to_the_action_space():
    flags = ["--env.id=Pendulum-v1", "--env.success=survived", "--env.workers=1", "--reward.rule=none"]
    rl.main(["ppo", *flags, "--ppo.total_steps=1024", "--ppo.eval_episodes=0", "--out=run"])
    export.main(["run", "--out=onnx"])
    vectors = np.float32([[1, 0, 3], [0, -1, -5]])
    policy = vclight.load_policy("run", greedy=True)
    assert run_graph("onnx/policy.onnx", vector=vectors)[0] == pytest.approx(
        np.stack(list(map(policy, vectors))), abs=1e-5
    )
