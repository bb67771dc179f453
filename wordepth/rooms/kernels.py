"""The loops over pixels, compiled by Numba."""

import math

import numpy as np
from numba import njit

from wordepth.rooms.meshes import GLOW, TEXTURE, Floats
from wordepth.rooms.textures import LEVEL_STARTS, LEVELS, SIDE

_LINEAR = ((np.arange(256) / 255) ** 2.2).astype(np.float32)
_compiled = njit(cache=True, fastmath=True, error_model="numpy")


@_compiled
def surfaces(
    mesh: tuple, texels: np.ndarray, hits: tuple, rays: Floats, spread: float
) -> tuple[Floats, Floats, Floats]:
    """The normal, colour and glow where each ray hits. `spread` is a ray's width at a distance of 1."""
    corners, corner_normals, uv, looks = mesh
    normals, colours = np.zeros_like(rays), np.zeros_like(rays)
    glows = np.zeros(len(rays), np.float32)
    for i in range(len(rays)):
        face, distance, b, c = hits[0][i], hits[1][i], hits[2][i], hits[3][i]
        if face < 0:
            continue
        a, p, n = 1 - b - c, corners[face], corner_normals[face]
        ux, uy, uz = p[1, 0] - p[0, 0], p[1, 1] - p[0, 1], p[1, 2] - p[0, 2]
        vx, vy, vz = p[2, 0] - p[0, 0], p[2, 1] - p[0, 1], p[2, 2] - p[0, 2]
        flat = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        area = math.sqrt(flat[0] ** 2 + flat[1] ** 2 + flat[2] ** 2) + 1e-20
        facing = (flat[0] * rays[i, 0] + flat[1] * rays[i, 1] + flat[2] * rays[i, 2]) / area
        agreement = 0.0
        for k in range(3):
            normals[i, k] = a * n[0, k] + b * n[1, k] + c * n[2, k]
            agreement += normals[i, k] * flat[k] / area
        for k in range(3):
            # Some models smooth their normals over sharp edges.
            smooth = normals[i, k] * math.copysign(1, agreement) if abs(agreement) > 0.85 else flat[k] / area
            normals[i, k], colours[i, k] = -math.copysign(1, facing) * smooth, looks[face, k]
        glows[i], texture, t = looks[face, GLOW], int(looks[face, TEXTURE]), uv[face]
        if texture < 0:
            continue
        uv_area = abs((t[1, 0] - t[0, 0]) * (t[2, 1] - t[0, 1]) - (t[1, 1] - t[0, 1]) * (t[2, 0] - t[0, 0]))
        footprint = distance * spread * SIDE * math.sqrt(uv_area / area / (abs(facing) + 0.02))
        level = min(int(math.log2(max(footprint, 1))), LEVELS - 1)
        side, image = SIDE >> level, texels[texture, LEVEL_STARTS[level] :]
        x = (a * t[0, 0] + b * t[1, 0] + c * t[2, 0]) * side - 0.5
        y = -(a * t[0, 1] + b * t[1, 1] + c * t[2, 1]) * side - 0.5
        left, top = math.floor(x), math.floor(y)
        x, y, wrap = x - left, y - top, side - 1
        upper, lower, left, right = (top & wrap) * side, ((top + 1) & wrap) * side, left & wrap, (left + 1) & wrap
        for k in range(3):
            above = _LINEAR[image[upper + left, k]] * (1 - x) + _LINEAR[image[upper + right, k]] * x
            below = _LINEAR[image[lower + left, k]] * (1 - x) + _LINEAR[image[lower + right, k]] * x
            colours[i, k] *= above * (1 - y) + below * y
    return normals, colours, glows


@_compiled
def direct_light(points: Floats, normals: Floats, lights: Floats, draws: Floats) -> tuple[Floats, np.ndarray]:
    """The light that each point would get with no shadows, and one lamp for it, drawn by its share of that."""
    light, chosen = np.zeros_like(points), np.zeros(len(points), np.int32)
    running = np.zeros(len(lights), np.float32)
    for i in range(len(points)):
        for j in range(len(lights)):
            x, y, z = lights[j, 0] - points[i, 0], lights[j, 1] - points[i, 1], lights[j, 2] - points[i, 2]
            square = x * x + y * y + z * z
            slant = max(x * normals[i, 0] + y * normals[i, 1] + z * normals[i, 2], np.float32(0))
            share = slant / (np.sqrt(square) * (square + np.float32(1.5)))
            for k in range(3):
                light[i, k] += share * lights[j, 3 + k]
            running[j] = light[i, 1]
        while running[chosen[i]] < draws[i] * light[i, 1]:
            chosen[i] += 1
    return light, chosen


@_compiled
def smoothed(values: Floats, guide: Floats, wanted: Floats, reach: int, step: int) -> Floats:
    """Averages `values` over the neighbours on one surface. Guides hold points and normals, [H, W, 6].

    `wanted` may have twice the size of `guide`, and the result has its size.
    """
    rows, columns, _ = guide.shape
    zoom, result = len(wanted) // rows, np.zeros((*wanted.shape[:2], 4), np.float32)
    for y in range(wanted.shape[0]):
        for x in range(wanted.shape[1]):
            px, py, pz, nx, ny, nz = wanted[y, x]
            total = r = g = b = a = np.float32(0)
            for v in range(y // zoom - reach * step, y // zoom + reach * step + 1, step):
                for u in range(x // zoom - reach * step, x // zoom + reach * step + 1, step):
                    if 0 <= v < rows and 0 <= u < columns:
                        turn = np.float32(1) - (nx * guide[v, u, 3] + ny * guide[v, u, 4] + nz * guide[v, u, 5])
                        off = nx * (guide[v, u, 0] - px) + ny * (guide[v, u, 1] - py) + nz * (guide[v, u, 2] - pz)
                        cost = np.float32(1) + np.float32(8) * abs(turn) + np.float32(1500) * off * off
                        weight = np.float32(1) / (cost * cost)
                        total += weight
                        r, g = r + weight * values[v, u, 0], g + weight * values[v, u, 1]
                        b, a = b + weight * values[v, u, 2], a + weight * values[v, u, 3]
            total += np.float32(1e-20)
            result[y, x, 0], result[y, x, 1], result[y, x, 2], result[y, x, 3] = (
                r / total,
                g / total,
                b / total,
                a / total,
            )
    return result
