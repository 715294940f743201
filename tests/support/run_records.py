"""The results of a run without its timings, for comparing runs."""

import csv
import json
from pathlib import Path


def read_run_record(run_directory):
    """Return the episodes, summary and metrics of the run in `run_directory`."""
    with Path(run_directory, "episodes.csv").open() as file:
        episodes = [row | {"seconds": None} for row in csv.DictReader(file)]
    summary = {
        key: value
        for key, value in json.loads(Path(run_directory, "summary.json").read_text()).items()
        if "seconds" not in key
    }
    return episodes, summary, Path(run_directory, "metrics.jsonl").read_text()
