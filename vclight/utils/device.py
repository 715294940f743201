"""Device selection, thread counts and allocator tuning."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from vclight.utils.errors import VclightError


def raise_malloc_thresholds() -> None:
    """Stop glibc from returning each batch's memory to the system, which causes page faults in the next batch.

    Freeing one large block raises its thresholds to that size; see mallopt(3). Elsewhere this does nothing.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def resolve_device(name: str) -> torch.device:
    """Return the device `name`, or raise if it does not exist. "auto" is CUDA if available, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise VclightError(
            f"device={name} does not exist: torch finds {torch.cuda.device_count()} CUDA devices. Use --device=cpu."
        )
    return device


@contextmanager
def use_torch_threads(count: int) -> Iterator[None]:
    """Set the number of intra-op threads of torch to `count` inside the context."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
