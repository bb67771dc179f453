"""The words from which `wordepth caption` composes, each with its article."""


def phrases(text: str) -> tuple[str, ...]:
    return tuple(" ".join(phrase.split()) for phrase in text.split(","))


INDOOR_PLACES = phrases(
    """a kitchen, a bathroom, a bedroom, a living room, a dining room, a home office, an office, a classroom,
    a meeting room, a library, a bookshop, a furniture shop, a supermarket, a cafe, a lobby, a corridor, a staircase,
    a playroom, a laundry room, a storage room, a basement, a garage, a workshop, a laboratory, a warehouse,
    a factory floor, a hospital room, a gym, a lecture hall, a server room, an indoor car park, a lift"""
)
OUTDOOR_PLACES = phrases(
    """a city street, a residential street, a motorway, a country road, a crossroads, a car park, a pavement, a park,
    a garden, a courtyard, a forest path, a field, an orchard, a building site, a loading dock, a railway platform"""
)
INDOOR_OBJECTS = phrases(
    """a table, a coffee table, a desk, a chair, chairs, an armchair, a sofa, a bed, a bunk bed, a cot, pillows,
    a bedside table, a chest of drawers, a wardrobe, cabinets, a counter, shelves, a bookcase, books, boxes, a sink,
    a toilet, a bathtub, a shower curtain, towels, a mirror, a stove, a refrigerator, a microwave, a washing machine,
    a television, a computer, a laptop, a printer, a whiteboard, a blackboard, a lamp, a window, curtains, blinds,
    a door, pictures on the wall, a rug, a fireplace, a piano, a potted plant, flowers, toys, clothes, bottles, dishes,
    a bin, stairs, a person, people, a dog, a cat, a bicycle, a motorcycle, a car, a ladder, tools, a workbench,
    machines, pipes, pallets, racks, a trolley, a forklift, pillars"""
)
OUTDOOR_OBJECTS = phrases(
    """a car, parked cars, traffic, a van, a lorry, a bus, a tram, a train, a motorcycle, a cyclist, a person, people,
    a dog, trees, bushes, grass, houses, tall buildings, a wall, a fence, a gate, a bridge, a traffic light,
    road signs, lamp posts, a crash barrier, traffic cones, a bench, steps, a tractor, containers, hills"""
)


def article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
