"""Real frames seen from other positions, above all lower ones. Without them, only rendered rooms would look low."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.ndimage import map_coordinates

from wordepth.rooms.meshes import Floats, triangles_of
from wordepth.rooms.rays import Caster, View, Viewpoint
from wordepth_runtime.camera import Intrinsics
from wordepth_runtime.mount import Mount

_CELLS = 160
# A triangle that the old camera saw this nearly edge-on is the gap behind an edge, and no surface.
_LEAST_SLANT = 0.1
_LEAST_SEEN, _MOST_OUTSIDE = 0.72, 0.06
_TRIES = 80


class MeasuredScene:
    def __init__(self, image: Image.Image, depth: Floats, lens: Intrinsics, mount: Mount, border: int) -> None:
        self._pixels, self._lens, self._border = np.asarray(image), lens, border
        up = np.array(mount.up)
        pitch, roll = math.degrees(math.asin(-up[2])), math.degrees(math.atan2(-up[0], -up[1]))
        degrees = math.degrees(2 * math.atan(max(image.size) / 2 / lens.fx))
        self._old = Viewpoint(np.array([0, mount.height, 0], np.float32), 0, pitch, roll, degrees)
        step = max(1, max(image.size) // _CELLS)
        rows, columns = np.mgrid[border : image.height - border : step, border : image.width - border : step]
        rays = np.dstack([(columns - lens.cx) / lens.fx, (rows - lens.cy) / lens.fy, np.ones(rows.shape)])
        corners = triangles_of(rays * depth[rows, columns, None])
        corners = corners[corners[..., 2].min(1) > 0]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        lengths = np.linalg.norm(normals, axis=1) * np.linalg.norm(corners[:, 0], axis=1)
        self._solid = np.abs((normals * corners[:, 0]).sum(1)) > _LEAST_SLANT * lengths
        self._far = np.quantile(corners[..., 2], 0.8)
        self._caster = Caster(corners @ self._old.rotation + self._old.position)

    def views(self, count: int, width: int, height: int, random: Generator) -> Iterator[View]:
        for _ in range(count):
            # Some stay as high as they were, or the marks of the move would give a low camera away.
            lowered = random.random() < 0.8
            for _ in range(_TRIES):
                viewpoint = self._random_viewpoint(lowered, random)
                hits = self._caster.hits(viewpoint.position, viewpoint.rays(16, 12))
                outside = hits.triangle < 0
                solid = self._solid[hits.triangle] & ~outside
                if outside.mean() < _MOST_OUTSIDE and solid.mean() > _LEAST_SEEN and hits.distance.min() > 0.3:
                    yield self._view(viewpoint, width, height)
                    break

    def _random_viewpoint(self, lowered: bool, random: Generator) -> Viewpoint:
        old = self._old
        height = old.position[1] * (random.uniform(0.12, 0.65) if lowered else random.uniform(0.85, 1.15))
        # A lower camera has to move forward, to where the old one saw the floor.
        forward = abs(old.position[1] - height) * random.uniform(0.7, 2) + random.uniform(0, 0.5)
        position = np.array([random.normal(0, 0.25), height, forward], np.float32)
        pitch = random.uniform(-2, 32) if lowered else old.pitch + random.normal(0, 4)
        return Viewpoint(position, random.normal(0, 7), pitch, random.normal(0, 5), random.uniform(46, 85))

    def _view(self, viewpoint: Viewpoint, width: int, height: int) -> View:
        rays, lens = viewpoint.rays(width, height), self._lens
        hits = self._caster.hits(viewpoint.position, rays)
        # A ray that leaves the old view gets the colour at its edge.
        to_floor = viewpoint.position[1] / (-rays[:, 1]).clip(1e-6)
        distance = np.where(hits.triangle < 0, to_floor.clip(0, self._far), hits.distance)
        x, y, z = ((viewpoint.position - self._old.position + rays * distance[:, None]) @ self._old.rotation.T).T
        last = np.array(self._pixels.shape[:2])[:, None] - 1 - self._border
        at = np.clip([y / z * lens.fy + lens.cy, x / z * lens.fx + lens.cx], self._border, last)
        image = np.dstack([map_coordinates(plane, at, order=1) for plane in self._pixels.transpose(2, 0, 1)])
        depth = distance * (self._solid[hits.triangle] & (hits.triangle >= 0))
        return View(viewpoint, image.reshape(height, width, 3), depth.reshape(height, width))
