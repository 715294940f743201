import json
import subprocess
from pathlib import Path

import pytest
import wandb

from tests.support import synthetic
from vclight import fit, rl
from vclight.runs.privacy import REDACTED, redact_paths

SHORT_TRAINING_FLAGS = ["--out=run", "--ppo.total_steps=1024", "--ppo.eval_episodes=2"]
TOY_RUN_FLAGS = [
    "--env.id=tests.support.toy_envs:ColorBandit-v0",
    "--env.workers=1",
    "--unlike_footage",
    *SHORT_TRAINING_FLAGS,
]
SHORT_FIT_FLAGS = ["--model.steps=10", "--model.frame_size=16"]


def get_logged_keys(wandb_server):
    return {key for row in wandb_server.history for key in row}


def test_online_run_logs_config_metrics_video_and_linked_artifacts(wandb_server, run_with_wandb):
    flags = ["--reward.alpha=0.5", "--record.good=2", "--record.bad=2", "--model.steps=10", *SHORT_TRAINING_FLAGS]
    output = run_with_wandb(rl.main, "ppo", *flags, **wandb_server.get_environment_variables())

    (config,) = wandb_server.configs.values()
    assert config["reward.alpha"] == 0.5
    expected_keys = {"smann/loss", "smann/validation_accuracy", "train/deaths", "ppo/entropy", "eval/video"}
    assert expected_keys <= get_logged_keys(wandb_server)
    assert Path("run/video.mp4").read_bytes() in wandb_server.files.values()
    artifacts = {artifact["artifactTypeName"]: artifact for artifact in wandb_server.artifacts}
    assert json.loads(artifacts["policy"]["metadata"])["smann"] == artifacts["smann"]["artifactCollectionName"]
    assert Path("run/policy.pt").read_bytes() in wandb_server.files.values()
    assert wandb_server.url in output


def test_training_links_the_artifact_of_its_fit_and_no_frame_clip_name_or_path_is_sent(
    wandb_server, run_command, demos_directory
):
    directory = demos_directory.rename("private-clips")
    (directory / "labels.csv").write_text("path,demonstrator\n")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in ("init", "remote add origin private-remote", "add private-clips", "commit --no-gpg-sign -m First"):
        subprocess.run([*git, *arguments.split()], check=True, capture_output=True)
    (directory / "labels.csv").write_text("path,demonstrator\nbad/private-0.npz,private-person\n")
    Path("private-config.yaml").write_text("model.steps: 10")
    # A real process, because W&B reads the command line and the path of the main module.
    training_arguments = ["ppo", "--smann=private-runs/fit", *TOY_RUN_FLAGS]
    Path("private-script.py").write_text(f"from vclight import fit, rl\nfit.main()\nrl.main({training_arguments})")
    environment = wandb_server.get_environment_variables() | {"WANDB_SAVE_CODE": "true"}
    flags = ["--config=private-config.yaml", f"--demos={directory}", "--out=private-runs/fit"]
    output = run_command("private-script", "smann", *flags, **environment)

    assert wandb_server.used_artifacts == [wandb_server.artifacts[0]["artifactCollectionName"]]
    assert "W&B failed" not in output
    assert {"reward/extrinsic", "reward/vicarious", "reward/ratio"} <= get_logged_keys(wandb_server)
    sent_bytes = b"".join(wandb_server.request_bodies)
    assert Path("run/video.mp4").read_bytes() not in sent_bytes and b"private-" not in sent_bytes
    assert bytes(Path("run").resolve()) not in sent_bytes


def test_only_local_paths_are_redacted_from_the_settings():
    Path("backbone").mkdir()
    private = {"demos": "clips", "resume": "run", "model.pretrained": "backbone", "env.kwargs.xml_file": "arm.xml"}
    public = {
        "smann": "lab/vclight/smann:v0",
        "env.id": "vclight/Sidewalk-v0",
        "env.kwargs.map_name": "8x8",
        "out": None,
    }
    assert redact_paths(private | public) == dict.fromkeys(private, REDACTED) | public
    assert redact_paths({"env.kwargs.maps": ["a/b", 2]}) == {"env.kwargs.maps": [REDACTED, 2]}
    assert redact_paths({"model.pretrained": "microsoft/resnet-18"}) == {"model.pretrained": "microsoft/resnet-18"}


