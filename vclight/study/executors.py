"""Local and Slurm executors. Each yields (job, failure message or None) as the jobs finish."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from vclight.config.cli import report_cli_errors
from vclight.study.jobs import Job
from vclight.utils.errors import Interrupted, VclightError, import_optional

JobResults = Generator[tuple[Job, str | None]]
_STOP_TIMEOUT_SECONDS = 20


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Raise Interrupted on SIGTERM, so that an executor stops its jobs as it does on Ctrl-C."""

    def interrupt(signal_number: int, _: object) -> None:
        raise Interrupted(signal_number)

    previous_handler = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _terminate_with_parent() -> None:
    """Send SIGTERM to this process when its parent exits. A killed parent cannot stop its jobs."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os.kill(os.getpid(), signal.SIGTERM)


def _run_job_with_log(job: Job) -> None:
    threading.Thread(target=_terminate_with_parent, daemon=True).start()
    with job.log_path.open("w", encoding="utf-8") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    with report_cli_errors():
        job()


def _get_last_line(text: str) -> str:
    return text.strip().rpartition("\n")[-1]


def run_local_jobs(jobs: Sequence[Job], worker_count: int) -> JobResults:
    """Run `jobs`, `worker_count` at a time. Each has its own process, so that a crash affects no other."""
    context: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload(["vclight.pipeline.training", "vclight.smann.fitting", "wandb"])
    pending = list(reversed(jobs))
    running: dict[Any, tuple[Job, Any]] = {}
    try:
        while pending or running:
            while pending and len(running) < worker_count:
                job = pending.pop()
                job.log_path.parent.mkdir(parents=True, exist_ok=True)
                job.log_path.touch()
                process = context.Process(target=_run_job_with_log, args=(job,))
                process.start()
                running[process.sentinel] = job, process
            for sentinel in wait(list(running)):
                job, process = running.pop(sentinel)
                process.join()
                last_line = _get_last_line(job.log_path.read_text("utf-8", "replace"))
                reason = last_line or f"Exit code {process.exitcode}."
                yield job, f"{reason} See {job.log_path}" if process.exitcode else None
    finally:
        for _, process in running.values():
            process.terminate()
        for _, process in running.values():
            process.join(_STOP_TIMEOUT_SECONDS)
            process.kill()


def run_slurm_jobs(
    jobs: Sequence[Job], directory: Path, options: Mapping[str, Any], cluster: str = "slurm"
) -> JobResults:
    """Run `jobs` as one job array.

    Args:
        jobs: At least one job.
        directory: The study directory, in whose `slurm/` submitit writes its files.
        options: Parameters of submitit, such as `timeout_min` and `slurm_partition`.
        cluster: The submitit backend.
    """
    submitit = import_optional("submitit", extra="slurm")
    try:
        executor = submitit.AutoExecutor(directory / "slurm", cluster=cluster)
        executor.update_parameters(**{"name": jobs[0].group, "timeout_min": 240, **options})
        submitted = dict(zip(executor.submit_array(jobs), jobs, strict=True))
    except (RuntimeError, NameError, ValueError, TypeError, AssertionError) as error:
        detail = " ".join(str(error).split())
        raise VclightError(f"Submission to Slurm failed: {detail} Check --slurm, or omit it.") from None
    try:
        for completed in submitit.helpers.as_completed(list(submitted), poll_frequency=1):
            failure = completed.exception()
            yield submitted.pop(completed), failure and f"See {completed.paths.stderr}"
    finally:
        for unfinished in submitted:
            unfinished.cancel(check=False)
