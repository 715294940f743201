"""Paths in the repository."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
