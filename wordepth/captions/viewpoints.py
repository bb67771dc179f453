"""Captions that say what a picture cannot: where the camera is, and how large the place is."""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from wordepth.captions.words import INDOOR_OBJECTS, INDOOR_PLACES, article, phrases

type Size = Literal["small", "large"]

# For each height in metres: levels, things that carry a camera, and whole phrases.
_LEVELS = {
    0.1: "floor, ground, toe, shoe, skirting board, carpet",
    0.15: "ankle",
    0.3: "shin, calf",
    0.5: "knee, seat, coffee table",
    0.75: "thigh, table, desk",
    1.0: "waist, hip, belt, counter, door handle",
    1.3: "chest, shoulder",
    1.6: "eye, head, standing, face",
    2.35: "ceiling",
}
_CARRIERS = {
    0.1: "a robot vacuum, a vacuum cleaner robot, a Roomba, a toy car, a mouse, a tiny robot, an RC car",
    0.25: "a cat, a small rover, a small wheeled robot, a TurtleBot, a small robot, a little ground robot",
    0.45: "a dog, a robot dog, a quadruped robot, a low robot, a ground robot, a crawling baby",
    0.75: "a toddler, a delivery robot, a small child, a trolley",
    1.15: "a seated person, a wheelchair user, a child, a tall service robot",
    1.5: "a standing person, an adult, a humanoid robot, a person walking, someone standing",
    2.3: "a security camera, a drone, a tall mast, a ladder",
}
_PHRASES = {
    0.1: "from the floor, from just above the floor, from the ground, almost touching the floor, in a worm's-eye view",
    0.2: "from very low down, close to the floor, near the ground, from a very low angle, from a very low camera",
    0.4: "from low down, from a low angle, from a low camera, from a low viewpoint, from below the knee, down low",
    0.55: "from knee high, level with the knees, from about the knees, from half a metre up, from a crouch",
    0.9: "from waist high, from below the waist, level with the hips, from a metre up",
    1.45: "hand-held, with a hand-held camera, from a phone held in the hand, while standing, from a normal height",
    2.2: "from high up, from above head height, from near the ceiling, from overhead, from a high viewpoint",
}
_LEVEL_FORMS = phrases(
    "from {} height, at {} height, from {} level, at {} level, from about {} height, from the height of the {}"
)
_CARRIER_FORMS = phrases("by {}, from {}, from the viewpoint of {}, from the height of {}, from the camera of {}")
_NUMBER_FORMS = phrases(
    """from {} above the floor, {} above the ground, from a height of {}, at {}, {} off the floor, from {} up,
    from {} high"""
)
_VERBS = (
    *phrases(
        """seen, seen, seen, viewed, photographed, filmed, shot, taken, captured, as seen, the camera is, camera,
        camera mounted, view"""
    ),
    "",
)
_SIZES: dict[Size, tuple[str, ...]] = {
    "small": phrases("small, tiny, cramped, narrow, little, compact"),
    "large": phrases("large, big, huge, spacious, vast, long"),
}
_PLACES = (
    *INDOOR_PLACES,
    *phrases(
        "a room, a hall, a hallway, a lab, an apartment, a house, a shop, an indoor scene, a maker space, an aisle"
    ),
)
# These sound like heights, and are none.
_DECOYS = phrases(
    """a low table, a high ceiling, a wooden floor, a tiled floor, a concrete floor, a floor lamp, a ceiling fan,
    high shelves, a low ceiling, a robot, a camera, a tall cabinet, things on the floor, a person standing, a child,
    a robot arm, a vacuum cleaner, a shiny floor, low light, 2 chairs, 10 desks, a 3 m ceiling, a high chair"""
)
_NO_HEIGHT = phrases("from the door, from a corner, at night, through a wide lens, in daylight, from the side, indoors")


class Viewpoint(NamedTuple):
    caption: str
    # The camera's, in metres, if the caption gives it.
    height: float | None
    size: Size | None


