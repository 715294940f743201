"""Versioned, atomic checkpoints, which load without running code."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from vclight.runs.migrations import migrate_checkpoint
from vclight.utils.errors import VclightError
from vclight.utils.files import validate_version, write_atomically


@dataclass(frozen=True)
class CheckpointFormat:
    """Writes checkpoints of one kind, and reads every version of it from 1 to `version`.

    Attributes:
        kind: The stem of the file name, which is also stored in the header.
        version: The format version that is written.
        source_command: The command that creates such a checkpoint, for error messages.
    """

    kind: str
    version: int
    source_command: str

    @property
    def filename(self) -> str:
        """The name of the checkpoint in a run directory."""
        return f"{self.kind}.pt"

    def create_header(self) -> dict[str, Any]:
        """Return the keys that identify a checkpoint's kind and version."""
        return {"vclight_kind": self.kind, "vclight_version": self.version}

    def find_file(self, path: str | Path) -> Path:
        """Return the checkpoint file at `path`, or the one in the run directory at `path`."""
        path = Path(path).expanduser()
        file = path / self.filename if path.is_dir() else path
        if not file.is_file():
            raise VclightError(f"{file} does not exist. Pass a directory written by `{self.source_command}`.")
        return file

    def save(self, path: Path, contents: Mapping[str, Any]) -> None:
        """Write the header and `contents` to `path` atomically."""
        buffer = io.BytesIO()  # Writing to a file, torch would replace a full disk's OSError with an obscure error.
        torch.save(self.create_header() | dict(contents), buffer)
        with write_atomically(path) as partial_path:
            partial_path.write_bytes(buffer.getbuffer())

    def migrate(self, contents: dict[str, Any], source: Path | str) -> None:
        """Convert `contents` to `version` in place. `source` names it in the error for a newer version."""
        validate_version(source, contents["vclight_version"], self.version)
        migrate_checkpoint(contents, self.version)

    @contextmanager
    def open(self, path: str | Path) -> Iterator[dict[str, Any]]:
        """Yield the migrated contents of the checkpoint at `path`, with tensors on the CPU.

        An exception in the `with` block, such as a mismatched state dict, is also reported as corruption.
        """
        file = self.find_file(path)
        try:
            contents = torch.load(file, map_location="cpu", weights_only=True)
            if contents["vclight_kind"] != self.kind:
                raise VclightError(
                    f"{file} holds a {contents['vclight_kind']}, not a {self.kind}. "
                    f"Pass a directory written by `{self.source_command}`."
                )
            self.migrate(contents, file)
            yield contents
        except VclightError:
            raise
        except Exception as error:  # The unpickler raises a dozen types, depending on what is corrupt.
            raise VclightError(
                f"{file} is corrupt or is not a vclight {self.kind}. Copy it again, or run `{self.source_command}`."
            ) from error
