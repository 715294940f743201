"""The CPU cores available to this process."""

import os


def count_cores() -> int:
    """Return the number of logical CPUs in this process's affinity mask."""
    return os.process_cpu_count() or 1
