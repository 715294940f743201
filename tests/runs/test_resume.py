import json
import os
import signal
import sys
import time
from itertools import count
from pathlib import Path
from unittest import mock

import pytest
from filelock import FileLock

from tests.support import synthetic, toy_envs
from tests.support.run_records import read_run_record
from vclight import fit, rl
from vclight.pipeline import training
from vclight.runs import resume_checkpoint
from vclight.runs.tracking import RunTracker
from vclight.utils.errors import Interrupted

SHORT_FIT_FLAGS = [
    "--record.good=2",
    "--record.bad=2",
    "--model.steps=10",
    "--model.batch_size=16",
    "--ppo.eval_episodes=0",
]
SHORT_TRAINING_FLAGS = ["--ppo.total_steps=1536", "--ppo.envs=8", "--ppo.minibatch=64"]
TOY_ENV_FLAGS = [
    "--env.id=ClipPlayback-v0",
    "--env.workers=1",
    "--reward.rule=constant",
    "--ppo.eval_episodes=0",
    *SHORT_TRAINING_FLAGS,
]
DEMOS = os.fsdecode(b"clips-\xe9")  # Not valid UTF-8.


class SimulatedCrash(BaseException):
    pass


@pytest.fixture
def call_after_log(monkeypatch):
    """Save at every opportunity. The returned function schedules `callback` after call `number` of `log_metrics`."""
    monkeypatch.setattr(resume_checkpoint, "SAVE_INTERVAL_SECONDS", 0)
    log_metrics = RunTracker.log_metrics

    def call_after_log(number, callback):
        call_counter = count(1)

        def log_and_call(*arguments):
            log_metrics(*arguments)
            if next(call_counter) == number:
                callback()

        monkeypatch.setattr(RunTracker, "log_metrics", log_and_call)

    return call_after_log


def crash():
    raise SimulatedCrash


@pytest.mark.parametrize("flags", [["--experience=false"], ["--policy.imitate"]])
def test_run_resumed_after_repeated_crashes_equals_an_uninterrupted_run(call_after_log, monkeypatch, flags):
    monkeypatch.setattr("vclight.imitation.behavior_cloning._INITIAL_GRADIENT_STEP_COUNT", 2)
    monkeypatch.setattr("vclight.imitation.behavior_cloning._RELABEL_GRADIENT_STEP_COUNT", 1)
    rl.main(["ppo", *SHORT_FIT_FLAGS, *SHORT_TRAINING_FLAGS, *flags, "--out=expected"])
    arguments = ["ppo", *SHORT_FIT_FLAGS, *SHORT_TRAINING_FLAGS, *flags, "--out=run"]
    for number in (4, 12, 9, 5):  # In a validation fold, in the last fit, and twice in training.
        call_after_log(number, crash)
        with pytest.raises(SimulatedCrash):
            rl.main(arguments)
        arguments = ["ppo", "--resume=run"]
    rl.main(arguments)
    assert read_run_record("run") == read_run_record("expected") and read_run_record("run")[0]
    assert not Path("run/progress.pt").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_a_checkpoint_before_exit(call_after_log, monkeypatch, capsys, demos_directory, number):
    monkeypatch.setattr(resume_checkpoint, "SAVE_INTERVAL_SECONDS", 1e9)
    call_after_log(3, lambda: os.kill(os.getpid(), number))
    with pytest.raises(SystemExit) as exit_info:
        fit.main(["smann", f"--demos={demos_directory}", "--model.steps=10", "--out=run"])
    assert exit_info.value.code == 128 + number and "--resume=run" in capsys.readouterr().err
    assert resume_checkpoint.ResumeCheckpoint(Path("run")).state["fitting"]["steps"] == 3
    fit.main(["smann", "--resume=run"])
    assert Path("run/smann.pt").exists()


def test_env_without_saved_state_is_reset_on_resume(call_after_log, get_cli_error):
    call_after_log(4, crash)
    with pytest.raises(SimulatedCrash):
        rl.main(["ppo", *TOY_ENV_FLAGS, "--out=run"])
    assert "Remove --seed" in get_cli_error(rl.main, "ppo", "--resume=run", "--seed=1")
    with FileLock("run/.lock"):
        assert "Another process is writing run" in get_cli_error(rl.main, "ppo", "--resume=run")
    rl.main(["ppo", "--resume=run"])
    episodes, summary, _ = read_run_record("run")
    assert [int(row["episode"]) for row in episodes] == list(range(1, summary["episodes"] + 1))
    assert summary["env_steps"] == 1536 and max(int(row["length"]) for row in episodes) == 7


