"""Detection of hung environments, and termination of orphaned worker processes."""

import math
import multiprocessing
import os
import sys
import threading
import time
import weakref


def exit_with_parent() -> None:
    """Terminate this worker process when its parent exits, even during a call that never returns."""
    parent = multiprocessing.parent_process()
    assert parent

    def wait_for_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
    if sys.platform == "linux":
        import fcntl

        # The thread needs the GIL, which native code may hold. Closing this pipe sends SIGIO, which is fatal.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)


class StallMonitor:
    """A context manager that reports a body that exceeds `timeout` seconds. Code in this process cannot be killed."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.deadline = math.inf
        threading.Thread(target=_report_stalls, args=(weakref.ref(self), timeout / 4), daemon=True).start()

    def __enter__(self) -> None:
        self.deadline = time.monotonic() + self.timeout

    def __exit__(self, *_: object) -> None:
        self.deadline = math.inf


def _report_stalls(reference: weakref.ref[StallMonitor], interval: float) -> None:
    """Returns once the monitor is garbage collected."""
    while monitor := reference():
        if time.monotonic() > monitor.deadline:
            monitor.deadline = math.inf
            print(
                f"An environment in the main process has not returned for env.timeout={monitor.timeout:g} s. "
                "Still waiting; stop the run with Ctrl-C or SIGTERM.",
                file=sys.stderr,
            )
        del monitor
        time.sleep(interval)
