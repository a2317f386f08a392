"""Generated houses: seeded rooms, doors and furniture with real dimensions, and a navigation graph through them."""

import re
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from waykeep.seeds import stream
from waykeep.world.scans import Scan, level_rotation

RECIPE = 2  # raise it when the same number would give another house, or another picture of it
EYE_HEIGHT = 1.5
DOOR_WIDTH, DOOR_HEIGHT = 1.1, 2.1
COLOURS = {
    "red": (170, 45, 40),
    "blue": (50, 80, 160),
    "green": (60, 125, 70),
    "yellow": (220, 190, 70),
    "white": (235, 235, 230),
    "black": (35, 35, 38),
}
# Each piece's Matterport class, and its width, depth and height in metres.
PIECES = {
    "armchair": ("chair", 0.8, 0.8, 0.9),
    "bathtub": ("bathtub", 1.5, 0.7, 0.6),
    "bed": ("bed", 1.5, 1.0, 0.6),
    "bench": ("seating", 1.3, 0.4, 0.5),
    "bookcase": ("shelving", 1.0, 0.4, 2.0),
    "cabinet": ("cabinet", 1.0, 0.5, 1.8),
    "chair": ("chair", 0.5, 0.5, 0.9),
    "counter": ("counter", 1.5, 0.6, 0.9),
    "desk": ("table", 1.3, 0.7, 0.75),
    "dresser": ("chest_of_drawers", 1.0, 0.5, 1.0),
    "fireplace": ("fireplace", 1.2, 0.4, 1.2),
    "fridge": ("appliances", 0.7, 0.7, 1.8),
    "lamp": ("lighting", 0.4, 0.4, 1.6),
    "plant": ("plant", 0.5, 0.5, 1.3),
    "shower": ("shower", 0.9, 0.9, 2.1),
    "sink": ("sink", 0.6, 0.5, 0.9),
    "sofa": ("sofa", 1.5, 0.8, 0.8),
    "stool": ("stool", 0.4, 0.4, 0.6),
    "table": ("table", 1.3, 0.9, 0.75),
    "television": ("tv_monitor", 1.2, 0.3, 1.3),
    "toilet": ("toilet", 0.4, 0.7, 0.8),
    "treadmill": ("gym_equipment", 1.5, 0.7, 1.3),
    "washer": ("appliances", 0.6, 0.6, 0.9),
}
ROOMS = {
    "bathroom": ["bathtub", "shower", "sink", "toilet", "cabinet"],
    "bedroom": ["bed", "dresser", "lamp", "armchair", "cabinet"],
    "dining room": ["table", "chair", "cabinet", "plant", "fireplace"],
    "gym": ["treadmill", "bench", "television", "stool", "plant"],
    "hall": ["bench", "plant", "lamp", "dresser", "cabinet"],
    "kitchen": ["counter", "fridge", "sink", "stool", "table"],
    "laundry": ["washer", "sink", "cabinet", "counter", "stool"],
    "lounge": ["sofa", "television", "fireplace", "armchair", "lamp"],
    "office": ["desk", "chair", "bookcase", "lamp", "plant"],
}
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


@dataclass(frozen=True)
class Furniture:
    name: str
    colour: str
    low: np.ndarray  # opposite corners of its box, [3] each
    high: np.ndarray


@dataclass(frozen=True)
class Room:
    kind: str
    centre: np.ndarray  # [2]
    size: np.ndarray  # [2]
    furniture: list[Furniture]  # one piece in each corner


@dataclass(frozen=True)
class House:
    name: str
    height: float
    rooms: list[Room]
    doors: dict[tuple[int, int], np.ndarray]  # the middle of the opening between two rooms
    walls: np.ndarray  # [segments, 2 ends, 2], floor to ceiling; the doors are the gaps
    scan: Scan  # five viewpoints for each room (its centre, then one by each piece), then one in each door


