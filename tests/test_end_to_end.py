import subprocess
import sys
from pathlib import Path

import av
import pytest

from tests.support.paths import REPOSITORY_ROOT
from vclight import rl
from vclight.runs.directory import read_summary

SHORT_FIT_FLAGS = ["--record.good=1", "--record.bad=1", "--model.steps=5"]
SHORT_PPO_FLAGS = ["--ppo.envs=2", "--ppo.minibatch=16", "--ppo.total_steps=64", "--ppo.eval_episodes=2"]


def test_default_command_solves_sidewalk_and_its_policy_transfers_to_the_upstream_env(run_command, get_cli_error):
    output = run_command("vclight.rl", "ppo", "--out=agent")
    assert "Solved after" in output and "agent/video.mp4" in output
    summary = read_summary(Path("agent"))
    assert summary["deaths_before_solved"] <= 30 and summary["eval"]["success_rate"] >= 0.9
    assert summary["validation_accuracy"] >= 0.9 and len(list(Path("agent/demos").glob("*/*.npz"))) == 52
    with av.open("agent/video.mp4") as video:
        assert video.streams.video[0].frames > 200

    rl.main(["eval", "agent", "--env.id=MiniWorld-Sidewalk-v0", "--episodes=20", "--out=upstream"])
    assert read_summary(Path("upstream"))["eval"]["success_rate"] >= 0.8

    contents = {path: path.read_bytes() for path in Path("agent").glob("*.*")}
    assert "already exists" in get_cli_error(rl.main, "ppo", "--out=agent")
    assert "same actions" in get_cli_error(rl.main, "eval", "agent", "--env.id=vclight/CarRacing-v0")
    assert contents == {path: path.read_bytes() for path in Path("agent").glob("*.*")}


@pytest.mark.parametrize(
    "flags",
    [
        ["--env.id=MiniWorld-Sidewalk-v0"],
        ["--config=carracing", "--env.kwargs.continuous=true", "--record.env_kwargs.continuous=false"],
        ["--reward.rule=ungated"],
    ],
)
def test_stored_config_reproduces_its_run(flags):
    rl.main(["ppo", *flags, *SHORT_FIT_FLAGS, *SHORT_PPO_FLAGS, "--out=first"])
    rl.main(["ppo", "--config=first/config.yaml", "--out=repeated"])
    assert Path("first/policy.pt").read_bytes() == Path("repeated/policy.pt").read_bytes()
    assert read_summary(Path("first"))["eval"] == read_summary(Path("repeated"))["eval"]


def test_stored_run_imports_a_module_only_if_allowed(get_cli_error):
    rl.main(
        [
            "ppo",
            "--env.id=tests.support.toy_envs:ColorBandit-v0",
            "--reward.rule=none",
            "--env.workers=1",
            *SHORT_PPO_FLAGS,
            "--out=run",
        ]
    )
    assert "add --allow=tests.support.toy_envs:ColorBandit-v0" in get_cli_error(rl.main, "eval", "run")
    rl.main(["eval", "run", "--allow=tests.support.toy_envs", "--episodes=3"])
    assert read_summary(next(Path("run").glob("eval-*")))["eval"]["episodes"] == 3


def test_wheel_runs_outside_the_checkout_with_its_presets(run_command):
    pip_arguments = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target=site",
        REPOSITORY_ROOT,
    ]
    subprocess.run([sys.executable, "-m", "pip", *pip_arguments], check=True)
    assert Path("site/vclight/conf/carracing.yaml").is_file()
    output = run_command("vclight.rl", "ppo", *SHORT_FIT_FLAGS, *SHORT_PPO_FLAGS, PYTHONPATH="site")
    assert "Trained for 64 steps" in output
    assert list(Path("site/vclight/envs/sidewalk/__pycache__").glob("*.nbi"))
