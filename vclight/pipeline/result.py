"""The result of a command, and the end of a run."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vclight.runs.directory import RunFinishedError, is_run_complete, read_summary, write_summary
from vclight.runs.tracking import RunTracker
from vclight.settings import RunSettings

VIDEO_FILENAME = "video.mp4"
# These entries contain names of clips or demonstrators, which are never sent to W&B.
_PRIVATE_SUMMARY_KEYS = ("suspects", "absolved", "trust", "distrusted", "refit_error")


@dataclass
class Result:
    """The directory that a command wrote, the contents of its `summary.json`, and where to find the run in W&B."""

    output_directory: Path
    summary: dict[str, Any] = field(default_factory=dict)
    wandb_location: str | None = None


def run_unless_finished(settings: RunSettings, run: Callable[[], Result]) -> Result:
    """Return `run()`, or the stored result if `settings.resume` is finished, now or by the time it is locked."""
    run_directory = Path(settings.resume or "").expanduser()
    if not (settings.resume and is_run_complete(run_directory)):
        with suppress(RunFinishedError):
            return run()
    return Result(run_directory, read_summary(run_directory))


def finish_run(summary: dict[str, Any], tracker: RunTracker) -> Result:
    """Write `summary` to the run directory of `tracker`, which marks the run as finished, and log it to W&B."""
    write_summary(tracker.run_directory, summary)
    tracker.log_summary({key: value for key, value in summary.items() if key not in _PRIVATE_SUMMARY_KEYS})
    return Result(tracker.run_directory, summary, tracker.wandb_location)
