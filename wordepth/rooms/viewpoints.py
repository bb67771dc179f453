"""Where cameras are, on robots and in hands."""

import math

import numpy as np
from numpy.random import Generator

from wordepth.rooms.rays import Caster, Viewpoint
from wordepth.rooms.room import Room

# Heights in metres, and the share of cameras at each: floor robots, taller ones, people, and masts or drones.
_HEIGHTS = {(0.05, 0.2): 0.15, (0.2, 0.8): 0.38, (0.8, 1.75): 0.33, (1.75, 2.5): 0.14}
_CLOSE_SHARE = 0.06
_TRIES = 60


def random_viewpoint(room: Room, caster: Caster, random: Generator) -> Viewpoint | None:
    """One that is clear of the furniture. A few face something at arm's length or nearer."""
    span = list(_HEIGHTS)[random.choice(len(_HEIGHTS), p=list(_HEIGHTS.values()))]
    height = min(math.exp(random.uniform(*np.log(span))), room.height - 0.15)
    close = random.random() < _CLOSE_SHARE
    for _ in range(_TRIES):
        x, z = random.uniform(-0.5, 0.5, 2) * (room.length - 0.35, room.width - 0.35)
        inwards = math.degrees(math.atan2(-x, -z)) + random.normal(0, 30)
        # Many robots look at the floor ahead.
        tilted, draw = random.uniform(8, 35), random.random()
        pitch = tilted if draw < 0.25 else random.normal(2 + 8 * height, 7 + 4 * height)
        viewpoint = Viewpoint(
            np.array([x, height, z], np.float32),
            inwards if random.random() < 0.5 and not close else random.uniform(0, 360),
            random.uniform(30, 75) if draw < 0.07 and height > 0.4 else pitch,
            random.normal(0, 2) if random.random() < 0.65 else random.uniform(-24, 24),
            random.uniform(45, 75) if random.random() < 0.45 else random.uniform(70, 120),
        )
        hits = caster.hits(viewpoint.position, viewpoint.rays(12, 9))
        nearest, usual, far = np.quantile(hits.distance, [0.02, 0.5, 0.85])
        if hits.triangle.min() < 0 or nearest < min(0.15, height):
            continue
        if (0.2 < usual < 0.7) if close else (far > 1.3 and usual > min(0.9, 4 * height)):
            return viewpoint
    return None
