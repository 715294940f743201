"""Importing Triton in a process that has loaded Mesa's OpenGL driver.

Mesa loads the system's LLVM into the global symbol scope. Triton, which torch imports on its own, bundles another
version of LLVM. Loaded second, it binds to Mesa's symbols and crashes in its static initializers.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder


class _TritonPreloader:
    """A meta path finder that finds nothing. The regular import then reuses the library that it has loaded."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        if name == "triton._C.libtriton" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
            spec = PathFinder.find_spec(name, path)
            if spec and spec.origin:
                ctypes.CDLL(spec.origin, os.RTLD_NOW | os.RTLD_DEEPBIND)  # Its own symbols take precedence.


def install_triton_preloader() -> None:
    """Install the import hook. It imports nothing, and acts only if Triton is imported after a global LLVM."""
    if hasattr(os, "RTLD_DEEPBIND"):
        sys.meta_path.insert(0, _TritonPreloader())
