"""A ray caster for Sidewalk: one ray per pixel column, with surfaces drawn from far to near.

Lengths are in meters. Colors are 0xRRGGBB, measured from MiniWorld's frames. In every function, `column` is one
column of pixels, `(x, z)` is the ray's origin and `(dx, dz)` its direction, scaled so that distance along it is depth.
"""

import math
from functools import cache

import numpy as np

from vclight.envs.sidewalk.world import (
    BOX_HEADING,
    BOX_SIZE,
    BOX_X,
    BOX_Z,
    CONE_X,
    CONE_ZS,
    HEADING,
    LENGTH,
    WIDTH,
    X,
    Z,
)
from vclight.utils.jit import compile_kernel

ROWS = 60
COLUMNS = 80
FOCAL_LENGTH = ROWS / 2 / math.tan(math.radians(30))  # In pixels.
CAMERA_HEIGHT = 1.5
WALL_HEIGHT = 2.74
STREET_WIDTH = 6.0
STREET_HALF_LENGTH = 80.0
TEXTURE_SIZE = 256
TEXTURE_METERS = 2.0
MIP_LEVELS = 6

SKY = 0x40D1FF
PAVING = 0xA5A5A5
ASPHALT = 0x727374
CONCRETE = 0x9E9D99
FACADE = 0x777472
WINDOW = 0x1E2026
RED = 0xFF0000
# Bottom height, top height, radius and color of each band of a traffic cone.
CONE_BANDS = (
    (-0.04, 0.05, 0.24, 0x232323),
    (0.03, 0.21, 0.125, 0xCD730A),
    (0.21, 0.51, 0.085, 0xCDCDD2),
    (0.51, 0.75, 0.035, 0xCD730A),
)

jit = compile_kernel(fastmath=True, error_model="numpy", forceinline=True)


