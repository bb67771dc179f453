"""Triangles with what it takes to shade them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
type Vector = Sequence[Any] | NDArray[Any]
NO_TEXTURE = -1
# The columns of `Mesh.looks`, after red, green and blue.
TEXTURE, GLOSS, ROUGHNESS, GLOW, CLEARNESS = range(3, 8)


@dataclass(frozen=True)
class Material:
    # Linear, and multiplied by the texture.
    colour: Vector = (1, 1, 1)
    texture: int = NO_TEXTURE
    # Metres after which the texture repeats. None stretches it over each face.
    tile: float | None = 1.0
    gloss: float = 0
    roughness: float = 0.05
    glow: float = 0
    clearness: float = 0

    def look(self) -> Floats:
        return np.hstack([self.colour, self.texture, self.gloss, self.roughness, self.glow, self.clearness]).astype("f")


@dataclass(frozen=True)
class Mesh:
    """A row for each triangle. A model stands on y = 0, is centred on the y axis, and faces +z."""

    corners: Floats
    normals: Floats
    uv: Floats
    looks: Floats

    def placed(self, position: Vector, angle: float = 0, scale: float = 1) -> Mesh:
        cos, sin = math.cos(angle), math.sin(angle)
        turn = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]], np.float32)
        corners = self.corners.reshape(-1, 3) @ (turn * scale) + np.asarray(position, np.float32)
        normals = self.normals.reshape(-1, 3) @ turn
        return replace(self, corners=corners.reshape(-1, 3, 3), normals=normals.reshape(-1, 3, 3))


def joined(meshes: Sequence[Mesh]) -> Mesh:
    return Mesh(*(np.concatenate(parts) for parts in zip(*(vars(mesh).values() for mesh in meshes), strict=True)))


def _unit_cube() -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Its triangles' corners and normals, and the two axes along which a texture lies on each."""
    corners, normals, axes = [], [], []
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 0], [1, 1], [0, 1]])
    for (across, upwards, axis), side in product([(2, 1, 0), (0, 2, 1), (0, 1, 2)], (0, 1)):
        face = np.full((6, 3), side)
        face[:, [across, upwards]] = square
        corners.append(face)
        normals.append(np.tile(np.eye(3)[axis], (6, 1)))
        axes.append(np.tile([across, upwards], (6, 1)))
    return (
        np.array(corners, "f").reshape(12, 3, 3),
        np.array(normals, "f").reshape(12, 3, 3),
        np.reshape(axes, (12, 3, 2)),
    )


_CUBE, _CUBE_NORMALS, _CUBE_AXES = _unit_cube()


def box(base: Vector, size: Vector, material: Material) -> Mesh:
    """`base` is the middle of its underside."""
    corners = ((_CUBE - (0.5, 0, 0.5)) * size + base).astype(np.float32)
    uv = np.take_along_axis(corners / material.tile if material.tile else _CUBE, _CUBE_AXES, 2)
    return Mesh(corners, _CUBE_NORMALS, uv, np.tile(material.look(), (12, 1)))


def tube(path: Vector, radius: float, material: Material, sides: int = 8) -> Mesh:
    """A leg, a pipe or a cable through these points."""
    points = np.asarray(path, float)
    along = np.gradient(points, axis=0)
    first = np.cross(along, (0.31, 0.52, 0.8))
    first, second = (axis / np.linalg.norm(axis, axis=1, keepdims=True) for axis in (first, np.cross(along, first)))
    angles = np.linspace(0, math.tau, sides + 1)[:, None]
    outwards = first[:, None] * np.cos(angles) + second[:, None] * np.sin(angles)
    corners, normals = (triangles_of(grid) for grid in (points[:, None] + radius * outwards, outwards))
    return Mesh(corners, normals, corners[..., :2].copy(), np.tile(material.look(), (len(corners), 1)))


def triangles_of(grid: NDArray[np.floating]) -> Floats:
    """Two triangles for each cell of a grid of values, [rows, columns, C], as [triangles, 3, C]."""
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.stack([a, b, c, a, c, d], 2).reshape(-1, 3, grid.shape[2]).astype(np.float32)
