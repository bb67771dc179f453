"""Cameras, and the rays that they cast at triangles."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from numpy.typing import NDArray

from wordepth.rooms.meshes import Floats
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.mount import Mount


class Hits(NamedTuple):
    # -1 for a ray that hits nothing.
    triangle: NDArray[np.int32]
    # In lengths of the ray's direction.
    distance: Floats
    u: Floats
    v: Floats


class Caster:
    def __init__(self, corners: Floats) -> None:
        self._scene = EmbreeScene()
        TriangleMesh(self._scene, corners)

    def hits(self, origins: Floats, directions: Floats) -> Hits:
        found = self._scene.run(np.broadcast_to(origins, directions.shape).copy(), directions, output=1)
        return Hits(found["primID"], found["tfar"], found["u"], found["v"])


@dataclass(frozen=True)
class Viewpoint:
    """Angles are degrees, and a positive pitch looks down."""

    position: Floats
    yaw: float
    pitch: float
    roll: float
    field_of_view: float

    @property
    def rotation(self) -> Floats:
        """Its rows are the camera's right, down and forward."""
        yaw, pitch, roll = map(math.radians, (self.yaw, self.pitch, self.roll))
        forward = np.array([math.sin(yaw) * math.cos(pitch), -math.sin(pitch), math.cos(yaw) * math.cos(pitch)])
        right = np.array([-math.cos(yaw), 0, math.sin(yaw)])
        right = math.cos(roll) * right + math.sin(roll) * np.cross(forward, right)
        return np.array([right, np.cross(forward, right), forward], np.float32)

    @property
    def mount(self) -> Mount:
        return Mount(float(self.position[1]), tuple(self.rotation[:, 1].tolist()))

    def intrinsics(self, width: int, height: int) -> Intrinsics:
        focal = max(width, height) / 2 / math.tan(math.radians(self.field_of_view) / 2)
        return Intrinsics(focal, focal, (width - 1) / 2, (height - 1) / 2)

    def rays(self, width: int, height: int) -> Floats:
        """One for each pixel, of such a length that a hit's distance is its depth."""
        lens, rays = self.intrinsics(width, height), np.ones((height, width, 3), np.float32)
        rays[..., 0] = (np.arange(width) - lens.cx) / lens.fx
        rays[..., 1] = (np.arange(height)[:, None] - lens.cy) / lens.fy
        return rays.reshape(-1, 3) @ self.rotation


class View(NamedTuple):
    viewpoint: Viewpoint
    image: NDArray[np.uint8]
    # Metres, with 0 for no reading.
    depth: Floats
