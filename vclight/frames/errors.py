"""Errors raised while reading a clip, classified by their cause."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from vclight.utils.errors import VclightError, get_first_line

# FFmpeg also returns EPERM, EIO and EINVAL for corrupt data, so those are not listed.
_ACCESS_ERRNOS = (errno.EACCES, errno.ENOENT, errno.EMFILE)
_MEMORY_ERRNOS = (errno.ENOMEM, errno.EAGAIN)  # EAGAIN: a decoder thread cannot allocate its stack.


@contextmanager
def wrap_read_errors(
    source: object, *corruption_errors: type[Exception], problem: str = "is corrupt"
) -> Iterator[None]:
    """Convert `corruption_errors` to a VclightError that starts with `source` and `problem`.

    A memory or access error gets its own message, and is never reported as corruption.
    """
    error_types: tuple[type[Exception], ...] = (MemoryError, *corruption_errors)
    try:
        yield
    except error_types as error:
        error_number = getattr(error, "errno", None)
        detail = getattr(error, "strerror", None) or get_first_line(error)
        if isinstance(error, MemoryError) or error_number in _MEMORY_ERRNOS:
            message = f"Out of memory while reading {source}. Free some memory, or use shorter or smaller clips."
        elif error_number in _ACCESS_ERRNOS:
            message = f"Cannot read {source}: {get_first_line(error)}. Check that the file exists and is readable."
        else:
            message = f"{source} {problem} ({detail}). Copy it again, or replace it."
        raise VclightError(message) from error
