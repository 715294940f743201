"""Logging of metrics, videos and models to the run directory and to Weights & Biases."""

import json
import logging
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from vclight.config.base import Settings
from vclight.runs.directory import RUN_INFO_FILE, RUN_VERSION, is_run_complete, lock_run_directory, read_run_info
from vclight.runs.privacy import WANDB_PRIVACY_SETTINGS, redact_paths
from vclight.runs.resume_checkpoint import ResumeCheckpoint
from vclight.runs.settings import WandbSettings
from vclight.utils.errors import VclightError, get_first_line
from vclight.utils.files import compute_sha256, escape_surrogates, write_json

STEP_AXES = {"smann": "smann/step"} | dict.fromkeys(("train", "reward", "ppo", "experience"), "env_steps")
FINISH_TIMEOUT_SECONDS = 120
_COMMANDS_BY_JOB = {"smann": "`fit smann`", "agent": "`rl ppo`"}


class RunTracker:
    """Starts or resumes a run: locks its directory, loads its resume checkpoint and opens its W&B run.

    Args:
        job: `smann` or `agent`. It is W&B's job type, and the prefix of a generated directory name.
        settings: All settings, for `config.yaml` and W&B's config.
        wandb: The `wandb` group of `settings`.
        out: The directory of a new run. None creates one in `runs/`.
        resume: The directory of an unfinished run, in place of a new one.
    """

    def __init__(self, job: str, settings: Settings, wandb: WandbSettings, out: str | None, resume: str | None) -> None:
        mode = resolve_wandb_mode(wandb)
        with ExitStack() as stack:
            run_directory = stack.enter_context(lock_run_directory(out, resume, job, settings))
            self.run_directory = run_directory
            run_info = read_run_info(run_directory)
            if run_info.get("job", job) != job:
                raise VclightError(
                    f"{run_directory} was started by {_COMMANDS_BY_JOB[run_info['job']]}. Resume it with that command."
                )
            self.checkpoint = ResumeCheckpoint(run_directory)
            stack.callback(lambda: self.checkpoint.close(is_finished=is_run_complete(run_directory)))
            self._metrics_file = self.checkpoint.open_log("metrics.jsonl")
            self._wandb_run = _start_wandb_run(
                mode, run_directory, wandb, redact_paths(settings.to_flat_dict()), job, run_info.get("wandb")
            )
            wandb_id = self._wandb_run.id if self._wandb_run else run_info.get("wandb")
            info = {"version": RUN_VERSION, "job": job, "wandb": wandb_id, "working_directory": str(Path.cwd())}
            write_json(run_directory / RUN_INFO_FILE, info)
            self._exit_stack = stack.pop_all()
        self._upload_any_video = wandb.footage
        self._artifact_names: dict[str, str] = {}
        self._input_artifacts: list[tuple[str, Any]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            error.add_note(f"To continue from the last checkpoint, use --resume={self.run_directory}")
        with self._exit_stack:
            if self._wandb_run:
                # use_artifact blocks on the server, so it is deferred to the end of the run.
                for description, artifact in () if error else self._input_artifacts:
                    self._call_wandb(description, self._wandb_run.use_artifact, artifact)
                self._call_wandb("the end of the run", self._wandb_run.finish, int(error is not None))

    @property
    def wandb_location(self) -> str | None:
        """The URL of the W&B run, or the command that uploads it if it is offline. None if W&B is disabled."""
        if not self._wandb_run:
            return None
        if self._wandb_run.offline:
            return f"offline; upload it with `wandb sync {os.path.relpath(Path(self._wandb_run.dir).parent)}`"
        return self._wandb_run.url

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        """Append `metrics` to `metrics.jsonl` and log them to W&B. After a W&B failure, only the file is written."""
        self._metrics_file.write(json.dumps(metrics) + "\n")
        if self._wandb_run and not self._call_wandb("the metrics", self._wandb_run.log, dict(metrics)):
            self._wandb_run = None

    def log_summary(self, metrics: Mapping[str, Any]) -> None:
        """Add the final `metrics` to the W&B run's summary."""
        if self._wandb_run:
            self._call_wandb("the summary", self._wandb_run.summary.update, dict(metrics))

    def log_video(self, path: Path, *, is_built_in: bool) -> None:
        """Upload the MP4 file at `path` if its environment `is_built_in`, or if `wandb.footage` is set."""
        if self._wandb_run and (is_built_in or self._upload_any_video):
            import wandb

            self._call_wandb(str(path), self._wandb_run.log, {"eval/video": wandb.Video(str(path), format="mp4")})

    def log_input_artifact(self, reference: str) -> None:
        """Record the artifact `reference` (`entity/project/name:version`) as an input of this run."""
        if self._wandb_run and not self._wandb_run.offline:
            self._input_artifacts.append((f"the link to {reference}", reference))

    def log_model(self, path: Path, kind: str, *, is_input: bool = False) -> None:
        """Log a checkpoint as an artifact, whose metadata names the models that were logged before it.

        Args:
            path: The checkpoint file.
            kind: The artifact type, `smann` or `policy`.
            is_input: Whether this run uses the model rather than produces it.
        """
        if not self._wandb_run:
            return
        import wandb

        # Named by content, so that the run that produced a model and the runs that use it share one artifact.
        artifact = wandb.Artifact(f"{kind}-{compute_sha256(path)[:12]}", type=kind, metadata=dict(self._artifact_names))
        artifact.add_file(str(path), name=f"{kind}.pt")
        self._artifact_names[kind] = artifact.name
        # W&B draws its lineage graph from use_artifact, which an offline run does not have.
        if is_input and not self._wandb_run.offline:
            self._input_artifacts.append((str(path), artifact))
        else:
            self._call_wandb(str(path), self._wandb_run.log_artifact, artifact)

    @staticmethod
    def _call_wandb(description: str, function: Callable[[Any], Any], argument: Any) -> bool:
        try:
            function(argument)
        except Exception as error:  # Its service and its client share no base class, and neither may stop a run.
            message = f"W&B failed to log {description}: {get_first_line(error)}. The run directory is unaffected."
            print(message, file=sys.stderr)
            return False
        return True


def resolve_wandb_mode(settings: WandbSettings) -> str:
    """Return `online`, `offline` or `disabled` for `settings`, so that `wandb.init` never prompts for a login."""
    mode = os.environ.get("WANDB_MODE", "auto") if settings.mode == "auto" else settings.mode
    if mode in ("offline", "disabled"):
        return mode
    import wandb

    try:
        if wandb.login(prompt=False, verify=False):
            return "online"
    except wandb.Error as error:
        raise VclightError(f"W&B login failed: {get_first_line(error)}. Run `wandb login --relogin`.") from None
    if mode == "online":
        raise VclightError("You are not logged in to W&B. Run `wandb login`, or use --wandb.mode=offline.")
    return "offline"


def _start_wandb_run(
    mode: Any, run_directory: Path, settings: WandbSettings, config: Mapping[str, Any], job: str, run_id: str | None
) -> Any:
    if mode == "disabled":
        return None
    import wandb

    # At exit W&B shuts its own telemetry down twice, which would print a warning after our last message.
    logging.getLogger("opentelemetry.sdk.metrics").setLevel(logging.ERROR)
    try:
        run = wandb.init(
            mode=mode,
            id=run_id,
            resume="allow" if run_id and mode == "online" else None,
            dir=run_directory,
            name=escape_surrogates(run_directory.name),
            project=settings.project or os.environ.get("WANDB_PROJECT", "vclight"),
            entity=settings.entity,
            group=settings.group,
            job_type=job,
            config=dict(config),
            reinit="create_new",
            settings=wandb.Settings(
                silent=True, init_timeout=15, finish_timeout=FINISH_TIMEOUT_SECONDS, **WANDB_PRIVACY_SETTINGS
            ),
        )
    except wandb.Error as error:
        if mode == "offline":
            raise VclightError(f"W&B cannot start: {get_first_line(error)}. Check the wandb settings.") from None
        print(f"W&B failed to start ({get_first_line(error)}), so it is logged offline.", file=sys.stderr)
        return _start_wandb_run("offline", run_directory, settings, config, job, run_id)
    for section, axis in STEP_AXES.items():
        run.define_metric(f"{section}/*", step_metric=axis)
    return run
