"""One run of a study. A job is idempotent, also when two processes execute it concurrently."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from vclight.runs.directory import is_run_complete
from vclight.settings import FitSettings, RunSettings
from vclight.study.identity import RunHasher
from vclight.study.plan import Condition, StudyPlan
from vclight.utils.errors import VclightError


@dataclass(frozen=True)
class Job:
    """The run of `condition` with `seed`. `group` is its default W&B group, and `run_hash` is from RunHasher."""

    condition: Condition
    seed: int
    study_directory: Path
    group: str
    run_hash: str
    fit_hash: str | None
    """Equal for the conditions that would fit the same SMANN. None if this run fits its own, or needs no fit."""

    @property
    def run_directory(self) -> Path:
        """The output directory. Its name has `run_hash`, so a changed condition runs again and keeps its old runs."""
        slug = re.sub(r"[^a-z0-9.]+", "-", self.condition.name.lower()).strip("-.")[:40]
        return self.study_directory / "runs" / f"{slug or 'condition'}-{self.run_hash}" / f"seed-{self.seed}"

    @property
    def log_path(self) -> Path:
        """The file that receives the job's stdout and stderr."""
        return self.run_directory.with_suffix(".log")

    @property
    def fit_directory(self) -> Path | None:
        """The directory of the shared fit, if `fit_hash` is set."""
        return self.study_directory / "fits" / self.fit_hash / f"seed-{self.seed}" if self.fit_hash else None

    def __call__(self) -> None:
        """Fit the shared SMANN if there is one, and train."""
        import torch

        from vclight import pipeline

        # One thread, so that the result does not depend on the number of concurrent runs.
        torch.set_num_threads(1)
        settings = self.condition.settings
        if RunHasher().hash_run(settings, self.condition.name) != self.run_hash:
            raise VclightError("An input file has changed since the study started. Repeat the command to use it.")
        values = settings.to_flat_dict() | {"seed": self.seed, "env.workers": settings.env.workers or 1}
        values["wandb.group"] = settings.wandb.group or self.group
        if fit_directory := self.fit_directory:
            run_once(fit_directory, pipeline.fit, FitSettings.parse_active(values | {"out": str(fit_directory)}))
            # The study file named this encoder, so the checkpoint may import it.
            values |= {"smann": str(fit_directory), "allow": settings.model.encoder}
        run_once(
            self.run_directory, pipeline.train, RunSettings.parse_active(values | {"out": str(self.run_directory)})
        )


def run_once(directory: Path, run_stage: Callable[[RunSettings], object], settings: RunSettings) -> None:
    """Call `run_stage(settings)` under a lock, unless `directory` has a complete run. An incomplete one is deleted."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):
        if not is_run_complete(directory):
            shutil.rmtree(directory, ignore_errors=True)
            run_stage(settings)


def create_jobs(plan: StudyPlan, study_directory: Path) -> list[Job]:
    """Return the jobs of `plan` in `study_directory`. Seeds vary fastest, so adjacent jobs seldom wait for one fit."""
    hasher = RunHasher()
    jobs = []
    for condition in plan.conditions:
        settings = condition.settings
        fit_hash = None
        if settings.reward.uses_smann and not (settings.smann or settings.trains_on_clips):
            fit_hash = hasher.hash_run(FitSettings.parse_active(settings.to_flat_dict()))
        run_hash = hasher.hash_run(settings, condition.name)
        jobs += [Job(condition, seed, study_directory.resolve(), plan.group, run_hash, fit_hash) for seed in plan.seeds]
    return jobs
