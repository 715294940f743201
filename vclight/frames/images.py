"""Clips without timestamps: image sequences and arrays."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from vclight.frames.errors import wrap_read_errors
from vclight.frames.layout import convert_clip, convert_to_rgb
from vclight.frames.resampling import validate_frame_size
from vclight.utils.errors import VclightError

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"}
_PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")  # Pillow would run Ghostscript on misnamed PostScript.
_MIN_DOWNSAMPLED_SIDE = 160
_MAX_OVERSHOOT = 0.25  # Resampling filters push float pixels outside [0, 1].
# A hyphen after a letter or digit is a separator, and 1.2.3 is three integers.
_SIGN_PATTERN = r"(?:(?<![^_= ])-)?"
_INTEGER_PATTERN = rf"({_SIGN_PATTERN}\d+)"
_DECIMAL_PATTERN = rf"({_SIGN_PATTERN}(?:(?<!\d\.)\d+\.\d+(?!\.?\d)|\d+))"


def get_natural_sort_key(path: Path) -> list[tuple[int, str]]:
    """Return a sort key for the stem of `path`, under which frame2 precedes frame10."""
    return [(int(number or -1), text) for number, text in re.findall(r"(\d*)(\D*)", path.stem.casefold())]


def sort_images(paths: Sequence[Path]) -> list[Path]:
    """Sort `paths` by the numbers in their names: 0.05 precedes 0.1, and frame2 precedes frame10."""
    # In 1.9, 1.10, 1.11 the dot separates two counters: a decimal number is not written with that trailing zero.
    fractions = [digits for path in paths for digits in re.findall(r"(?<=\d\.)\d+", path.stem)]
    has_counters = any(re.fullmatch(r"[1-9]\d*0", digits) for digits in fractions) and not any(
        re.match(r"0\d", digits) for digits in fractions
    )
    keys = {}
    paths_by_numbers = dict[tuple[Decimal, ...], Path]()
    for path in paths:
        parts = re.split(_INTEGER_PATTERN if has_counters else _DECIMAL_PATTERN, path.stem.casefold())
        numbers = tuple(map(Decimal, parts[1::2]))
        if numbers and (other_path := paths_by_numbers.setdefault(numbers, path)) != path:
            raise VclightError(
                f"{other_path} and {path.name} have the same frame number, so their order is ambiguous. "
                "Keep one image sequence in each directory."
            )
        keys[path] = [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]
    return sorted(paths, key=keys.__getitem__)


def downsample_image(image: np.ndarray) -> np.ndarray:
    """Reduce `image`, uint8 [H, W, 3], by an integer factor to at least 160 pixels a side, to save memory and IPC."""
    factor = min(image.shape[:2]) // _MIN_DOWNSAMPLED_SIDE
    return np.asarray(Image.fromarray(image).reduce(factor)) if factor > 1 else image


def read_image(path: Path, embedded_file: BinaryIO | None = None) -> np.ndarray:
    """Read the image at `path` as upright uint8 [H, W, 3]. With `embedded_file`, `path` is only for errors."""
    errors = OSError, ValueError, SyntaxError, Image.DecompressionBombError
    with (
        wrap_read_errors(path, *errors, problem="is corrupt, or is not an image"),
        Image.open(embedded_file or path, formats=_PILLOW_FORMATS) as source,
    ):
        validate_frame_size(path, *source.size)
        if getattr(source, "is_animated", False) and source.format != "MPO":  # A camera's JPEG embeds a preview.
            raise VclightError(f"{path} contains several frames. Save each frame as an image, or all as a video.")
        image = ImageOps.exif_transpose(source)
        if image.mode.startswith("I;16"):
            return convert_to_rgb((np.asarray(image) >> 8).astype(np.uint8))
        if image.mode in ("I", "F"):  # `convert` would clip these to [0, 255].
            return convert_to_rgb(_scale_to_uint8(np.asarray(image), path))
        return np.asarray(image.convert("RGBA"))[..., :3]


def _scale_to_uint8(pixels: np.ndarray, path: Path) -> np.ndarray:
    """A 32-bit image declares no white level, so only float [0, 1] and integer [0, 255] are unambiguous."""
    white, margin = (1, _MAX_OVERSHOOT) if pixels.dtype.kind == "f" else (255, 0)
    if not -margin <= pixels.min() <= pixels.max() <= white + margin:
        raise VclightError(
            f"{path} has {pixels.dtype} values from {pixels.min():g} to {pixels.max():g}, expected 0 to {white}. "
            "Scale the frames, and save them as 8-bit images."
        )
    return np.rint(pixels.clip(0, white) * (255 / white)).astype(np.uint8)


def read_array_frames(array: np.ndarray, name: Path) -> Iterator[np.ndarray]:
    """Validate `array`, [T, ...] in any image layout, and yield uint8 [H, W, 3]. `name` is for errors."""
    if not array.size:
        raise VclightError(
            f"{name} has shape {list(array.shape)}, expected at least one frame. Replace it or remove it."
        )
    validate_frame_size(name, 0, *array.shape[1:])
    return convert_clip(array, name)