@cache
def _create_brick_texture() -> np.ndarray:
    """Return a mipmap, [level, horizontal, vertical], which keeps distant bricks from aliasing."""
    horizontal, vertical = np.indices((TEXTURE_SIZE, TEXTURE_SIZE)) / TEXTURE_SIZE
    brick_row, row_fraction = np.divmod(vertical * 24, 1)
    brick_column, column_fraction = np.divmod(horizontal * 8 + brick_row % 2 / 2, 1)
    brightness = np.random.default_rng(0).uniform(0.93, 1.07, (8, 24, 1))
    brightness = brightness[brick_column.astype(int) % 8, brick_row.astype(int)]
    is_mortar = (row_fraction < 0.15) | (column_fraction < 0.05)
    image = np.where(is_mortar[..., None], (150, 142, 129), brightness * (122, 89, 76))
    texture = np.zeros((MIP_LEVELS, TEXTURE_SIZE, TEXTURE_SIZE), np.uint32)
    for level in range(MIP_LEVELS):
        size = len(image)
        texture[level, :size, :size] = image.round().astype(int) @ (1 << 16, 1 << 8, 1)
        image = image.reshape(size // 2, 2, size // 2, 2, 3).mean((1, 3))
    return texture


@jit
def _blend_colors(background: int, foreground: int, opacity: float) -> int:
    weight = int(256 * opacity)
    red_blue = ((foreground & 0xFF00FF) * weight + (background & 0xFF00FF) * (256 - weight)) >> 8
    green = ((foreground & 0xFF00) * weight + (background & 0xFF00) * (256 - weight)) >> 8
    return red_blue & 0xFF00FF | green & 0xFF00


@jit
def _compute_lighting(normal_x: float, normal_z: float) -> float:
    return 0.65 + 0.7 * max(0.0, 0.265 * (normal_x + normal_z))


@jit
def _project_to_row(height: float, depth: float) -> float:
    return min(max(ROWS / 2 - FOCAL_LENGTH * (height - CAMERA_HEIGHT) / depth, 0.0), ROWS)


@jit
def _fill_span(column: np.ndarray, top: float, bottom: float, color: int, opacity: float = 1.0) -> None:
    """Blend `color` into the rows from `top` to `bottom`. Partly covered end pixels are antialiased."""
    first = int(top)
    last = math.ceil(bottom) - 1
    if first > last:
        return
    column[first] = _blend_colors(column[first], color, opacity * (min(bottom, first + 1.0) - top))
    for row in range(np.uint64(first + 1), np.uint64(last)):
        column[row] = _blend_colors(column[row], color, opacity)
    if last > first:
        column[last] = _blend_colors(column[last], color, opacity * (bottom - last))


@jit
def _clamp_to_nonzero(direction: float) -> float:
    return math.copysign(max(abs(direction), 1e-9), direction)


@jit
def _intersect_box(x: float, z: float, dx: float, dz: float, half_x: float, half_z: float) -> tuple[float, float, bool]:
    """Return the ray's entry and exit depths in a box at the origin, and whether it enters through an x face."""
    inverse_dx = 1 / _clamp_to_nonzero(dx)
    inverse_dz = 1 / _clamp_to_nonzero(dz)
    near_x = -x * inverse_dx - half_x * abs(inverse_dx)
    near_z = -z * inverse_dz - half_z * abs(inverse_dz)
    far = min(-x * inverse_dx + half_x * abs(inverse_dx), -z * inverse_dz + half_z * abs(inverse_dz))
    return max(near_x, near_z), far, near_x > near_z


@jit
def _draw_building(column: np.ndarray, x: float, z: float, dx: float, dz: float) -> None:
    near, far, _ = _intersect_box(x - 23, z - 30.5, dx, dz, 8.0, 10.0)
    if 0 < near < far:
        _fill_span(column, _project_to_row(30.0, near), ROWS / 2, FACADE)
        for story in range(2, 10):
            top = _project_to_row(2.6 * story + 1.0, near)
            _fill_span(column, top, _project_to_row(2.6 * story, near), WINDOW, 0.7)


@jit
def _draw_brick_wall(column: np.ndarray, texture: np.ndarray, depth: float, position: float, lighting: float) -> None:
    """`position` is the coordinate along the wall at which the ray hits it."""
    top = _project_to_row(WALL_HEIGHT, depth)
    bottom = _project_to_row(0.0, depth)
    texels_per_meter = TEXTURE_SIZE / TEXTURE_METERS
    texels_per_row = texels_per_meter * depth / FOCAL_LENGTH
    level = 0
    while level < MIP_LEVELS - 1 and (1 << level) < 1.4 * texels_per_row:
        level += 1
    texels = texture[level, (int(position * texels_per_meter) & TEXTURE_SIZE - 1) >> level]
    first = int(top)
    last = math.ceil(bottom) - 1
    color_above = column[first]
    color_below = column[last]
    # Texture coordinates in 16.16 fixed point, which keeps floats out of the innermost loop.
    start_coordinate = int((CAMERA_HEIGHT * texels_per_meter + (ROWS / 2 - 0.5) * texels_per_row) * 65536)
    coordinate_step = int(texels_per_row * 65536)
    for row in range(first, last + 1):
        texel = texels[np.uint64(((start_coordinate - row * coordinate_step) >> 16 & TEXTURE_SIZE - 1) >> level)]
        column[np.uint64(row)] = _blend_colors(0, texel, lighting)
    column[first] = _blend_colors(color_above, column[first], first + 1 - top)
    column[last] = _blend_colors(color_below, column[last], bottom - last)


@jit
def _draw_wall_and_ground(column: np.ndarray, texture: np.ndarray, x: float, z: float, dx: float, dz: float) -> float:
    """Return the depth of the wall that the ray hits."""
    curb_depth = -x / dx
    crosses_curb = curb_depth > 0 and 0 < z + curb_depth * dz < LENGTH
    starts_on_sidewalk = x < 0 or (x == 0 and dx < 0)
    ends_on_sidewalk = starts_on_sidewalk != crosses_curb
    if ends_on_sidewalk:
        x_wall_depth = (-WIDTH - x) / dx if dx < 0 else 1e12
        z_wall_depth = ((LENGTH if dz > 0 else 0.0) - z) / dz
    else:
        x_wall_depth = ((STREET_WIDTH if dx > 0 else 0.0) - x) / dx
        z_wall_depth = (math.copysign(STREET_HALF_LENGTH, dz) - z) / dz
    depth = max(min(x_wall_depth, z_wall_depth), 1e-3)
    is_x_wall = x_wall_depth < z_wall_depth
    lighting = _compute_lighting(-np.sign(dx), 0.0) if is_x_wall else _compute_lighting(0.0, -np.sign(dz))

    column[ROWS // 2 :] = PAVING if ends_on_sidewalk else ASPHALT
    if crosses_curb:
        _fill_span(column, _project_to_row(0.0, curb_depth), ROWS, PAVING if starts_on_sidewalk else ASPHALT)
    if ends_on_sidewalk:
        _draw_brick_wall(column, texture, depth, z + depth * dz if is_x_wall else x + depth * dx, lighting)
    else:
        color = _blend_colors(0, CONCRETE, lighting)
        _fill_span(column, _project_to_row(WALL_HEIGHT, depth), _project_to_row(0.0, depth), color)
    return depth


@jit
def _draw_cone(column: np.ndarray, depth: float, offset: float) -> None:
    """`offset` is the ray's distance from the cone's axis. A band's opacity is its coverage of the pixel's width."""
    pixel_width = depth / FOCAL_LENGTH
    for bottom, top, radius, color in CONE_BANDS:
        opacity = (min(offset + pixel_width / 2, radius) - max(offset - pixel_width / 2, -radius)) / pixel_width
        if opacity > 0:
            _fill_span(column, _project_to_row(top, depth), _project_to_row(bottom, depth), color, opacity)


@jit
def _draw_goal_box(column: np.ndarray, x: float, z: float, dx: float, dz: float, cos: float, sin: float) -> None:
    """`(x, z)` is relative to the box. `cos` and `sin` are of the box's heading."""
    local_dx = cos * dx - sin * dz
    local_dz = sin * dx + cos * dz
    half_size = BOX_SIZE / 2
    near, far, is_x_face = _intersect_box(
        cos * x - sin * z, sin * x + cos * z, local_dx, local_dz, half_size, half_size
    )
    if 0 < near < far:
        sign = -np.sign(local_dx if is_x_face else local_dz)
        lighting = (
            _compute_lighting(sign * cos, -sign * sin) if is_x_face else _compute_lighting(sign * sin, sign * cos)
        )
        bottom = _project_to_row(0.0, near)
        _fill_span(column, _project_to_row(BOX_SIZE, far), bottom, RED)
        _fill_span(column, _project_to_row(BOX_SIZE, near), bottom, _blend_colors(0, RED, lighting))


@jit
def _draw_frames(states: np.ndarray, texture: np.ndarray, frames: np.ndarray) -> None:
    columns = np.empty((COLUMNS, ROWS), np.uint32)
    for env_index in range(len(states)):
        state = states[env_index]
        x = state[X]
        z = state[Z]
        forward_x = math.cos(state[HEADING])
        forward_z = -math.sin(state[HEADING])
        box_cos = math.cos(state[BOX_HEADING])
        box_sin = math.sin(state[BOX_HEADING])
        for column_index in range(COLUMNS):
            column = columns[column_index]
            lateral = (column_index + 0.5 - COLUMNS / 2) / FOCAL_LENGTH
            dx = _clamp_to_nonzero(forward_x - lateral * forward_z)
            dz = _clamp_to_nonzero(forward_z + lateral * forward_x)
            column[: ROWS // 2] = SKY
            _draw_building(column, x, z, dx, dz)
            wall_depth = _draw_wall_and_ground(column, texture, x, z, dx, dz)
            for cone_z in CONE_ZS:
                depth = (CONE_X - x) * forward_x + (cone_z - z) * forward_z
                offset = (cone_z - z) * forward_x - (CONE_X - x) * forward_z - lateral * depth
                if 0.1 < depth < wall_depth and abs(offset) < 0.5:
                    _draw_cone(column, depth, offset)
            _draw_goal_box(column, x - state[BOX_X], z - state[BOX_Z], dx, dz, box_cos, box_sin)
        frame = frames[env_index].reshape(-1)
        colors = columns.reshape(-1)
        for row in range(ROWS):
            for column_index in range(COLUMNS):
                color = colors[np.uint64(column_index * ROWS + row)]
                pixel_offset = 3 * (row * COLUMNS + column_index)
                for channel in range(3):
                    frame[np.uint64(pixel_offset + channel)] = color >> 16 - 8 * channel


def render_frames(states: np.ndarray) -> np.ndarray:
    """Render `states` [B, 6], in the layout of `world`, as uint8 RGB [B, 60, 80, 3]."""
    frames = np.empty((len(states), ROWS, COLUMNS, 3), np.uint8)
    _draw_frames(states, _create_brick_texture(), frames)
    return frames
