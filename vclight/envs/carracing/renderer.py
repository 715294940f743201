"""A rasterizer for CarRacing at 96x96. It antialiases by area coverage, to match upstream's smooth downscaling."""

import math

import numpy as np

from vclight.envs.carracing.task import DASHBOARD_TOP, SIZE, SPEED_BAR, visible_pixels
from vclight.utils.jit import compile_kernel

# Upstream draws 16.2 pixels per world unit on 1000x800, with the car at (500, 600), and resizes that to a square.
PIXELS_PER_UNIT_X = 16.2 * SIZE / 1000
PIXELS_PER_UNIT_Y = 16.2 * SIZE / 800
CAR_COLUMN = SIZE / 2
CAR_ROW = SIZE * 3 / 4
GRASS_PATCH_SIZE = 2000 / 6 / 20
SCANLINES_PER_ROW = 3

_CULL_DISTANCE = 90.0  # Manhattan distance in world units: 70 for the view, and 20 for a polygon's longest side.
_CAR_HALF_HEIGHT = 8  # In pixels.
_HIDDEN_COLUMN_COUNTS = (SIZE - visible_pixels().sum(1)) // 2  # On each side of the view cone, for each row.
_BAR_TOP = SPEED_BAR[0].start
_BAR_LEFT = SPEED_BAR[1].start

jit = compile_kernel(fastmath=True, error_model="numpy")


@jit
def _accumulate_polygon(layer: np.ndarray, xs: np.ndarray, ys: np.ndarray, color: np.ndarray) -> None:
    """Add `color` times a convex polygon's coverage to `layer`. Adding leaves no seam between adjacent polygons."""
    first_scanline = max(math.ceil(ys.min() * SCANLINES_PER_ROW - 0.5), 0)
    end_scanline = min(math.ceil(ys.max() * SCANLINES_PER_ROW - 0.5), DASHBOARD_TOP * SCANLINES_PER_ROW)
    for scanline in range(first_scanline, end_scanline):
        y = (scanline + 0.5) / SCANLINES_PER_ROW
        left = float(SIZE)
        right = 0.0
        for vertex in range(len(xs)):
            if (ys[vertex] <= y) != (ys[vertex - 1] <= y):
                x = xs[vertex] + (y - ys[vertex]) / (ys[vertex - 1] - ys[vertex]) * (xs[vertex - 1] - xs[vertex])
                left = min(left, x)
                right = max(right, x)
        left = max(left, 0.0)
        right = min(right, SIZE)
        row = scanline // SCANLINES_PER_ROW
        for column in range(int(left), math.ceil(right)):
            coverage = np.float32((min(right, column + 1.0) - max(left, column)) / SCANLINES_PER_ROW)
            for channel in range(4):
                layer[row, column, channel] += coverage * color[channel]


@jit
def _rasterize_polygons(polygons: np.ndarray, colors: np.ndarray, x: float, y: float, angle: float) -> np.ndarray:
    """Draw `polygons` [N, vertices, 2] in RGBA `colors` [N, 4] from a car's pose -> premultiplied RGBA [96, 96, 4]."""
    layer = np.zeros((SIZE, SIZE, 4), np.float32)
    cos = math.cos(angle)
    sin = math.sin(angle)
    xs = np.empty(polygons.shape[1])
    ys = np.empty(polygons.shape[1])
    for index in range(len(polygons)):
        if abs(polygons[index, 0, 0] - x) + abs(polygons[index, 0, 1] - y) > _CULL_DISTANCE:
            continue
        for vertex in range(len(xs)):
            dx = polygons[index, vertex, 0] - x
            dy = polygons[index, vertex, 1] - y
            xs[vertex] = CAR_COLUMN + PIXELS_PER_UNIT_X * (cos * dx + sin * dy)
            ys[vertex] = CAR_ROW - PIXELS_PER_UNIT_Y * (cos * dy - sin * dx)
        _accumulate_polygon(layer, xs, ys, colors[index])
    return layer


