"""Imports that depend on the state of the process or of the file system. Each test needs a new interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

OPENGL_THEN_TRITON = """
import gymnasium as gym
import pyglet

pyglet.options["headless"] = True
env = gym.make("miniworld:MiniWorld-Sidewalk-v0")
env.reset(seed=0)

import vclight
import triton  # As torch does when a policy is loaded.

assert env.step(0)[0].any() and triton._C.libtriton.ir.context()
"""
IMPORT_KERNELS = """
import vclight.envs.carracing.renderer, vclight.envs.sidewalk.renderer
from vclight.smann import kernels, matmul

assert matmul.allocate_aligned_zeros(3).tolist() == [0, 0, 0]
assert matmul.allocate_aligned_zeros.stats.cache_path is None
"""


def run_script(source, **variables):
    command = [sys.executable, "-c", source]
    process = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr


def test_triton_imports_after_software_opengl():
    pytest.importorskip("triton")
    run_script(OPENGL_THEN_TRITON)


def test_kernels_compile_without_a_writable_cache_directory():
    Path("file").touch()  # No user, not even root, can create a directory inside it.
    cache_directory = str(Path("file/cache").absolute())
    run_script(IMPORT_KERNELS, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR=cache_directory)
