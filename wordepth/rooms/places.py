"""The kinds of room. Patterns are searched for in a model's `category: name`."""

from dataclasses import dataclass

Span = tuple[float, float]

CHAIRS = r"(living room|office|kitchen): .*(chair|stool|seat)$"
TABLES = r"(living room|office|kitchen): .*(table|desk)$"
INDOORS = r"^(?!exterior|vehicles|doors|characters|stair)(?!.*(plug|switch|socket|bill|pendant|hanging|ceiling))"
_SOFAS = r"sofa|couch|armchair"
_STORAGE = r"bookcase|shelves|cupboard|cabinet|dresser|locker|chest"
_ANYWHERE = r"plant|ficus|yucca|radiator|dustbin|trash can|bin$|cooler|box$|extinguisher|basket$"
_WORK = (
    r"workbench|technical|pallet|barrel|crate|ladder|fork lift|bicycle|bike|wheel|cone|broom|heater|machine|suitcase"
)


@dataclass(frozen=True)
class Place:
    name: str
    # How often it is drawn.
    weight: float
    length: Span
    width: Span
    height: Span
    by_the_walls: str
    in_the_open: str
    # Groups of a table and chairs for each square metre.
    tables: float = 0
    # The share of the furniture that is racks, benches and stands.
    fittings: float = 0.1
    # What may fill it in rows: "racks" or "desks".
    rows: str | None = None


_HOME, _WORKPLACE = (2.3, 3.0), (2.5, 3.8)
PLACES = (
    Place(
        "living room",
        3,
        (3.5, 8),
        (3, 6),
        _HOME,
        f"{_SOFAS}|{_STORAGE}|piano|tv|fireplace|{_ANYWHERE}",
        f"{_SOFAS}|coffee table|puff|toy|cat$|dog$",
        0.03,
    ),
    Place("bedroom", 1.5, (3, 6), (2.6, 5), _HOME, f"bedroom: |{_ANYWHERE}", f"bed$|{CHAIRS}|basket|backpack|suitcase"),
    Place(
        "kitchen",
        2,
        (3, 7),
        (2.2, 5),
        _HOME,
        r"kitchen: .*(cabinet|fridge|refrig|stove|oven|cooker|sink)|washing|dryer",
        f"island|{CHAIRS}|{_ANYWHERE}",
        0.05,
        0.05,
    ),
    Place("bathroom", 0.6, (2, 4), (1.7, 3), _HOME, r"bathroom: |washing machine", r"basket|bin$|potty", 0, 0.03),
    Place(
        "office",
        3.5,
        (3.5, 12),
        (3, 8),
        _WORKPLACE,
        f"desk$|{_STORAGE}|{_SOFAS}|board|{_ANYWHERE}",
        f"{CHAIRS}|backpack|{_ANYWHERE}",
        0.07,
        0.25,
    ),
    Place("meeting room", 1.5, (4, 9), (3.5, 6), _WORKPLACE, f"{_SOFAS}|{CHAIRS}|board|tv|{_ANYWHERE}", CHAIRS, 0.08),
    Place("classroom", 1.5, (7, 18), (5, 12), (2.8, 5), f"{_STORAGE}|board|{_ANYWHERE}", CHAIRS, rows="desks"),
    Place(
        "workshop", 3, (4, 15), (3.5, 10), (2.5, 4.5), f"{_WORK}|{_STORAGE}|desk$", f"{_WORK}|{CHAIRS}|box$", 0.03, 0.5
    ),
    Place(
        "corridor",
        2.5,
        (6, 28),
        (1.2, 3.2),
        (2.3, 3.4),
        f"{_ANYWHERE}|bench$|locker|{CHAIRS}",
        r"box$|cone|suitcase|wheelchair|bin$",
        0,
        0.15,
    ),
    Place("warehouse", 1.2, (10, 28), (7, 18), (4, 8), _WORK, _WORK, 0, 0.5, "racks"),
    Place(
        "shop",
        1,
        (6, 16),
        (4, 10),
        _WORKPLACE,
        f"{_STORAGE}|fridge|clothes rack",
        r"basket|box$|mannequin|clothes rack",
        0,
        0.6,
        "racks",
    ),
    Place(
        "hall",
        1.5,
        (9, 26),
        (6, 16),
        (3, 7),
        f"{_SOFAS}|bench$|elevator door|{_ANYWHERE}",
        f"{_SOFAS}|bench$|staircase|{_ANYWHERE}",
        0.015,
        0.2,
    ),
)