@jit
def _composite_frame(road: np.ndarray, car: np.ndarray, x: float, y: float, angle: float, speed: float) -> np.ndarray:
    """Blend the RGBA layers `road` and `car` over the grass inside the view cone, and draw the speed bar."""
    frame = np.zeros((SIZE, SIZE, 3), np.uint8)
    cos = math.cos(angle) / GRASS_PATCH_SIZE
    sin = math.sin(angle) / GRASS_PATCH_SIZE
    for row in range(DASHBOARD_TOP):
        forward = (CAR_ROW - row - 0.5) / PIXELS_PER_UNIT_Y
        has_car = abs(row - CAR_ROW) < _CAR_HALF_HEIGHT
        car_row = row if has_car else 0  # Rereading one transparent row keeps it in the CPU cache.
        for column in range(_HIDDEN_COLUMN_COUNTS[row], SIZE - _HIDDEN_COLUMN_COUNTS[row]):
            lateral = (column + 0.5 - CAR_COLUMN) / PIXELS_PER_UNIT_X
            patch_x = int(100 + x / GRASS_PATCH_SIZE + cos * lateral - sin * forward)
            patch_y = int(100 + y / GRASS_PATCH_SIZE + sin * lateral + cos * forward)
            green = 204 if (patch_x | patch_y) & 1 else 230
            road_coverage = road[row, column, 3]
            if road_coverage == 0 and not has_car:
                frame[row, column, 0] = 102
                frame[row, column, 1] = green
                frame[row, column, 2] = 102
                continue
            road_weight = 1 / max(road_coverage, 1.0)  # Tiles overlap on the inside of a tight curve.
            grass_weight = max(1 - road_coverage, 0.0)
            car_transparency = 1 - car[car_row, column, 3]
            for channel in range(3):
                ground = road_weight * road[row, column, channel] + grass_weight * (green if channel == 1 else 102)
                frame[row, column, channel] = np.uint8(car[car_row, column, channel] + car_transparency * ground)
    bottom = SIZE * 39 / 40
    top = bottom - 0.02 * speed * SIZE / 40 - 0.12  # pygame draws a polygon one full-resolution pixel taller.
    for row in range(_BAR_TOP, SIZE):
        coverage = max(min(bottom, row + 1.0) - max(top, row), 0.0) if speed > 1e-4 else 0.0
        frame[row, _BAR_LEFT : _BAR_LEFT + 2] = np.uint8(255 * coverage)
        frame[row, _BAR_LEFT + 2] = np.uint8(0.6 * 255 * coverage)
    return frame


def render_sprite(parts: list[tuple[list[tuple[float, float]], tuple[float, ...]]]) -> np.ndarray:
    """Draw `parts`, (polygon in car coordinates, RGB color) pairs, in order -> premultiplied RGBA [96, 96, 4]."""
    sprite = np.zeros((SIZE, SIZE, 4), np.float32)
    for polygon, color in parts:
        layer = _rasterize_polygons(np.array([polygon]), np.array([[*color, 1]], np.float32), 0.0, 0.0, 0.0)
        sprite = layer + (1 - layer[..., 3:]) * sprite
    return sprite


def render_frame(
    polygons: np.ndarray, colors: np.ndarray, car_sprite: np.ndarray, x: float, y: float, angle: float, speed: float
) -> np.ndarray:
    """Draw the view cone and the speed bar as uint8 RGB [96, 96, 3].

    Args:
        polygons: The road in world units, [N, vertices, 2].
        colors: RGB from 0 to 255 and an alpha of 1 for each polygon, [N, 4].
        car_sprite: The result of `render_sprite`.
        x: The car's x position in world units.
        y: The car's y position in world units.
        angle: The car's heading in radians.
        speed: The car's speed in world units per second.
    """
    return _composite_frame(_rasterize_polygons(polygons, colors, x, y, angle), car_sprite, x, y, angle, speed)
