"""Takes pictures of a room: soft shadows, one bounce of light, reflections and glass."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

from wordepth.rooms.kernels import direct_light, smoothed, surfaces
from wordepth.rooms.meshes import CLEARNESS, GLOSS, ROUGHNESS, TEXTURE, Floats
from wordepth.rooms.rays import Caster, Hits, View, Viewpoint
from wordepth.rooms.room import Room
from wordepth.rooms.textures import Textures

# Rays start this far off a surface, so that they do not hit it again.
_LIFT = 0.004
_BOUNCES = 2


class Studio:
    def __init__(self, room: Room, textures: Textures, random: Generator) -> None:
        self._random, self._lights, looks = random, room.lights, room.mesh.looks.copy()
        used, numbers = np.unique(looks[:, TEXTURE].astype(int).clip(0), return_inverse=True)
        looks[:, TEXTURE] = np.where(looks[:, TEXTURE] < 0, -1, numbers)
        self._mesh, self._texels = replace(room.mesh, looks=looks), textures.stack(used)
        self.caster = Caster(room.mesh.corners)
        # What the later bounces would add.
        self._ambient = room.lights[:, 3:6].sum(0) / (room.length * room.width) * np.float32(random.uniform(0.4, 1.3))

    def photograph(self, viewpoint: Viewpoint, width: int, height: int) -> View:
        rays = viewpoint.rays(width, height)
        hits = self.caster.hits(viewpoint.position, rays)
        depth = np.where(hits.triangle < 0, np.float32(0), hits.distance)
        spread = 1 / viewpoint.intrinsics(width, height).fx
        normals, colours, glows = surfaces(tuple(vars(self._mesh).values()), self._texels, tuple(hits), rays, spread)
        points = viewpoint.position + rays * depth[:, None]
        guide = np.hstack([points, normals]).reshape(height, width, 6)
        # Light varies slowly, so it is sampled at half the size and smoothed along surfaces.
        coarse = guide[::2, ::2].copy()
        light = self._sampled_light(*np.hsplit(coarse.reshape(-1, 6), 2)).reshape(*coarse.shape[:2], 4)
        light = smoothed(smoothed(light, coarse, coarse, 1, 1), coarse, coarse, 2, 3)
        light = smoothed(light, coarse, guide, 1, 1).reshape(-1, 4)
        direct, _ = direct_light(points, normals, self._lights, np.zeros_like(depth))
        radiance = colours * (direct * light[:, 3:] + light[:, :3] + glows[:, None] * self._ambient[1])

        looks = self._mesh.looks[hits.triangle]
        if (clear := np.flatnonzero(looks[:, CLEARNESS])).size:
            behind = self._radiance(points[clear] - normals[clear] * 0.012, rays[clear], spread * 2)[0]
            radiance[clear] += looks[clear, CLEARNESS, None] * (behind - radiance[clear])
        radiance += self._reflections(guide, rays.reshape(height, width, 3), looks.reshape(height, width, -1), radiance)
        return View(viewpoint, self._developed(radiance.reshape(height, width, 3)), depth.reshape(height, width))

    def _radiance(self, origins: Floats, rays: Floats, spread: float) -> tuple[Floats, Floats, Hits]:
        """What these rays see, without shadows, and the part of that which is glow."""
        hits = self.caster.hits(origins, rays)
        normals, colours, glows = surfaces(tuple(vars(self._mesh).values()), self._texels, tuple(hits), rays, spread)
        direct, _ = direct_light(origins + rays * hits.distance.clip(0, 99)[:, None], normals, self._lights, glows * 0)
        glow = colours * (glows[:, None] * self._ambient[1])
        return colours * (0.7 * direct + self._ambient) + glow, glow, hits

    def _sampled_light(self, points: Floats, normals: Floats) -> Floats:
        """The bounced light at each point, and whether a lamp reaches it."""
        random, normals = self._random, normals.copy()
        origins, light = points + _LIFT * normals, np.zeros((len(points), 4), np.float32)
        lamps = self._lights[direct_light(origins, normals, self._lights, random.random(len(points), "f"))[1]]
        targets = lamps[:, :3] + lamps[:, 6:] * self._directions(len(points))
        light[:, 3] = self.caster.hits(origins, targets - origins).distance > 1
        for _ in range(_BOUNCES):
            rays = normals + 0.99 * self._directions(len(points))
            radiance, glow, hits = self._radiance(origins, rays, 1.0)
            # A surface near by is itself in the shade.
            light[:, :3] += (radiance - glow) * (hits.distance[:, None] * 1.6).clip(0.15, 1) * (1.4 / _BOUNCES)
        return light

    def _reflections(self, guide: Floats, rays: Floats, looks: Floats, radiance: Floats) -> Floats:
        """What gloss adds to each pixel."""
        coarse = guide[::2, ::2].copy()
        directions = rays / np.sqrt(np.einsum("ijk,ijk->ij", rays, rays))[..., None]
        slant = -np.einsum("ijk,ijk->ij", directions, guide[..., 3:])[..., None]
        gloss = looks[..., GLOSS, None] + 0.06 * (looks[..., CLEARNESS, None] > 0)
        glossy, seen = gloss[::2, ::2, 0] > 0, np.zeros((*coarse.shape[:2], 4), np.float32)
        points, normals = np.hsplit(coarse[glossy], 2)
        facets = normals + looks[::2, ::2, ROUGHNESS][glossy][:, None] * self._directions(len(points)) / 2
        mirrored = directions[::2, ::2][glossy]
        mirrored -= 2 * np.einsum("ij,ij->i", mirrored, facets)[:, None] * facets
        seen[glossy, :3] = self._radiance(points + _LIFT * normals, mirrored, 0.03)[0]
        seen = smoothed(smoothed(seen, coarse, coarse, 2, 1), coarse, guide, 1, 1)[..., :3].reshape(-1, 3)
        grazing = np.square(np.square(1 - slant.clip(0, 1)))
        return (gloss * (0.6 + 6 * grazing)).reshape(-1, 1) * (seen - radiance / 2)

    def _directions(self, count: int) -> Floats:
        vectors = self._random.standard_normal((count, 3), np.float32)
        return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]

    def _developed(self, radiance: Floats) -> np.ndarray:
        """As a camera does it: exposure, white balance, vignetting, a tone curve and a lens's softness."""
        random, (height, width, _) = self._random, radiance.shape
        sample = radiance[::6, ::6].reshape(-1, 3).clip(1e-4)
        level = sample.clip(0, np.quantile(sample, 0.9)).mean(0)
        gain = random.uniform(0.13, 0.36) / level.mean() * (level.mean() / level) ** random.uniform(0, 0.5)
        down, across = (np.linspace(-1, 1, side, dtype=np.float32) ** 2 for side in (height, width))
        vignette = 1 - random.uniform(0, 0.2) * (down[:, None, None] + across[:, None])
        exposed = (radiance * vignette * gain.astype(np.float32)).clip(0)
        shoulder = random.uniform(0, 0.5)
        levels = (exposed * (1 + shoulder) / (1 + shoulder * exposed)).clip(0, 1) ** (1 / random.uniform(1.6, 2.2))
        image = Image.fromarray((levels * 255).astype(np.uint8))
        return np.asarray(image.filter(ImageFilter.GaussianBlur(random.uniform(0.35, 0.6))))
