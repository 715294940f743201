"""Running a study, or its unfinished runs."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from vclight.pipeline.inputs import load_inputs
from vclight.runs.directory import create_output_directory, is_run_complete
from vclight.runs.tracking import resolve_wandb_mode
from vclight.study.executors import run_local_jobs, run_slurm_jobs
from vclight.study.jobs import Job, create_jobs
from vclight.study.plan import STUDY_VERSION, StudyPlan
from vclight.study.results import STUDY_INDEX_FILE
from vclight.utils.cpu import count_cores
from vclight.utils.errors import VclightError
from vclight.utils.files import write_json


def run_study(
    plan: StudyPlan, out: str | Path | None, worker_count: int | None = None, slurm: Mapping[str, Any] | None = None
) -> tuple[Path, list[str]]:
    """Validate every condition of `plan`, and run the jobs that have not finished.

    Args:
        plan: The conditions and seeds.
        out: The study directory: new, empty, or that of a study to resume. None creates one in `runs/`.
        worker_count: The number of concurrent local runs. None is one for each core.
        slurm: Parameters of submitit. None runs locally.

    Returns:
        The study directory, and a message for each failed run.
    """
    for condition in plan.conditions:
        # The login node of a cluster has no GPU to check.
        settings = condition.settings if slurm is None else condition.settings.model_copy(update={"device": "cpu"})
        try:
            load_inputs(settings)
            resolve_wandb_mode(settings.wandb)
        except VclightError as error:
            raise VclightError(f"{plan.name}: conditions.{condition.name}: {error}") from None

    is_resuming = out is not None and Path(out, STUDY_INDEX_FILE).expanduser().is_file()
    directory = Path(str(out)).expanduser() if is_resuming else create_output_directory(out, plan.name)
    jobs = create_jobs(plan, directory)
    _write_index(directory, plan, jobs)
    pending_jobs = [job for job in jobs if not is_run_complete(job.run_directory)]
    if slurm is not None and pending_jobs:
        job_results = run_slurm_jobs(pending_jobs, directory, slurm)
    else:
        job_results = run_local_jobs(pending_jobs, worker_count or count_cores())
    finished_count = len(jobs) - len(pending_jobs)
    failures = []
    with closing(job_results):
        for job, failure in tqdm(job_results, plan.name, len(jobs), initial=finished_count, unit="run", disable=None):
            if failure:
                failures.append(f"{job.condition.name}, seed {job.seed}, failed. {failure}")
                tqdm.write(failures[-1])
    return directory, failures


def _write_index(directory: Path, plan: StudyPlan, jobs: list[Job]) -> None:
    runs = [
        {
            "condition": job.condition.name,
            "seed": job.seed,
            "folder": job.run_directory.relative_to(job.study_directory).as_posix(),
            "fit": job.fit_directory and job.fit_directory.relative_to(job.study_directory).as_posix(),
        }
        for job in jobs
    ]
    write_json(
        directory / STUDY_INDEX_FILE,
        {"version": STUDY_VERSION, "name": plan.name, "baseline": plan.baseline, "runs": runs},
    )
