import json
from pathlib import Path

import pytest
import torch
from lightning import Trainer

import vclight
from tests.support import custom_components, synthetic
from tests.support.cue_experiments import make_rollout
from vclight import VclightError, pipeline, rl
from vclight.settings import RunSettings

BANDIT_FLAGS = [
    "--env.id=tests.support.toy_envs:ColorBandit-v0",
    "--env.workers=1",
    "--ppo.total_steps=4096",
    "--ppo.learning_rate=0.005",
    "--ppo.eval_episodes=0",
]


def is_solved(run_directory):
    return json.loads(Path(run_directory, "summary.json").read_text())["solved_at_steps"] is not None


def test_named_encoder_and_rule_train_and_are_imported_again_only_if_allowed(demos_directory, get_cli_error):
    encoder = [
        "--model.encoder=tests.support.custom_components:PooledEncoder",
        "--model.encoder_args.cells=3",
        "--model.steps=20",
    ]
    rule = ["--reward.rule=tests.support.custom_components:FearPenaltyRule", "--reward.rule_args.power=2"]
    rl.main(["ppo", f"--demos={demos_directory}", *BANDIT_FLAGS, *encoder, *rule, "--unlike_footage", "--out=run"])
    assert is_solved("run")

    assert "--allow=tests.support.custom_components:PooledEncoder" in get_cli_error(
        rl.main, "ppo", "--smann=run", *BANDIT_FLAGS
    )
    assert "--allow=tests.support.custom_components:PooledEncoder" in get_cli_error(
        rl.main, "eval", "run", "--allow=tests.support.toy_envs"
    )
    rl.main(["eval", "run", "--allow=tests.support.toy_envs,tests.support.custom_components", "--episodes=2"])
    assert (
        vclight.load_smann("run", allow="tests.support.custom_components").network.encoder.projection.in_features
        == 8 * 3 * 3
    )


def test_policy_network_is_passed_by_name_or_as_an_instance():
    network = ["--policy.network=tests.support.custom_components:MeanColorNetwork", "--policy.network_args.width=5"]
    rl.main(["ppo", "--reward.rule=none", *BANDIT_FLAGS, *network, "--out=named"])
    assert (
        is_solved("named")
        and vclight.load_policy("named", allow="tests.support.custom_components").network.critic.in_features == 5
    )

    settings = RunSettings.parse(
        dict(flag[2:].split("=") for flag in BANDIT_FLAGS) | {"reward.rule": "none", "out": "instance"}
    )
    trained, untrained = (custom_components.MeanColorNetwork({"pixels": (3,)}, width=6) for _ in range(2))
    pipeline.train(settings, policy_network=trained)
    vclight.load_policy("instance", network=untrained)
    assert is_solved("instance") and torch.equal(untrained.layer.weight, trained.layer.weight)


@pytest.mark.filterwarnings("ignore")
def test_encoder_instance_is_fitted_and_loaded_into_another_instance(demos_directory):
    module = vclight.SMANN(encoder=custom_components.PooledEncoder((3,)), frame_size=16)
    Trainer(max_steps=3, accelerator="cpu", barebones=True).fit(
        module, vclight.DemonstrationDataModule(demos_directory)
    )
    module.save("fit")
    with pytest.raises(VclightError, match="allow"):
        vclight.load_smann("fit")
    frames = synthetic.make_clips()[0].frames
    loaded = vclight.load_smann("fit", encoder=custom_components.PooledEncoder((3,)))
    torch.testing.assert_close(loaded.score(frames), module.frozen().score(frames))


def test_rule_instance_defines_the_reward(smann):
    frames = torch.from_numpy(synthetic.make_clips()[0].frames[-2:])
    transform = vclight.VicariousReward(smann, custom_components.FearPenaltyRule(power=2))
    actual = transform(make_rollout(frames, ends_episode=False))["next", "reward"].flatten()
    torch.testing.assert_close(actual, -(smann.score(frames).fear[1:] ** 2))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model.encoder=tests.support.custom_components:Missing"], "cannot be imported"),
        (
            ["--model.encoder=tests.support.custom_components:PooledEncoder", "--model.encoder_args.cell=2"],
            "unexpected keyword argument 'cell'",
        ),
        (["--model.encoder=tests.support.custom_components:FearPenaltyRule"], "must be a torch.nn.Module"),
        (["--reward.rule=tests.support.toy_envs:ColorBanditEnv"], "is not a rule"),
        (["--policy.fixed=3"], "no such discrete action"),
    ],
)
def test_invalid_component_is_rejected_before_the_run_starts(get_cli_error, flags, message):
    assert message in get_cli_error(rl.main, "ppo", *flags)
