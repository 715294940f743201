import subprocess
import sys
from pathlib import Path

import pytest

from vclight import fit, rl
from vclight.config.loading import list_presets, parse_yaml, read_run_config, resolve_settings
from vclight.settings import RunSettings


@pytest.fixture
def print_config(capsys):
    def print_config(*flags):
        with pytest.raises(SystemExit) as exit_info:
            rl.main(["ppo", "--print_config", *flags])
        assert exit_info.value.code == 0
        return capsys.readouterr().out

    return print_config


def test_flags_are_parsed_in_the_format_of_a_wandb_agent(print_config):
    flags = [
        "--ppo.learning_rate=1e-05",
        "--ppo.epochs=3.0",
        "--ppo.episodes=None",
        "--reward.extrinsic=False",
    ]
    config = parse_yaml(print_config(*flags, "--env.kwargs.size=[1, 2]", "--env.kwargs.rate=1e-05"))
    assert (config["ppo"]["learning_rate"], config["ppo"]["epochs"], config["ppo"]["episodes"]) == (
        1e-5,
        3,
        None,
    )
    assert config["reward"]["extrinsic"] is False
    assert config["env"]["kwargs"] == {"size": [1, 2], "rate": 1e-5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_is_independent_of_encoding_and_line_endings(encoding):
    Path("mine.yaml").write_text("ppo:\r\n  learning_rate: 1e-5\r\nreward.alpha: 2\r\n", encoding)
    settings = resolve_settings(RunSettings, "mine.yaml", {"seed": "4"})
    assert (settings.ppo.learning_rate, settings.reward.alpha, settings.seed) == (1e-5, 2, 4)


@pytest.mark.parametrize("preset", sorted(list_presets().keys() - {"single-life"}))
@pytest.mark.parametrize("flags", [[], ["--reward.rule=none"], ["--reward.rule=ungated"], ["--smann=somewhere"]])
def test_printed_config_round_trips(print_config, preset, flags):
    first = print_config(f"--config={preset}", *flags)
    Path("again.yaml").write_text(first)
    assert print_config("--config=again.yaml") == first


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--config=single-life", "--smann=somewhere"], "policy.imitate needs the clips"),
        (["--config=single-life", "--env.id=vclight/CarRacing-v0", "--env.kwargs.continuous=true"], "discrete actions"),
        (["--ppo.total_step=5"], "Did you mean --ppo.total_steps?"),
        (["--ppo.total_steps=-5"], "ppo.total_steps cannot be '-5'"),
        (["--ppo.total_steps=50.000"], "Write 50 or 50000"),
        (["--env.kwargs.continuous=off"], "which YAML reads as text"),
        (["--ppo.epochs=2.5"], "ppo.epochs cannot be '2.5'"),
        (["--reward.alpha=nan"], "reward.alpha cannot be 'nan'"),
        (["--reward.rule=gate"], "Did you mean gated?"),
        (["--ppo.envs=1"], "a rollout has 16 steps"),
        (["--reward.threshold=0.6"], "no effect under reward.rule=goal_gradient"),
        (["--smann=x", "--model.slots=256"], "model.slots has no effect beside --smann"),
        (["--reward.rule=none", "--demos=x"], "demos has no effect"),
        (["--reward.rule=none", "--reward.extrinsic=false"], "leaves no reward"),
        (["--config=sidewlak"], "Did you mean sidewalk?"),
        (["--seed"], "expected one argument"),
        (["--seed.x=1"], "no setting seed.x"),
        (["--device=cuda:99"], "--device=cpu"),
        (["--env.id=vclight/Sidewlak-v0"], "Did you mean vclight/Sidewalk-v0?"),
        (["--env.id=nowhere:Env-v0"], "No module named 'nowhere'"),
        (["--env.kwargs.color=red"], "color"),
        (["--env.id=tests.support.toy_envs:ColorBandit-v0"], "--demos"),
        (["--env.id=tests.support.toy_envs:ColorBandit-v0", "--env.kwargs.reports_success=false"], "--env.success"),
        (["--demos=missing"], "missing is not a directory"),
        (["--smann=missing"], "missing does not exist"),
        (["--policy.frame_size=64"], "--policy.warm_start=false"),
    ],
)
def test_invalid_flag_gives_a_one_line_error_before_any_output(get_cli_error, flags, expected):
    assert expected in get_cli_error(rl.main, "ppo", *flags)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "contains no settings"),
        ("ppo: [1", "not valid YAML"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("ppo:\n  epochs: 1\nppo.epochs: 2", "ppo.epochs is set twice"),
        ("ppo:\n  epoch: 1", "Did you mean ppo.epochs?"),
        ("reward:\n  threshold: 0.9", "no effect"),
        ("env.kwargs: {is_slippery: no}", "env.kwargs.is_slippery is no, which YAML reads as text"),
        ("env.kwargs.gravity: -9,8", "env.kwargs.gravity is -9,8, which YAML reads as text"),
        ("ppo.total_steps: 100.000", "Write 100 or 100000"),
        ("seed: 1\ndevice:\N{NO-BREAK SPACE}cpu\nout: run", "no-break spaces"),
        ("version: 3", "Upgrade vclight"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_invalid_config_gives_a_one_line_error(get_cli_error, text, expected):
    Path("bad.yaml").write_text(text)
    assert expected in get_cli_error(rl.main, "ppo", "--config=bad.yaml")


def test_ambiguous_scalars_take_the_type_of_their_setting_and_round_trip(print_config):
    lines = ["version: '1'", "experience: no", "reward.alpha: 2.000", "wandb: {group: off, entity: None}"]
    Path("mine.yaml").write_text("\n".join([*lines, "env.kwargs: {mode: 'off', limit: None, scale: 1.000}"]))
    Path("again.yaml").write_text(print_config("--config=mine.yaml"))
    settings = resolve_settings(RunSettings, "again.yaml", {})
    assert (settings.experience, settings.reward.alpha) == (False, 2)
    assert (settings.wandb.group, settings.wandb.entity) == ("off", None)
    assert settings.env.kwargs == {"mode": "off", "limit": None, "scale": 1.0}


def test_stored_run_keeps_its_unquoted_text():
    Path("config.yaml").write_text("env.kwargs.mode: off")
    assert RunSettings.parse(read_run_config(Path())).env.kwargs == {"mode": "off"}


def test_fit_rejects_training_settings(get_cli_error):
    assert "does not take --ppo.epochs" in get_cli_error(fit.main, "smann", "--ppo.epochs=1")


def test_help_does_not_import_torch():
    commands = "vclight.rl, vclight.fit, vclight.demos.__main__, vclight.study.__main__"
    code = f"import sys, {commands}; print({{'torch', 'numba'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_boolean_flag_takes_no_value_or_an_explicit_one(print_config):
    config = parse_yaml(print_config("--unlike_footage", "--experience=false", "--wandb.footage=True"))
    assert (config["unlike_footage"], config["experience"], config["wandb"]["footage"]) == (True, False, True)
