"""Builds and furnishes a room at random."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from wordepth.rooms import fittings
from wordepth.rooms.furniture import Furniture, Piece
from wordepth.rooms.meshes import Material, Mesh, box, joined, tube
from wordepth.rooms.places import CHAIRS, INDOORS, PLACES, TABLES
from wordepth.rooms.textures import Textures, pale

# Furnishing stops here, since a room's triangles have to be sorted before a ray is cast.
_MAX_TRIANGLES = 450_000
_MAX_LIGHTS = 10


class Item(NamedTuple):
    mesh: Mesh
    size: tuple[float, float, float]
    # Where things can be put on it, or 0.
    top: float = 0
    elevation: float = 0


class Wall(NamedTuple):
    """The middle of its foot, and the angle that turns a model's back to it."""

    x: float
    z: float
    length: float
    angle: float

    def spot(self, along: float, out: float, height: float = 0) -> tuple[float, float, float]:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return self.x + along * cos + out * sin, height, self.z - along * sin + out * cos


class Room:
    """Centred on the origin, with its length along x. `lights` has a row of position, colour and radius for each."""

    def __init__(self, furniture: Furniture, textures: Textures, random: Generator) -> None:
        self._furniture, self._textures, self._random = furniture, textures, random
        weights = np.array([place.weight for place in PLACES])
        self.place = place = PLACES[random.choice(len(PLACES), p=weights / weights.sum())]
        self.length, self.width, self.height = (
            math.exp(random.uniform(*np.log(span))) for span in (place.length, place.width, place.height)
        )
        self._area, self._triangles = self.length * self.width, 0
        self._parts: list[Mesh] = []
        self._lights: list[list[float]] = []
        # Left, back, right and front of what stands on the floor.
        self._taken = np.empty((0, 4))
        self._walls = [Wall(0, side * self.width / 2, self.length, math.pi * (side > 0)) for side in (-1, 1)]
        self._walls += [Wall(side * self.length / 2, 0, self.width, -side * math.pi / 2) for side in (-1, 1)]
        self._build_shell()
        self._add_lamps()
        self._furnish()
        self.mesh, self.lights = joined(self._parts), np.array(self._lights, np.float32)

    def _build_shell(self) -> None:
        random, textures = self._random, self._textures
        gloss = random.uniform(0.02, 0.14) * (random.random() < 0.6)
        floor = replace(textures.surface(random), gloss=gloss, roughness=random.uniform(0.01, 0.14))
        ceiling = textures.surface(random) if random.random() < 0.2 else Material(pale(random))
        for level, material in ((-0.1, floor), (self.height, ceiling)):
            self._add(box((0, level, 0), (self.length + 1, 0.1, self.width + 1), material))
        paint, skirting, skirting_height = textures.paint(random), fittings.plain(random), random.uniform(0.05, 0.13)
        for wall in self._walls:
            draw = random.random()
            other = textures.picture(random) if draw < 0.05 else textures.surface(random) if draw < 0.2 else None
            self._on(wall, box((0, 0, -0.1), (wall.length + 0.1, self.height, 0.2), other or paint))
            self._on(wall, box((0, 0, 0), (wall.length, skirting_height, 0.025), skirting))
            self._dress(wall)
        for _ in range(random.poisson(0.5 + self._area / 60)):
            self._divide(paint, skirting, skirting_height)
        if self.length > 5 and self.width < 7 and random.random() < 0.35:
            across = Wall(random.uniform(-0.35, 0.35) * self.length, 0, self.width, math.pi / 2)
            self._on(across, fittings.wall_with_doorway(self.width, self.height, paint, random))
        if self.height > 2.7 and random.random() < self.place.fittings + 0.15:
            self._add(fittings.ceiling_works(self.length, self.height, self.width, random))
        for _ in range(random.poisson(0.7)):  # Rugs, mats, and tape on the floor.
            size = random.uniform(0.6, 3), 0.006, random.choice([0.06, *random.uniform(0.5, 2.5, 4)])
            cover = textures.picture(random) if random.random() < 0.25 else textures.surface(random)
            self._add(box((0, 0, 0), size, cover).placed(self._anywhere(), self._square_angle()))

    def _dress(self, wall: Wall) -> None:
        """Doors, windows, pictures, sockets and pipes."""
        random, textures = self._random, self._textures
        for _ in range(random.poisson(wall.length / 7)):
            if (door := self._model(r"doors and windows: (?!garage|screen).*door", 2.6, 1.9)) and random.random() < 0.6:
                self._by(wall, door._replace(top=0), out=0.02)
            else:
                leaf = box((0, 0, 0), (0.85, 2.03, 0.06), replace(fittings.plain(random), roughness=0.15))
                handle = tube([(0.25, 1.02, 0.07), (0.37, 1.02, 0.07)], 0.012, fittings.plain(random))
                frame = box((0, 0, 0), (1, 2.1, 0.04), fittings.plain(random))
                self._by(wall, Item(joined([leaf, handle, frame]), (1, 2.1, 0.1)), out=0)
        for _ in range(random.poisson(wall.length / 10)):
            self._add_window(wall)
        for _ in range(random.poisson(wall.length / 3)):
            size = *random.uniform(0.25, (1.8, 1.1)), random.uniform(0.005, 0.06)
            face = textures.picture(random) if random.random() < 0.7 else replace(fittings.plain(random), gloss=0.08)
            self._on(wall, box((0, random.uniform(0.8, 1.5), 0), size, replace(face, glow=random.random() < 0.1)), True)
        for _ in range(random.poisson(wall.length / 3)):
            if socket := self._model(r"socket|plug|switch"):
                self._on(wall, socket.mesh.placed((0, random.choice([0.3, 0.35, 1.1]), 0.005)), True)
        for _ in range(random.poisson(self.place.fittings * 2)):
            self._on(wall, fittings.cable(random), True)
            ends = [(0, 0, 0.06), (0, self.height, 0.06)]
            self._on(wall, tube(ends, random.uniform(0.01, 0.05), fittings.plain(random)), True)

    def _add_window(self, wall: Wall) -> None:
        random = self._random
        width, sill = random.uniform(0.7, 2.2), random.choice([0.1, 0.8, 0.95])
        height, frame = min(self.height - 0.2, random.uniform(2, 2.8)) - sill, Material(pale(random))
        view = replace(self._textures.picture(random), colour=(0.9, 1, 1.1), glow=random.uniform(1.5, 12))
        bars = [
            box((x, sill, 0), (0.06, height, 0.07), frame)
            for x in np.linspace(-1, 1, random.integers(2, 5)) * width / 2
        ]
        bars += [box((0, y, 0), (width + 0.06, 0.05, 0.1), frame) for y in (sill - 0.05, sill + height)]
        along = random.uniform(-0.4, 0.4) * wall.length
        if random.random() < 0.4:
            cloth, drop = self._textures.surface(random), sill + height + 0.1
            drawn = random.uniform(0.15, 0.5) * width
            bars += [
                fittings.curtain(drawn, drop, cloth, random).placed((side * (width - drawn + 0.2) / 2, 0, 0.12))
                for side in (-1, 1)
            ]
        window = joined([box((0, sill, 0), (width, height, 0.03), view), *bars])
        self._add(window.placed(wall.spot(along, 0), wall.angle))
        if len(self._lights) < _MAX_LIGHTS // 2:
            daylight = np.array([0.85, 1, 1.2]) * random.uniform(1, 6)
            self._lights.append([*wall.spot(along, 0.5, sill + height * 0.6), *daylight, 0.38])

    def _divide(self, paint: Material, skirting: Material, skirting_height: float) -> None:
        """A pillar, a piece of wall, or a wall of glass."""
        random, draw = self._random, self._random.random()
        width = random.uniform(0.25, 0.7) if draw < 0.35 else random.uniform(0.2, 0.55) * min(self.width, 8)
        depth = width if draw < 0.35 else 0.12
        height = self.height if random.random() < 0.8 else random.uniform(1, 1.7)
        solid = (
            box((0, 0, 0), (width, height, depth), paint),
            box((0, 0, 0), (width + 0.025, skirting_height, depth + 0.025), skirting),
        )
        item = Item(fittings.glass_wall(width, height, random) if draw > 0.8 else joined(solid), (width, height, depth))
        wall = self._walls[random.integers(4)]
        if self.width > 4 and random.random() < 0.5:
            self._stand(item, self._anywhere(), wall.angle)
        else:
            self._stand(
                item, wall.spot(random.uniform(-0.4, 0.4) * wall.length, width / 2 + 0.01), wall.angle + math.pi / 2
            )

    def _add_lamps(self) -> None:
        random = self._random
        spacing = max(random.uniform(2, 4), self._area**0.5 / 6)
        size = [(0.6, 0.04, 0.6), (1.3, 0.06, 0.15), (0.25, 0.1, 0.25)][random.integers(3)]
        colour = np.exp(random.normal(0.12, 0.12) * np.array([1, 0, -1.4]))
        xs, zs = (
            (np.arange(count := max(1, round(side / spacing))) + 0.5) * side / count - side / 2
            for side in (self.length, self.width)
        )
        spots = random.permutation([(x, z) for x in xs for z in zs])
        lit = spots[: _MAX_LIGHTS - len(self._lights)]
        for x, z in spots:
            self._add(box((x, self.height - size[1], z), size, Material(colour, glow=14)))
        for x, z in lit:
            power = self._area / len(lit) * random.uniform(0.1, 0.5)
            self._lights.append([x, self.height - 0.55, z, *colour * power, random.uniform(0.1, 0.4)])

    def _furnish(self) -> None:
        random, place = self._random, self.place
        clutter = random.uniform(0.3, 2)
        if place.rows and random.random() < 0.85:
            self._fill_rows(place.rows == "racks")
        for _ in range(random.poisson(place.tables * self._area * 1.5)):
            self._seat_table()
        for _ in range(random.poisson(min(1 + self._area / 50, 3) * 0.5)):
            self._stand(self._model(r"characters: (?!lying|sitting)"), self._anywhere(), random.uniform(0, math.tau))
        wall_share = 0.3 if place.name in {"corridor", "hall"} else 1.3
        for _ in range(min(60, round(2 * (self.length + self.width) * wall_share * clutter))):
            self._by(self._walls[random.integers(4)], self._item(place.by_the_walls))
        for _ in range(min(30, random.poisson(self._area * 0.14 * clutter))):
            self._stand(self._item(place.in_the_open), self._anywhere(), self._square_angle())
        for _ in range(min(30, random.poisson(self._area * 0.2 * clutter))):
            self._stand(self._small_thing(0.7), self._anywhere(), random.uniform(0, math.tau))

    def _fill_rows(self, racks: bool) -> None:
        random = self._random
        if racks:
            depth = random.uniform(0.4, 1.1 if self.height > 4 else 0.6)
            size = depth * random.uniform(2, 3), self.height * random.uniform(0.5, 0.8), depth
            units = [Item(fittings.rack(*size, self._textures, random), size) for _ in range(4)]
        else:
            desk = self._fitting(fittings.bench, (1.1, 0.72, 0.5), (1.8, 0.78, 0.7))
            chair = self._model(CHAIRS)
            if chair and len(chair.mesh.corners) < 8000:
                desk = desk._replace(mesh=joined([desk.mesh, chair.mesh.placed((0, 0, -0.45))]), top=0)
            units, size = [desk], desk.size
        sideways = random.random() < 0.5
        along, across = (self.width, self.length) if sideways else (self.length, self.width)
        for row in np.arange(1.4 - across / 2, across / 2 - 1, size[2] + random.uniform(0.9, 2.6)):
            for step in np.arange(1.8 - along / 2, along / 2 - 1.5, size[0] + 0.03):
                if random.random() < 0.88:
                    spot = (row, 0, step) if sideways else (step, 0, row)
                    self._stand(units[random.integers(len(units))], spot, sideways * math.pi / 2)

    def _seat_table(self) -> None:
        random = self._random
        table = self._model(TABLES, 3, 0.8) if random.random() < 0.6 else None
        table = table or self._fitting(fittings.bench, (1, 0.7, 0.6), (3, 0.8, 1.3))
        spot, angle, chair = self._anywhere(), self._square_angle(), self._model(CHAIRS)
        if not self._stand(table, spot, angle) or not chair or table.size[1] < 0.6:
            return
        width, _, depth = table.size
        for side in (0, math.pi):
            edge = Wall(spot[0], spot[2], width, angle + side)
            for along in np.arange(0.35 - width / 2, width / 2 - 0.2, 0.65):
                if random.random() < 0.7:
                    seat = edge.spot(along, -depth / 2 - random.uniform(0, 0.4))
                    self._add(chair.mesh.placed(seat, edge.angle + random.normal(0, 0.3)))

    def _item(self, pattern: str) -> Item | None:
        random = self._random
        if random.random() >= self.place.fittings:
            return self._model(pattern if random.random() < 0.88 else INDOORS, 3.5, 0.35)
        draw = random.random()
        if draw < 0.35:
            return self._fitting(fittings.rack, (0.6, 0.8, 0.25), (2, 2.2, 0.6))._replace(top=0)
        if draw < 0.7:
            return self._fitting(fittings.bench, (0.5, 0.5, 0.4), (2.2, 1, 0.9))
        return self._fitting(fittings.stand, (0.4, 0.4, 0.4), (1.2, 1.9, 0.8))._replace(top=0)

    def _fitting(self, make: fittings.Maker, least: tuple[float, ...], most: tuple[float, ...]) -> Item:
        width, height, depth = self._random.uniform(least, most)
        return Item(make(width, height, depth, self._textures, self._random), (width, height, depth), height)

    def _small_thing(self, longest: float) -> Item | None:
        if self._random.random() < 0.6:
            thing = self._model(INDOORS, longest, longest / 6)
            return thing and thing._replace(top=0, elevation=0)
        size = self._random.uniform((0.15, 0.03, 0.15), 0.75) * longest
        return Item(fittings.carton(size, self._textures, self._random), (size[0], size[1], size[2]))

    def _model(self, pattern: str, longest: float = 4, shortest: float = 0) -> Item | None:
        piece = self._furniture.pick(pattern, self._random, longest, shortest)
        if piece is None or self._triangles > _MAX_TRIANGLES:
            return None
        # Few models stand for many things, so their exact sizes must not be worth learning.
        stretch = np.exp(self._random.normal(0, (0.09, 0.05, 0.09)))
        (width, height, depth), top = piece.size * stretch, piece.top * stretch[1] * _has_a_top(piece)
        return Item(self._furniture.mesh(piece, stretch, self._random), (width, height, depth), top, piece.elevation)

    def _by(self, wall: Wall, item: Item | None, out: float | None = None) -> None:
        if item:
            along = self._random.uniform(-0.5, 0.5) * (wall.length - item.size[0])
            out = item.size[2] / 2 + 0.03 if out is None else out
            self._stand(item, wall.spot(along, out, item.elevation), wall.angle)

    def _stand(self, item: Item | None, spot: tuple[float, float, float], angle: float) -> bool:
        """Put it there, with things on top of it, unless something else stands there."""
        if item is None:
            return False
        random, (width, _, depth) = self._random, item.size
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        reach = np.array([cos * width + sin * depth, sin * width + cos * depth]) / 2
        low, high = np.array(spot[::2]) - reach, np.array(spot[::2]) + reach
        if spot[1] < 1:
            if ((self._taken[:, :2] < high) & (self._taken[:, 2:] > low)).all(1).any():
                return False
            self._taken = np.vstack([self._taken, [*low, *high]])
        self._add(item.mesh.placed(spot, angle))
        surface = Wall(spot[0], spot[2], width, angle)
        for _ in range(random.poisson(width * depth * random.uniform(0, 7)) if item.top else 0):
            if thing := self._small_thing(0.55):
                along, out = random.uniform(-0.38, 0.38, 2) * (width, depth)
                self._add(
                    thing.mesh.placed(surface.spot(along, out, spot[1] + item.top), angle + random.normal(0, 0.6))
                )
        return True

    def _on(self, wall: Wall, mesh: Mesh, anywhere: bool = False) -> None:
        self._add(mesh.placed(wall.spot(self._random.uniform(-0.45, 0.45) * wall.length * anywhere, 0), wall.angle))

    def _add(self, mesh: Mesh) -> None:
        self._parts.append(mesh)
        self._triangles += len(mesh.corners)

    def _anywhere(self) -> tuple[float, float, float]:
        x, z = self._random.uniform(-0.5, 0.5, 2) * (self.length - 0.8, self.width - 0.8)
        return x, 0, z

    def _square_angle(self) -> float:
        return self._random.integers(4) * math.pi / 2 + self._random.normal(0, 0.6) * (self._random.random() < 0.4)


def _has_a_top(piece: Piece) -> bool:
    return 0.3 < piece.top < 1.3 and any(
        word in piece.name for word in ("table", "desk", "cabinet", "island", "dresser")
    )
