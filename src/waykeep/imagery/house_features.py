"""View features of a generated house, from the rooms and furniture in sight."""

from collections.abc import Iterator

import numpy as np
import torch

from waykeep.imagery.houses import House
from waykeep.seeds import stream
from waykeep.world import geometry
from waykeep.world.features import Panorama
from waykeep.world.viewpoints import VIEWS

WIDTH = 32
_OWN_LOOK = 0.8  # how far a house's version of a thing strays from the common one
_FOCUS = 0.3  # radians


def house_panoramas(house: House) -> Iterator[Panorama]:
    """Yield, for each view, the sum of the things in line of sight, weighted by how central they are."""

    def look(word: str) -> np.ndarray:
        return stream("look", word).normal(size=WIDTH) + _OWN_LOOK * stream("look", word, house.name).normal(size=WIDTH)

    things = [(np.append(room.centre, 1.0), look(room.kind)) for room in house.rooms]
    for room in house.rooms:
        things += [
            ((piece.low + piece.high) / 2, (look(piece.name) + look(piece.colour)) / 2) for piece in room.furniture
        ]
    places, looks = (np.array(part) for part in zip(*things, strict=True))
    views = torch.arange(VIEWS)[:, None]
    for viewpoint, eye in zip(house.scan.viewpoints, house.scan.positions, strict=True):
        heading, elevation = geometry.direction(torch.from_numpy(places - eye))
        aside = (
            geometry.wrap(heading - geometry.view_heading(views)) ** 2
            + (elevation - geometry.view_elevation(views)) ** 2 / 4
        )
        distance = np.linalg.norm((places - eye)[:, :2], axis=1)
        weights = (-aside / (2 * _FOCUS**2)).exp().numpy() * np.exp(-distance / 8) * (distance > 0.1)
        seen = (weights * in_sight(house, eye[:2], places[:, :2])) @ looks
        yield Panorama(house.name, house.name, viewpoint, seen + 0.2 * look("wall"))


def in_sight(house: House, eye: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return whether the floor-plan line from the eye to each of the targets [n, 2] crosses no wall."""

    def side(start: np.ndarray, end: np.ndarray, point: np.ndarray) -> np.ndarray:
        along, across = end - start, point - start
        return along[..., 0] * across[..., 1] - along[..., 1] * across[..., 0]

    first, second, targets = house.walls[:, 0], house.walls[:, 1], targets[:, None]
    straddles_wall = side(first, second, eye) * side(first, second, targets) < 0
    straddles_line = side(eye, targets, first) * side(eye, targets, second) < 0
    return ~(straddles_wall & straddles_line).any(1)
