"""Files that version 1 of each format wrote. They must open, whole, in every later release."""

import csv
import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import torch

import vclight
from tests.support.paths import REPOSITORY_ROOT
from vclight import fit, rl
from vclight.config.loading import read_run_config
from vclight.runs.migrations import migrate_checkpoint
from vclight.study.report import write_report

STORED_DIRECTORY = REPOSITORY_ROOT / "tests" / "stored" / "v1"


@pytest.fixture(autouse=True)
def copy_stored_files(isolate_environment):
    shutil.copytree(STORED_DIRECTORY, ".", dirs_exist_ok=True)


def test_stored_demonstrations_smann_and_policy_return_their_stored_values():
    expected = json.loads(Path("expected.json").read_text())
    clips = vclight.read_demonstrations("demos")
    assert [(clip.name, clip.value, clip.trust, clip.demonstrator) for clip in clips] == [
        ("bad/private-0.npz", -1, 0.5, "scripted"),
        ("good/private-0.npz", 1, 1, ""),
    ]
    smann = vclight.load_smann("run")
    policy = vclight.load_policy("run")
    assert smann.names == [clip.name for clip in clips]
    assert smann.score(clips[0].frames).fear.tolist() == pytest.approx(expected["fear"], abs=1e-4)
    features = policy.network.body({"pixels": policy.network.preprocessor(clips[0].frames)})
    assert policy.network.critic(features).flatten().tolist() == pytest.approx(expected["values"], abs=1e-4)


def test_interrupted_run_finishes_and_stored_study_is_reported():
    rl.main(["ppo", "--resume=run"])
    assert json.loads(Path("run/summary.json").read_text())["env_steps"] == 64
    assert "| Plain | 1 |" in write_report(Path("study"))


def test_newer_format_versions_are_rejected():
    for name in ("smann", "policy"):
        torch.save(torch.load(f"run/{name}.pt") | {"vclight_version": 3}, f"run/{name}.pt")
    np.savez("demos/bad/newer.npz", version=2)
    Path("study/study.json").write_text('{"version": 2}')
    Path("run/config.yaml").write_text("version: 3")
    for load_file in (
        lambda: read_run_config(Path("run")),
        lambda: vclight.load_smann("run"),
        lambda: vclight.load_policy("run"),
        lambda: vclight.read_demonstrations("demos"),
        lambda: write_report(Path("study")),
    ):
        with pytest.raises(vclight.VclightError, match="Upgrade vclight"):
            load_file()


def test_version_1_checkpoints_are_saved_again_as_version_2():
    vclight.load_smann("run").save("copy")
    vclight.load_policy("run").save(Path("copy"))
    for name in ("smann.pt", "policy.pt"):
        assert [torch.load(Path(directory, name))["vclight_version"] for directory in ("run", "copy")] == [1, 2]


def test_migration_keeps_the_parameter_names_of_custom_components():
    parameters = {"encoder.body.whole.weight": 1, "encoder.whole.weight": 2, "memory.views": 3}
    contents = {"vclight_kind": "smann", "vclight_version": 1, "network": parameters}
    migrate_checkpoint(contents, 2)
    expected = {"encoder.body.whole.weight": 1, "encoder.projection.weight": 2, "memory.query_projections": 3}
    assert contents["network"] == expected


def read_episodes(run_directory):
    with Path(run_directory, "episodes.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("path", ["finished", "finished/revised", "lightning.ckpt"])
def test_stored_smann_returns_its_stored_fear(path):
    expected = json.loads(Path("expected-runs.json").read_text())["fear"][path]
    smann = vclight.load_smann(path)
    assert smann.names == ["bad/000.npz", "bad/001.npz", "good/000.npz", "good/001.npz"]
    actual = smann.score(vclight.read_demonstrations("sidewalk-demos")[0].frames[-4:]).fear.tolist()
    assert actual == pytest.approx(expected, abs=1e-4)


def test_stored_lightning_checkpoint_restores_a_module_with_its_clip_names():
    assert vclight.SMANN.load_from_checkpoint("lightning.ckpt").frozen().names == vclight.load_smann("finished").names


def test_stored_vector_policy_returns_its_stored_actions():
    expected = json.loads(Path("expected-runs.json").read_text())
    policy = vclight.load_policy("vector")
    actual = [policy(np.float32(observation)) for observation in expected["observations"]]
    np.testing.assert_allclose(actual, expected["actions"], atol=1e-5)


def test_finished_run_with_experience_and_imitation_evaluates_and_is_unchanged_by_resume():
    expected = {path: path.read_bytes() for path in Path("finished").glob("[!.]*.*")}
    rl.main(["ppo", "--resume=finished"])
    assert {path: path.read_bytes() for path in Path("finished").glob("[!.]*.*")} == expected
    rl.main(["eval", "finished", "--episodes=20", "--out=evaluation"])
    assert json.loads(Path("evaluation/summary.json").read_text())["eval"]["success_rate"] >= 0.4


def test_interrupted_run_with_experience_and_imitation_resumes_from_its_checkpoint():
    # The checkpoint is at step 768. The sixth episode ended after it, and is collected again.
    expected = read_episodes("interrupted")[:5]
    rl.main(["ppo", "--resume=interrupted"])
    episodes = read_episodes("interrupted")
    summary = json.loads(Path("interrupted/summary.json").read_text())
    assert episodes[:5] == expected
    assert [int(episode["episode"]) for episode in episodes] == list(range(1, summary["episodes"] + 1))
    assert summary["env_steps"] == 2048 and set(summary["trust"]) == {"first", "second"}
    assert any(episode["outcome"] == "success" for episode in episodes[5:])


def test_interrupted_fit_resumes_from_another_directory_to_the_smann_of_an_uninterrupted_fit():
    with chdir("study"):
        fit.main(["smann", "--resume=../interrupted-fit"])
    expected = json.loads(Path("expected-runs.json").read_text())["fear"]["finished"]
    frames = vclight.read_demonstrations("sidewalk-demos")[0].frames[-4:]
    assert vclight.load_smann("interrupted-fit").score(frames).fear.tolist() == pytest.approx(expected, abs=0.01)
