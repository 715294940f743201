"""Runs of vclight 0.1 on a float image, which it flattened, with integer Box actions, which it truncated."""

import csv
import json
import shutil
import sys
from pathlib import Path

import pytest

import vclight
from tests.support import image_envs
from tests.support.paths import REPOSITORY_ROOT
from vclight import rl

ALLOWED_MODULE = "tests.envs.image_envs"  # The name of `image_envs` in the stored runs.


@pytest.fixture(autouse=True)
def stored_runs(isolate_environment, monkeypatch):
    monkeypatch.setitem(sys.modules, ALLOWED_MODULE, image_envs)
    for name in ("flattened", "flattened-interrupted"):
        shutil.copytree(REPOSITORY_ROOT / "tests/stored/v1" / name, name)


def compute_actions(run_directory):
    policy = vclight.load_policy(run_directory, greedy=True, allow=ALLOWED_MODULE)
    env = image_envs.make_moving_bar("float_gray")
    return [policy(env.reset(seed=seed)[0]).item() for seed in range(12)]


def read_outcomes(run_directory):
    with Path(run_directory, "episodes.csv").open() as file:
        return [(row["env_steps"], row["outcome"]) for row in csv.DictReader(file)]


def test_released_policy_acts_and_evaluates_as_it_did():
    # The expected values are those of the release.
    assert compute_actions("flattened") == [1, 0, 1, 1, 0, 0, 0, 1, 0, 0, 1, 1]
    rl.main(["eval", "flattened", f"--allow={ALLOWED_MODULE}", "--episodes=200", "--greedy=true", "--out=eval"])
    assert json.loads(Path("eval/summary.json").read_text())["eval"]["success_rate"] == 0.485


def test_released_run_resumes_as_the_release_resumed_it():
    rl.main(["ppo", "--resume=flattened-interrupted", f"--allow={ALLOWED_MODULE}"])
    assert read_outcomes("flattened-interrupted") == read_outcomes("flattened")
    assert compute_actions("flattened-interrupted") == compute_actions("flattened")
