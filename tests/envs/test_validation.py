"""Environments that deviate from the Gymnasium API."""

import json
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch

import vclight
from vclight import VclightError, export, rl
from vclight.envs import validation
from vclight.envs.factory import make_env, validate_env
from vclight.envs.outcomes import classify_outcome
from vclight.envs.settings import EnvSettings

ENV_ID = "Scripted-v0"
FRAME = np.zeros((16, 16, 3), np.uint8)
VECTOR = np.zeros(2, np.float32)
PPO_FLAGS = ["--env.workers=1", "--reward.rule=none", "--ppo.total_steps=1", "--ppo.envs=2", "--ppo.minibatch=32"]


class EndlessEnv(gym.Env):
    """Has no time limit, no render_mode and no termination. Tests replace its methods."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return VECTOR, {}

    def step(self, action):
        return VECTOR, 0.0, False, False, {"is_success": False}


@pytest.fixture
def register_env():
    def register_env(max_episode_steps=None, **attributes):
        if "render" in attributes:
            attributes["__init__"] = lambda self, render_mode=None: setattr(self, "render_mode", render_mode)
            attributes["metadata"] = {"render_modes": ["rgb_array"]}
        gym.register(ENV_ID, type("ScriptedEnv", (EndlessEnv,), attributes), max_episode_steps=max_episode_steps)
        return EnvSettings(id=ENV_ID)

    yield register_env
    gym.registry.pop(ENV_ID, None)


def run_episode(env):
    """Returns the length and the outcome."""
    env.reset(seed=0)
    for length in range(1, 20_001):
        *_, terminated, truncated, info = env.step(0)
        if terminated or truncated:
            return length, classify_outcome(info["is_success"], terminated)
    pytest.fail("The episode did not end.")


@pytest.mark.parametrize("max_episode_steps", [None, 50])
@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"step": lambda *_: (VECTOR, 0.0, False, {})}, r"step\(\) does not follow.*4"),
        ({"step": lambda *_: None}, r"step\(\) does not follow.*NoneType"),
        ({"step": lambda *_: (VECTOR, 0.0, False, False, None)}, "info is a NoneType"),
        ({"step": lambda *_: (VECTOR, np.zeros(2), False, False, {})}, r"shape \[2\] as reward"),
        ({"step": lambda *_: (VECTOR, None, False, False, {})}, "NoneType as reward"),
        ({"step": lambda *_: (VECTOR, 0.0, {"agent": False}, False, {})}, "dict as terminated"),
        ({"step": lambda *_: (VECTOR, 0.0, False, False, {"is_success": np.zeros(3)})}, "is_success.*scalar"),
        ({"step": lambda *_: (np.zeros(3), 0.0, False, False, {})}, "3 numbers, expected 2"),
        ({"step": lambda *_: ({"state": VECTOR}, 0.0, False, False, {})}, "does not match observation_space"),
        ({"reset": lambda *_, **__: VECTOR}, r"reset\(\) does not follow"),
        ({"reset": lambda _: (VECTOR, {})}, r"reset\(\) does not follow.*seed"),
        ({"render": lambda _: None}, r"render\(\) returned a NoneType"),
        ({"render": lambda _: np.zeros(5)}, r"render\(\) returned"),
        ({"render": lambda _: [FRAME, FRAME]}, r"render\(\) returned shape \[2, 16, 16, 3\]"),
        ({"render": gym.Env.render}, r"no render\(\)"),
        ({"render": lambda _, sides=iter(range(16, 20)): FRAME.repeat(next(sides), 0)}, "vary in size"),  # noqa: B008
    ],
)
def test_unexpected_result_raises_an_error_that_names_it(register_env, max_episode_steps, attributes, message):
    with pytest.raises(VclightError, match=message):
        validate_env(register_env(max_episode_steps, **attributes), needs_frames="render" in attributes)


@pytest.mark.parametrize("attributes", [{}, {"__init__": lambda _, size=1: None}])
@pytest.mark.filterwarnings("ignore:.*render_modes")
def test_missing_render_mode_is_named_where_frames_are_required(register_env, attributes):
    with pytest.raises(VclightError, match="does not accept render_mode"):
        validate_env(register_env(**attributes))


def test_error_inside_the_environment_keeps_its_traceback(register_env):
    def step(self, action):
        _, _ = range(3)

    with pytest.raises(ValueError, match="unpack"):
        validate_env(register_env(step=step), needs_frames=False)


def test_float_image_with_the_wrong_declared_range_is_rejected(register_env):
    space = gym.spaces.Box(0, 255, FRAME.shape)
    settings = register_env(observation_space=space, reset=lambda *_, **__: (FRAME + np.float32(0.9), {}))
    with pytest.raises(VclightError, match=r"within \[0, 1\]"):
        validate_env(settings)


@pytest.mark.parametrize("convert", [lambda x: x.transpose(2, 0, 1), lambda x: torch.tensor(x[None] / 255)])
def test_single_element_arrays_and_other_render_layouts_are_accepted(register_env, convert):
    frame = np.random.default_rng(0).integers(256, size=FRAME.shape, dtype=np.uint8)
    result = VECTOR, np.float32([2]), torch.tensor([True]), np.array(False), {"is_success": np.float32([1])}
    register_env(step=lambda *_: result, render=lambda _: convert(frame))
    with closing(vclight.make_batched_env(ENV_ID, 1)) as env:
        step = env.rollout(1)["next"][0, 0]
    assert (step["reward"].item(), step["terminated"].item(), step["success"].item()) == (2, True, True)
    np.testing.assert_array_equal(step["rendered"], frame)


def create_step(flags, terminates=True):
    """A step method that reports one character of `flags` as is_success: 1, 0, or nothing for a period."""

    def step(self, action):
        flag = flags[self.step_count]
        self.step_count += 1
        is_last = self.step_count == len(flags)
        return VECTOR, 0.0, is_last and terminates, is_last, {} if flag == "." else {"is_success": flag == "1"}

    return step


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("flags", "terminates", "expected"),
    [
        ("...1", True, "success"),
        ("..1.", True, "success"),
        ("1...", True, "success"),
        ("0010", True, "success"),
        ("0101", False, "success"),
        ("0010", False, "timeout"),
        ("0000", True, "death"),
    ],
)
def test_success_flag_counts_when_reported_early_or_only_on_success(register_env, flags, terminates, expected):
    settings = register_env(step=create_step(flags, terminates))
    validate_env(settings, needs_frames=False)
    assert run_episode(make_env(settings)) == (4, expected)


@pytest.mark.parametrize("flags", ["1110", "0100"])
def test_retracted_success_flag_is_a_death_with_a_warning(register_env, flags):
    with pytest.warns(match="true during an episode"):
        assert run_episode(make_env(register_env(step=create_step(flags)))) == (4, "death")


def test_success_flag_does_not_carry_over_to_the_next_episode(register_env):
    steps = iter([create_step("1"), create_step(".")])
    env = make_env(register_env(step=lambda *arguments: next(steps)(*arguments)))
    assert [run_episode(env)[1] for _ in range(2)] == ["success", "death"]


def test_rare_success_flag_is_found_in_later_episodes_or_declared(register_env):
    infos = iter([{}] * 20 + [{"is_success": True}])
    settings = register_env(step=lambda *_: (VECTOR, 0.0, True, False, next(infos, {})))
    validate_env(settings, needs_frames=False)
    with pytest.raises(VclightError, match=r"Set --env\.success to info"):
        validate_env(settings, needs_frames=False)
    with pytest.warns(match="did not report"):
        validate_env(EnvSettings(id=ENV_ID, success="info"), needs_frames=False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("registered", "settings", "expected"),
    [
        (12_000, {}, (12_000, "timeout")),
        (None, {"max_episode_steps": 7}, (7, "timeout")),
        (5, {"max_episode_steps": 7, "success": "survived"}, (7, "success")),
        (None, {"kwargs": {"max_episode_steps": 7}}, (7, "timeout")),
    ],
)
def test_time_limit_is_the_setting_or_else_the_registered_one(register_env, registered, settings, expected):
    register_env(registered)
    assert run_episode(make_env(EnvSettings(id=ENV_ID, **settings))) == expected


@pytest.mark.parametrize(("rule", "expected"), [(None, "timeout"), ("survived", "success")])
def test_default_time_limit_ends_the_episode_with_a_warning(register_env, rule, expected):
    register_env()
    with pytest.warns(match="max_episode_steps"):
        assert run_episode(make_env(EnvSettings(id=ENV_ID, success=rule))) == (10_000, expected)


def test_time_limit_applies_to_the_built_in_vector_environment():
    with closing(vclight.make_batched_env("vclight/Sidewalk-v0", 1, max_episode_steps=3)) as env:
        assert env.rollout(9, lambda *_: torch.zeros(1, dtype=torch.long))["next", "truncated"].numel() == 3


@pytest.mark.filterwarnings("ignore:An episode was truncated")
def test_recording_stops_at_the_default_time_limit(register_env, monkeypatch):
    monkeypatch.setattr(validation, "DEFAULT_MAX_EPISODE_STEPS", 6)
    register_env(render=lambda _: FRAME)
    assert vclight.record(ENV_ID, None, "demos", env={"success": "survived"}, good=1, bad=0) == {"good": 1}
    assert [len(clip.frames) for clip in vclight.read_demonstrations("demos")] == [7]


@pytest.mark.filterwarnings("ignore:An episode was truncated")
@pytest.mark.parametrize("attributes", [{}, {"render": lambda _: None}])
def test_endless_environment_without_frames_trains_and_evaluates(register_env, monkeypatch, capsys, attributes):
    monkeypatch.setattr(validation, "DEFAULT_MAX_EPISODE_STEPS", 6)
    register_env(**attributes)
    rl.main(["ppo", f"--env.id={ENV_ID}", *PPO_FLAGS, "--ppo.eval_episodes=2", "--out=run"])
    rl.main(["eval", "run", "--episodes=2", "--out=eval"])
    assert [json.loads(Path(name, "summary.json").read_text())["eval"]["length"] for name in ("run", "eval")] == [6, 6]
    output = capsys.readouterr()
    assert output.err.count("no video") == 2 and "video.mp4" not in output.out and not list(Path().glob("*/*.mp4"))


def test_every_seed_fits_a_signed_32_bit_integer(register_env):
    seeds = []
    register_env(4, reset=lambda _, seed=None, options=None: seeds.append(seed) or (VECTOR, {}), render=lambda _: FRAME)
    rl.main(["ppo", f"--env.id={ENV_ID}", *PPO_FLAGS, "--ppo.eval_episodes=3", "--out=run"])
    vclight.record(ENV_ID, None, "demos", env={"success": "survived"}, good=4, bad=0)
    distinct_seeds = set(seeds) - {None, 0}
    assert len(distinct_seeds) == 2 + 3 + 4 and max(distinct_seeds) < 2**31


def test_loaded_and_exported_policies_round_integer_actions(register_env):
    register_env(action_space=gym.spaces.Box(-2, 2, (2,), np.int64))
    rl.main(["ppo", f"--env.id={ENV_ID}", *PPO_FLAGS, "--ppo.eval_episodes=0", "--out=run"])
    policy = vclight.load_policy("run", greedy=True)
    policy.network.actor.head.bias.data = torch.tensor([0.9, -0.4])
    policy.save(Path("run"))
    export.main(["run", "--out=onnx"])
    (actions,) = onnxruntime.InferenceSession("onnx/policy.onnx").run(None, {"vector": VECTOR[None]})
    assert actions.tolist() == [vclight.load_policy("run")(VECTOR).tolist()] == [[2, -1]]