def test_full_disk_or_nan_stops_the_run_and_keeps_the_last_checkpoint(call_after_log, monkeypatch, get_cli_error):
    def raise_disk_full(path, _):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        call_after_log(3, lambda: patch.setattr(Path, "write_bytes", raise_disk_full))
        assert "No space left" in get_cli_error(rl.main, "ppo", *TOY_ENV_FLAGS, "--out=run")
    with monkeypatch.context() as patch:
        call_after_log(
            2,
            lambda: patch.setattr(
                toy_envs.ClipPlaybackEnv,
                "step",
                lambda *_: (synthetic.make_frame(synthetic.RED, 9), float("nan"), 0, 0, {}),
            ),
        )
        assert "NaN" in get_cli_error(rl.main, "ppo", "--resume=run")
    training_state = resume_checkpoint.ResumeCheckpoint(Path("run")).state["training"]["state"]
    assert training_state["episode_log"]["env_steps"] == 4 * 128


def test_resumed_run_continues_its_wandb_run(wandb_server, run_with_wandb, call_after_log):
    call_after_log(2, crash)
    with pytest.raises(SimulatedCrash):
        rl.main(["ppo", *TOY_ENV_FLAGS, "--env.id=tests.support.toy_envs:ClipPlayback-v0", "--out=run"])
    Path("run/run.json").write_text(json.dumps({"version": 1, "job": "agent", "wandb": "first"}))
    run_with_wandb(
        rl.main,
        "ppo",
        "--resume=run",
        "--allow=tests.support.toy_envs",
        **wandb_server.get_environment_variables(),
    )
    assert list(wandb_server.configs) == ["first"] and wandb_server.history[0]["env_steps"] == 256


@pytest.fixture
def interrupted_run(call_after_log, demos_directory):
    """A run in project/run, which was started in project/ with relative paths and a module that is only there."""
    Path("project").mkdir()
    demos_directory.rename(f"project/{DEMOS}")
    Path("project", DEMOS, "labels.csv").write_text("path,demonstrator\nbad/private-0.npz,first\n")
    Path("project/project_env.py").write_text("import tests.support.toy_envs")
    flags = [f"--demos={DEMOS}", "--env.id=project_env:ClipPlayback-v0", "--env.workers=1", "--model.frame_size=16"]
    call_after_log(5, crash)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SimulatedCrash):
        patch.chdir("project")
        patch.syspath_prepend(Path.cwd())
        rl.main(["ppo", *flags, *SHORT_TRAINING_FLAGS, "--model.steps=1", "--ppo.eval_episodes=0", "--out=run"])
    del sys.modules["project_env"]
    with mock.patch.object(sys, "path", list(sys.path)):
        yield ["ppo", "--resume=project/run", "--allow=project_env"]
    sys.modules.pop("project_env", None)


@pytest.mark.parametrize("moved", ["nothing", "project", "clips"])
def test_resume_works_from_another_directory(interrupted_run, moved):
    run_directory = Path("project").rename("moved") / "run" if moved == "project" else Path("project/run")
    flags = [f"--demos={Path('project', DEMOS).rename('moved')}"] if moved == "clips" else []
    rl.main([*interrupted_run, f"--resume={run_directory}", *flags])
    assert read_run_record(run_directory)[1]["env_steps"] == 1536


def test_resume_rejects_changed_demonstrators_and_continues_once_they_are_restored(interrupted_run, get_cli_error):
    labels = Path("project", DEMOS, "labels.csv")
    original = labels.read_text()
    for changed in (f"{original}good/private-0.npz,second\n", original.replace("first", "second")):
        labels.write_text(changed)
        assert "demonstrators have changed" in get_cli_error(rl.main, *interrupted_run)
    labels.write_text(original)
    rl.main(interrupted_run)
    assert list(read_run_record("project/run")[1]["trust"]) == ["first"]


def test_run_that_finishes_while_a_resume_starts_is_left_unchanged(interrupted_run, monkeypatch):
    def finish_run_first(*arguments):
        monkeypatch.setattr(training, "load_inputs", load_inputs)
        training.train(*arguments)
        expected.append(read_run_record("run"))
        Path("run/policy.pt").write_text("unchanged")
        return load_inputs(*arguments)

    expected = []
    load_inputs = training.load_inputs
    monkeypatch.setattr(training, "load_inputs", finish_run_first)
    rl.main(interrupted_run)
    assert [read_run_record("project/run")] == expected and Path("project/run/policy.pt").read_text() == "unchanged"


def test_signal_interrupts_a_run_that_never_reaches_its_checkpoint(monkeypatch):
    monkeypatch.setattr(resume_checkpoint, "SIGNAL_GRACE_SECONDS", 0.01)
    with pytest.raises(Interrupted), resume_checkpoint.ResumeCheckpoint(Path()).defer_signals():
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
        pytest.fail("The signal was not repeated.")