def house_number(scan: str) -> int | None:
    return int(found[1]) if (found := re.fullmatch(r"house(\d+)", scan)) else None


def generate_house(number: int) -> House:
    """Return a house that depends on its number alone: a grid of unequal rooms, joined by doors."""
    random, name = stream("house", number), f"house{number:03d}"
    shape = [(3, 2), (4, 2), (3, 3)][random.integers(3)]
    xs, ys = (np.cumsum([0, *random.uniform(4.8, 6.8, count)]) for count in shape)
    cells = list(product(pairwise(xs), pairwise(ys)))
    kinds = random.permutation(list(ROOMS)).tolist()
    rooms = [_room(kind, np.array(cell), random) for kind, cell in zip(kinds, cells, strict=False)]
    doors = _doors(rooms, np.array(list(np.ndindex(shape))), random)
    return House(name, random.uniform(2.5, 3.1), rooms, doors, _walls(rooms, doors), _scan(name, rooms, doors))


def _room(kind: str, bounds: np.ndarray, random: np.random.Generator) -> Room:
    centre, size = bounds.mean(1), bounds[:, 1] - bounds[:, 0]
    furniture = []
    names = random.permutation(ROOMS[kind]).tolist()
    names.remove(next(name for name in reversed(names) if name != ROOMS[kind][0]))  # every bedroom has its bed
    for name, corner in zip(names, _CORNERS, strict=True):
        _, width, depth, height = PIECES[name]
        outer = centre + corner * (size / 2 - 0.05)
        low, high = np.sort([outer, outer - corner * random.permutation([width, depth])], 0)
        furniture.append(Furniture(name, str(random.choice(list(COLOURS))), np.append(low, 0), np.append(high, height)))
    return Room(kind, centre, size, furniture)


def _doors(rooms: list[Room], cells: np.ndarray, random: np.random.Generator) -> dict[tuple[int, int], np.ndarray]:
    """Open a random spanning tree of the shared walls, so that every room is reachable, and some more for loops."""
    touching = np.triu(np.abs(cells[:, None] - cells).sum(2) == 1)
    luck = random.uniform(0.01, 1, touching.shape) * touching
    opened = (minimum_spanning_tree(luck).toarray() > 0) | (luck > 0.6)
    return {
        (a, b): rooms[a].centre + (cells[b] - cells[a]) * rooms[a].size / 2 for a, b in np.argwhere(opened).tolist()
    }


def _walls(rooms: list[Room], doors: dict[tuple[int, int], np.ndarray]) -> np.ndarray:
    segments, openings = [], np.array(list(doors.values()))
    for room in rooms:
        corners = room.centre + _CORNERS * room.size / 2
        for start, end in zip(corners, np.roll(corners, -1, 0), strict=True):
            middle, half_door = (start + end) / 2, (end - start) / np.linalg.norm(end - start) * DOOR_WIDTH / 2
            has_door = np.isclose(middle, openings).all(1).any()
            segments += [(start, middle - half_door), (middle + half_door, end)] if has_door else [(start, end)]
    return np.array(segments)


def _scan(name: str, rooms: list[Room], doors: dict[tuple[int, int], np.ndarray]) -> Scan:
    spots = [room.centre + offset * (room.size / 2 - 1.3) for room in rooms for offset in [np.zeros(2), *_CORNERS]]
    floor = np.array([*spots, *doors.values()])
    edges = np.zeros((len(floor), len(floor)), bool)
    for centre in range(0, len(spots), 5):
        edges[centre, centre + 1 : centre + 5] = True
    for door, joined in enumerate(doors, len(spots)):
        edges[door, [5 * room for room in joined]] = True
    positions = np.column_stack([floor, np.full(len(floor), EYE_HEIGHT)])
    return Scan(
        name,
        [f"v{index:03d}" for index in range(len(floor))],
        positions,
        edges | edges.T,
        np.array([level_rotation(0.0)] * len(floor)),
    )
