"""Things made of boxes and tubes, which workplaces are full of and the furniture libraries lack."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.random import Generator

from wordepth.rooms.meshes import Material, Mesh, box, joined, triangles_of, tube
from wordepth.rooms.textures import Textures, any_colour, one_of, pale

type Maker = Callable[[float, float, float, Textures, Generator], Mesh]
_CARDBOARD = np.array([0.45, 0.29, 0.15])


def plain(random: Generator) -> Material:
    return Material(any_colour(random), gloss=random.uniform(0, 0.15) * (random.random() < 0.5))


def carton(size: np.ndarray, textures: Textures, random: Generator) -> Mesh:
    draw = random.random()
    brown = Material(_CARDBOARD * random.uniform(0.6, 1.3))
    return box((0, 0, 0), size, textures.picture(random) if draw < 0.35 else brown if draw < 0.6 else plain(random))


def _legs(width: float, height: float, depth: float, material: Material, random: Generator) -> list[Mesh]:
    radius = random.uniform(0.008, 0.03)
    feet = product(*((radius - side / 2, side / 2 - radius) for side in (width, depth)))
    return [tube([(x, 0, z), (x, height, z)], radius, material, 4) for x, z in feet]


def rack(width: float, height: float, depth: float, textures: Textures, random: Generator) -> Mesh:
    """Open shelves with cartons, or books where it is shallow."""
    frame, spacing = plain(random), np.clip(depth * random.uniform(0.8, 1.2), 0.3, 1.2)
    parts, fullness = _legs(width, height, depth, frame, random), random.uniform(0.4, 1)
    if random.random() < 0.4:
        parts.append(box((0, 0, -depth / 2), (width, height, 0.02), frame))
    goods = [
        carton(random.uniform((0.15, 0.4, 0.6), (0.9, 0.85, 0.95)) * (depth, spacing, depth), textures, random)
        for _ in range(8)
    ]
    for level in np.arange(random.uniform(0.04, 0.2), height, spacing):
        parts.append(box((0, level, 0), (width, 0.015 + depth / 25, depth), frame))
        x = -width / 2
        while x + (breadth := float(np.ptp((good := one_of(goods, random)).corners[..., 0]))) < width / 2:
            if random.random() < fullness:
                parts.append(good.placed((x + breadth / 2, level + 0.02, 0), random.normal(0, 0.05)))
            x += breadth + random.uniform(0, 0.1) * depth
    return joined(parts)


def bench(width: float, height: float, depth: float, textures: Textures, random: Generator) -> Mesh:
    """A table or a trolley on thin legs."""
    frame, top = (
        plain(random),
        textures.surface(random) if random.random() < 0.4 else Material(pale(random), gloss=0.05),
    )
    parts = [*_legs(width, height, depth, frame, random), box((0, height - 0.03, 0), (width, 0.03, depth), top)]
    if random.random() < 0.4:
        parts.append(box((0, random.uniform(0.1, 0.3), 0), (width, 0.02, depth), frame))
    return joined(parts)


def stand(width: float, height: float, depth: float, textures: Textures, random: Generator) -> Mesh:
    """A pole on splayed feet, which carries a board, a sign or a seat."""
    frame, radius, hub = plain(random), random.uniform(0.008, 0.035), random.uniform(0.05, 0.4)
    parts = [tube([(0, hub, 0), (0, height, 0)], radius, frame)]
    for angle in np.linspace(0, 2 * np.pi, random.integers(3, 6), endpoint=False):
        parts.append(tube([(0, hub, 0), (np.sin(angle) * width / 2, radius, np.cos(angle) * depth / 2)], radius, frame))
    size = random.uniform((0.2, 0.05, 0.03), (1, 0.5, 0.6)) * (width, height, depth)
    return joined([*parts, carton(size, textures, random).placed((0, height - size[1], 0))])


def cable(random: Generator) -> Mesh:
    """It hangs from a point above the origin, and winds over the floor towards +z."""
    steps = np.arange(24)
    heading = np.cumsum(random.normal(0, 0.45, len(steps)))
    radius = random.uniform(0.003, 0.009)
    heights = radius + random.uniform(0, 0.6) * np.clip(1 - steps / 4, 0, 1) ** 2
    path = np.column_stack([np.cumsum(np.sin(heading)) * 0.06, heights, np.cumsum(np.cos(heading)) * 0.06])
    return tube(path, radius, plain(random), 4)


def curtain(width: float, height: float, cloth: Material, random: Generator) -> Mesh:
    across = np.linspace(-width / 2, width / 2, 4 + round(width * 50))
    phase = np.cumsum(random.uniform(0.5, 1.5, len(across)))
    rows = [np.column_stack([across, np.full_like(across, y), 0.03 * np.sin(phase)]) for y in (0.05, height)]
    facing = np.column_stack([-np.cos(phase), 0 * phase, 1 + 0 * phase])
    normals = triangles_of(np.stack([facing / np.linalg.norm(facing, axis=1, keepdims=True)] * 2))
    corners = triangles_of(np.stack(rows))
    return Mesh(corners, normals, corners[..., :2].copy(), np.tile(cloth.look(), (len(corners), 1)))


def wall_with_doorway(width: float, height: float, paint: Material, random: Generator) -> Mesh:
    gap, lintel, frame = min(random.uniform(0.8, 1.7), width - 0.2), random.uniform(2, 2.15), plain(random)
    left = random.uniform(0.05, width - gap - 0.05) - width / 2
    spans = [(-width / 2, left, 0), (left, left + gap, lintel), (left + gap, width / 2, 0)]
    return joined(
        [
            *(box(((a + b) / 2, foot, 0), (b - a, height - foot, 0.12), paint) for a, b, foot in spans),
            *(box((x, 0, 0), (0.07, lintel, 0.15), frame) for x in (left, left + gap)),
            box((left + gap / 2, lintel - 0.01, 0), (gap + 0.07, 0.07, 0.15), frame),
        ]
    )


def ceiling_works(length: float, height: float, width: float, random: Generator) -> Mesh:
    """Beams across a room, and ducts along it."""
    paint, drop = plain(random), random.uniform(0.05, 0.3)
    spots = np.arange(-length / 2, length / 2, random.uniform(1, 4))
    ducts = random.uniform((-width / 2, 0.02), (width / 2, 0.18), (random.integers(4), 2))
    return joined(
        [
            *(box((x, height - drop, 0), (0.15, drop, width), paint) for x in spots),
            *(tube([(x * length, height - 0.2, z) for x in (-0.5, 0.5)], r, plain(random)) for z, r in ducts),
        ]
    )


def glass_wall(width: float, height: float, random: Generator) -> Mesh:
    frame, thickness = plain(random), random.uniform(0.03, 0.08)
    posts = np.linspace(-width / 2, width / 2, 2 + int(width / random.uniform(0.9, 1.6)))
    return joined(
        [
            box((0, 0, 0), (width, height, 0.008), Material(pale(random), clearness=random.uniform(0.6, 0.92))),
            box((0, 0, 0), (width, random.uniform(0.03, 0.15), thickness), frame),
            *(box((x, 0, 0), (thickness, height, thickness), frame) for x in posts),
        ]
    )
