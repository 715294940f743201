"""The checkpoint from which a run resumes after a crash or an interruption."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TextIO

import numpy as np
import torch

from vclight.runs.checkpoint import CheckpointFormat
from vclight.utils.errors import Interrupted

RESUME_FORMAT = CheckpointFormat("progress", 2, "python -m vclight.rl ppo")
SAVE_INTERVAL_SECONDS = 5.0
SIGNAL_GRACE_SECONDS = 10.0


class Resumable:
    """A mixin that saves the attributes in `state_attributes`: plain values, tensors, arrays and stateful objects."""

    state_attributes: ClassVar[tuple[str, ...]]

    def state_dict(self) -> dict[str, Any]:
        """Return the attributes by name, in a form that loads with `weights_only=True`."""
        return {name: _serialize_value(getattr(self, name)) for name in self.state_attributes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the attributes from `state`, a result of `state_dict`."""
        for name, value in state.items():
            if hasattr(getattr(self, name), "load_state_dict"):
                getattr(self, name).load_state_dict(value)
            else:
                setattr(self, name, value["array"].numpy() if isinstance(value, dict) and "array" in value else value)


def _serialize_value(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": torch.tensor(value)}
    return value.state_dict() if hasattr(value, "state_dict") else value


class ResumeCheckpoint:
    """Loads and periodically saves `progress.pt` in `run_directory`. If that is None, nothing is saved.

    Attributes:
        state: The last saved state of each stage, such as `fitting` or `training`.
    """

    def __init__(self, run_directory: Path | None = None) -> None:
        self.run_directory = run_directory
        self._log_files: dict[str, TextIO] = {}
        self.state: dict[str, Any] = {}
        self._last_save_time = time.monotonic()
        self._pending_signal = 0
        if run_directory and (run_directory / RESUME_FORMAT.filename).exists():
            with RESUME_FORMAT.open(run_directory) as stored:
                self.state = stored

    def open_log(self, name: str) -> TextIO:
        """Open the run's file `name` for appending, truncated to its size at the last save."""
        assert self.run_directory
        file = (self.run_directory / name).open("a", encoding="utf-8", newline="", buffering=1)
        self._log_files[name] = file
        file.seek(file.truncate(min(file.tell(), self.state.get("logs", {}).get(name, 0))))
        return file

    def save(self, **stages: Any) -> None:
        """Update `state` with `stages`, and write it with the current size of each log file."""
        if self.run_directory:
            log_sizes = self.state.get("logs", {}) | {name: file.tell() for name, file in self._log_files.items()}
            self.state |= stages | {"logs": log_sizes}
            RESUME_FORMAT.save(self.run_directory / RESUME_FORMAT.filename, self.state)
        self._last_save_time = time.monotonic()

    def save_if_due(self, stage: str, get_state: Callable[[], Any]) -> None:
        """Save `get_state()` as `stage` every SAVE_INTERVAL_SECONDS. If a signal is pending, save and raise it."""
        if self._pending_signal or time.monotonic() > self._last_save_time + SAVE_INTERVAL_SECONDS:
            self.save(**{stage: get_state()})
        self._raise_pending_signal()

    @contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Defer SIGINT and SIGTERM to the next `save_if_due`. A second signal raises Interrupted immediately.

        A hung environment never reaches that call, so the signal is repeated after SIGNAL_GRACE_SECONDS.
        """
        timer = threading.Timer(SIGNAL_GRACE_SECONDS, lambda: os.kill(os.getpid(), self._pending_signal))

        def handle_signal(signal_number: int, _: object) -> None:
            self._raise_pending_signal()
            self._pending_signal = signal_number
            timer.start()

        can_install_handlers = self.run_directory and threading.current_thread() is threading.main_thread()
        signal_numbers = (signal.SIGINT, signal.SIGTERM) if can_install_handlers else ()
        previous_handlers = {
            signal_number: signal.signal(signal_number, handle_signal) for signal_number in signal_numbers
        }
        try:
            yield
        finally:
            timer.cancel()
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)
        self._raise_pending_signal()

    def _raise_pending_signal(self) -> None:
        if self._pending_signal:
            raise Interrupted(self._pending_signal)

    def close(self, *, is_finished: bool) -> None:
        """Close the log files, and delete the checkpoint if the run `is_finished`."""
        if is_finished and self.run_directory:
            (self.run_directory / RESUME_FORMAT.filename).unlink(missing_ok=True)
        for file in self._log_files.values():
            file.close()