_PLAIN_PLACES = phrases(
    """An indoor scene, A room, A small room, A large room, A corridor, A hall, A lobby, An office, A meeting room,
    A classroom, A laboratory, A workshop, A garage, A warehouse, A factory floor, A shop, A hospital room, A kitchen,
    A living room, A dining room, A bedroom, A bathroom"""
)
_PLAIN_SIZES: dict[str, Size] = {"A small room": "small", "A large room": "large"}
_PLAIN_LEVELS = phrases(
    """floor level, ankle height, shin height, knee height, table height, waist height, chest height, eye level,
    ceiling height"""
)
# One wording for each place and height: those that the docs advise, and the ready bundle stores.
PLAIN_VIEWPOINTS = tuple(
    Viewpoint(f"{place}, seen from {level}." if level else f"{place}.", height, _PLAIN_SIZES.get(place))
    for place in _PLAIN_PLACES
    for height, level in ((None, ""), *zip(_LEVELS, _PLAIN_LEVELS, strict=True))
)


@cache
def viewpoint_captions(count: int) -> tuple[Viewpoint, ...]:
    """Up to a tenth of them are the plain ones."""
    random, plain = np.random.default_rng(0), PLAIN_VIEWPOINTS[: count // 10]
    return *plain, *(_composed(random) for _ in range(count - len(plain)))


def _composed(random: np.random.Generator) -> Viewpoint:
    def pick[T](options: tuple[T, ...]) -> T:
        return options[random.integers(len(options))]

    place, size = pick(_PLACES), pick((*_SIZES, None, None, None, None))
    if size:
        place = article(f"{pick(_SIZES[size])} {place.partition(' ')[2]}")
    if things := [pick(pick((INDOOR_OBJECTS, _DECOYS))) for _ in range(pick((0, 0, 0, 1, 2)))]:
        place += f" with {' and '.join(things)}"
    height: float | None
    match random.choice(5, p=(0.25, 0.13, 0.15, 0.2, 0.27)):
        case 0:
            height = pick(tuple(_LEVELS))
            where = pick(_LEVEL_FORMS).format(pick(phrases(_LEVELS[height])))
        case 1:
            height = pick(tuple(_CARRIERS))
            where = pick(_CARRIER_FORMS).format(pick(phrases(_CARRIERS[height])))
        case 2:
            height = pick(tuple(_PHRASES))
            where = pick(phrases(_PHRASES[height]))
        case 3:
            height, amount = pick(_AMOUNTS)
            where = pick(_NUMBER_FORMS).format(amount)
        case _:
            height, where = None, pick(_NO_HEIGHT) if random.random() < 0.3 else ""
    forms = (
        "{0}, {1} {2}.",
        "{0}, {1} {2}.",
        "{0} {1} {2}",
        "{1} {2}: {0}.",
        "{0}. {1} {2}.",
        "{1} {2} in {0}",
        "a photo of {0} {2}",
    )
    text = " ".join((pick(forms).format(place, pick(_VERBS), where) if where else place + pick((".", ""))).split())
    return Viewpoint(text[0].upper() + text[1:], height, size)


_AMOUNTS = (
    *(
        (cm / 100, f"{cm}{unit}")
        for cm in (5, 8, 10, 12, 15, 20, 25, 30, 35, 40, 50, 60, 70, 80, 90, 120)
        for unit in (" cm", "cm", " centimetres")
    ),
    *(
        (dm / 10, f"{dm / 10:g} {unit}")
        for dm in (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 18, 20, 25)
        for unit in ("m", "metres", "meters")
    ),
    *(
        (feet * 0.305, f"{word} {'foot' if feet == 1 else 'feet'}")
        for feet, name in enumerate(phrases("one, two, three, four, five, six"), 1)
        for word in (feet, name)
    ),
    *((inches * 0.0254, f"{inches} inches") for inches in (3, 4, 6, 12, 18, 24)),
    (0.1, "a few centimetres"),
    (0.1, "a few inches"),
    (0.5, "half a meter"),
    (1.0, "one metre"),
    (2.0, "two metres"),
)
