"""Drawing fear and hope beside the frames of a clip."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np
from PIL import Image, ImageDraw, ImageFont

OVERLAY_HEIGHT = 240
_PANEL_WIDTH = 208
_MARGIN = 12
SCORE_COLORS = {"fear": (240, 90, 70), "hope": (80, 190, 240)}


def draw_score_overlay(
    frames: Iterable[np.ndarray], curves: Mapping[str, np.ndarray], caption: str
) -> Iterator[np.ndarray]:
    """Yield each frame, scaled to OVERLAY_HEIGHT, beside a plot of the scores up to that frame.

    Args:
        frames: T frames, uint8 [H, W, 3].
        curves: Scores, [T], for keys of SCORE_COLORS.
        caption: Text below the plots.
    """
    frame_iterator = iter(frames)
    first_frame = next(frame_iterator)
    width = 2 * round(OVERLAY_HEIGHT * first_frame.shape[1] / first_frame.shape[0] / 2)
    font = ImageFont.load_default(14)
    left = width + _MARGIN
    right = width + _PANEL_WIDTH - _MARGIN

    canvas = Image.new("RGB", (width + _PANEL_WIDTH, OVERLAY_HEIGHT), (24, 24, 28))
    draw = ImageDraw.Draw(canvas)
    draw.text((left, OVERLAY_HEIGHT - 24), caption, "white", font)
    points_by_curve = {}
    for row, (name, curve) in enumerate(curves.items()):
        top = 28 + 104 * row
        bottom = 100 + 104 * row
        draw.text((left, top - 20), name, SCORE_COLORS[name], font)
        draw.rectangle((left, top, right, bottom), fill=(40, 40, 46))
        y_coordinates = bottom - (bottom - top) * curve / max(1.0, curve.max())
        points_by_curve[name] = list(
            zip(np.linspace(left, right, len(curve)).tolist(), y_coordinates.tolist(), strict=True)
        )

    for step, frame in enumerate(chain([first_frame], frame_iterator)):
        for name, points in points_by_curve.items():
            draw.line(points[max(step - 1, 0) : step + 1], SCORE_COLORS[name], width=2)
        canvas.paste(Image.fromarray(frame).resize((width, OVERLAY_HEIGHT), Image.Resampling.NEAREST))
        yield np.array(canvas)
