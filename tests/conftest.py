import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.support import (
    synthetic,
    toy_envs,  # noqa: F401  (registers the environments)
)
from tests.support.paths import REPOSITORY_ROOT
from tests.support.wandb_server import FakeWandbServer
from vclight.demos.directory import save_demonstration
from vclight.smann.fitting import fit_smann
from vclight.smann.settings import ModelSettings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    """Hide the developer's W&B login from every test, and run it in its own temporary directory."""
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    wandb_home = str(tmp_path / ".wandb-home")
    for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, f"{wandb_home}/{name}")
    monkeypatch.setenv("WANDB_MODE", "disabled")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def fit_toy_smann():
    """A function that fits a small SMANN on 16x16 demonstrations. Its keyword arguments are `model` settings."""

    def fit_toy_smann(demonstrations, **options):
        model = ModelSettings.parse({"frame_size": 16, "steps": 60, "batch_size": 32, "write_heads": 32} | options)
        return fit_smann(demonstrations, model, 0, torch.device("cpu"), lambda _: None)

    return fit_toy_smann


@pytest.fixture(scope="session")
def smann(fit_toy_smann):
    """A frozen SMANN with high fear for red frames and high hope for green ones."""
    return fit_toy_smann(synthetic.make_clips(), steps=120).smann


@pytest.fixture
def demos_directory(tmp_path):
    """A directory with the clips of `synthetic.make_clips()`."""
    for clip in synthetic.make_clips():
        save_demonstration(clip, tmp_path / "clips")
    return tmp_path / "clips"


@pytest.fixture
def wandb_server():
    wandb_server = FakeWandbServer()
    yield wandb_server
    wandb_server.shutdown()
    wandb_server.server_close()


@pytest.fixture
def run_command():
    """A function that runs `python -m ARGUMENTS` and returns its output. A variable that is None is unset."""

    def run(*arguments, **environment):
        process = subprocess.run(
            [sys.executable, "-m", *map(str, arguments)],
            env={name: value for name, value in (os.environ | environment).items() if value is not None},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout + process.stderr

    return run


@pytest.fixture
def run_with_wandb(capfd):
    """Like `run_command`, but calls a command's `main` with a new W&B session, and saves the start-up of a process."""
    import wandb

    def run(main, *arguments, **environment):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in environment.items():
                if value is None:
                    patch.delenv(name, raising=False)
                else:
                    patch.setenv(name, value)
            wandb.teardown()  # W&B reads its environment variables once for each session.
            try:
                main([str(argument) for argument in arguments])
            finally:
                wandb.teardown()
        return "".join(capfd.readouterr())

    return run


@pytest.fixture
def get_cli_error(capsys):
    """A function that calls a command's `main`, asserts that it rejects the arguments, and returns the error line."""

    def get_cli_error(main, *arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        message = capsys.readouterr().err
        assert exit_info.value.code == 2 and message.startswith("Error: ") and message.count("\n") == 1
        assert not Path("runs").exists()
        return message

    return get_cli_error