def test_run_without_a_login_is_offline_and_does_not_prompt(run_with_wandb, demos_directory):
    flags = [f"--demos={demos_directory}", "--wandb.footage", *SHORT_FIT_FLAGS, *TOY_RUN_FLAGS]
    output = run_with_wandb(rl.main, "ppo", *flags, WANDB_MODE=None)

    (offline_directory,) = Path("run/wandb").glob("offline-run-*")
    assert f"wandb sync {offline_directory}" in output
    assert b"reward/vicarious" in next(offline_directory.glob("*.wandb")).read_bytes()
    assert list(offline_directory.rglob("*.mp4"))


def test_offline_directory_has_no_frame_clip_name_or_demonstrator(run_with_wandb, demos_directory):
    rows = [f"bad/private-{index}.npz,Secret Person" for index in range(6)]
    (demos_directory / "labels.csv").write_text("\n".join(["path,demonstrator", *rows]))
    flags = [f"--demos={demos_directory}", *SHORT_FIT_FLAGS, *TOY_RUN_FLAGS]
    run_with_wandb(rl.main, "ppo", *flags, WANDB_MODE="offline")

    files = [path for root in ("run/wandb", ".wandb-home") for path in Path(root).rglob("*") if path.is_file()]
    stored_bytes = b"".join(path.read_bytes() for path in files)
    assert Path("run/smann.pt").read_bytes() in stored_bytes and "Secret Person" in Path("run/summary.json").read_text()
    pixel_rows = (frame[0].tobytes() for clip in synthetic.make_clips() for frame in clip.frames)
    for private in (b"private-", b"Secret Person", Path("run/video.mp4").read_bytes(), *pixel_rows):
        assert private not in stored_bytes


def test_online_mode_without_a_login_is_rejected(capsys, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    with pytest.raises(SystemExit):
        rl.main(["ppo", "--wandb.mode=online", "--out=run"])
    assert "wandb login" in capsys.readouterr().err
    assert not Path("run").exists()


def test_demonstrations_and_smann_are_downloaded_from_artifacts(wandb_server, run_with_wandb, demos_directory):
    def upload_demonstrations(_):
        with wandb.init() as run:
            run.log_artifact(str(demos_directory), "clips")

    environment = wandb_server.get_environment_variables()
    run_with_wandb(upload_demonstrations, **environment)
    run_with_wandb(fit.main, "smann", "--demos=lab/vclight/clips:v0", "--out=fit", *SHORT_FIT_FLAGS, **environment)
    smann_name = wandb_server.artifacts[1]["artifactCollectionName"]
    run_with_wandb(rl.main, "ppo", f"--smann=lab/vclight/{smann_name}:v0", *TOY_RUN_FLAGS, **environment)

    assert json.loads(Path("fit/summary.json").read_text())["demonstrations"] == 12
    assert Path("run/smann.pt").read_bytes() == Path("fit/smann.pt").read_bytes()
    assert wandb_server.used_artifacts == ["clips", smann_name]


def test_artifact_without_a_login_is_rejected(get_cli_error):
    assert "wandb login" in get_cli_error(rl.main, "ppo", "--smann=lab/vclight/smann:v0")


def test_server_outage_does_not_stop_a_run(wandb_server, run_command, smann):
    def stop_server(_):
        wandb_server.shutdown()
        wandb_server.server_close()

    smann.save(Path("fit"))
    wandb_server.CreateRunFiles = stop_server
    # A real process, because its exit must not block on the server either.
    Path("short_timeout.py").write_text(
        "from vclight import rl\nfrom vclight.runs import tracking\ntracking.FINISH_TIMEOUT_SECONDS = 2\nrl.main()"
    )
    environment = wandb_server.get_environment_variables()
    output = run_command("short_timeout", "ppo", "--smann=fit", *TOY_RUN_FLAGS, **environment)
    assert wandb_server.configs and "Trained for 1,024 steps" in output and Path("run/summary.json").exists()
