"""A generated house as something to render: boxes with classes and materials, and a lamp in each room."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from waykeep.imagery.house_materials import Material, material
from waykeep.imagery.house_shapes import FITTINGS, FLOORS, FURNITURE, WALLS, Part
from waykeep.imagery.houses import COLOURS, DOOR_HEIGHT, DOOR_WIDTH, PIECES, House, Room
from waykeep.imagery.labels import CLASSES
from waykeep.seeds import stream

_LINING = 0.04  # each room's share of a wall's thickness
_BESIDE = 1.17  # fittings hang this far from the middle of a wall, where they show through the opposite door

_Box = tuple[str, Material, np.ndarray]  # class, material, opposite corners [2, 3]


class Scene(NamedTuple):
    low: Tensor  # [3, boxes]
    high: Tensor
    labels: Tensor  # [boxes]
    first: Tensor  # [3, boxes]; this and the next four are the materials' fields
    second: Tensor
    pattern: Tensor
    scale: Tensor
    shines: Tensor
    lamp: Tensor  # [3, boxes], the place of the one that lights it
    light: Tensor  # [3, 1], the lamps' colour
    ambient: float
    height: float


def build_scene(house: House) -> Scene:
    random = stream("light", house.name)
    rooms = [(room, box) for room in house.rooms for box in _boxes(house, room)]
    labels, materials, corners = zip(*(box for _, box in rooms), strict=True)
    low, high = torch.tensor(np.sort(corners, 1)).float().unbind(1)
    fields = [torch.tensor(np.array(field)) for field in zip(*materials, strict=True)]
    first, second, pattern, scale, shines = (f.float() if f.is_floating_point() else f for f in fields)
    lamp = torch.tensor([[*room.centre, house.height - 0.6] for room, _ in rooms]).float()
    light = torch.tensor(random.uniform(0.55, 0.9) * (1 + random.uniform(-0.2, 0.25) * np.array([1, 0.2, -1]))).float()
    classes = torch.tensor([CLASSES.index(label) for label in labels], dtype=torch.uint8)
    ambient = random.uniform(0.45, 0.65)
    # Boxes come last, because torch is slow along an axis of three.
    low, high, first, second, lamp, light = (t.T.contiguous() for t in (low, high, first, second, lamp, light[None]))
    return Scene(low, high, classes, first, second, pattern.byte(), scale, shines, lamp, light, ambient, house.height)


def _boxes(house: House, room: Room) -> Iterator[_Box]:
    def centred(half: np.ndarray | float, bottom: float, top: float) -> np.ndarray:
        return np.array([[*room.centre - half, bottom], [*room.centre + half, top]])

    yield "floor", material(FLOORS[room.kind], house.name), centred(room.size / 2, -0.1, 0)
    yield "ceiling", material("ceiling", house.name), centred(room.size / 2, house.height, house.height + 0.1)
    yield "lighting", material("glow", house.name), centred(0.25, house.height - 0.1, house.height)
    if room.kind == "lounge":
        yield "floor", material("rug", house.name), centred(room.size / 4, 0, 0.01)
    for axis, sign in product((0, 1), (-1, 1)):
        yield from _wall(house, room, axis, sign)
    for piece in room.furniture:
        label, width, *_ = PIECES[piece.name]
        extent, outward = piece.high - piece.low, np.append(np.sign(piece.low[:2] - room.centre), -1)
        corner, axes = (
            np.where(outward > 0, piece.high, piece.low),
            [0, 1, 2] if abs(extent[0] - width) < 0.01 else [1, 0, 2],
        )
        own = Material(np.array(COLOURS[piece.colour], float), 0.92 * np.array(COLOURS[piece.colour]))
        for name, low, high in FURNITURE[piece.name]:
            stuff = own if name == "own" else material(name, house.name, room.kind)
            yield label, stuff, corner - outward * extent * np.array([low, high])[:, axes]


def _wall(house: House, room: Room, axis: int, sign: int) -> Iterator[_Box]:
    out, across = np.eye(3)[axis] * sign, np.eye(3)[1 - axis]
    foot, half = np.append(room.centre, 0) + out * room.size[axis] / 2, room.size[1 - axis] / 2

    def placed(label: str, part: Part, shift: float = 0.0, depth: float = 0.0) -> _Box:
        corners = (np.array(part[1:]) + np.array([shift, depth, 0])) @ np.array([across, -out, [0, 0, 1]])
        return label, material(part.material, house.name, room.kind), foot + corners

    has_door, gap, finish = (
        any(np.allclose(foot[:2], door) for door in house.doors.values()),
        DOOR_WIDTH / 2,
        WALLS[room.kind],
    )
    for left, right in [(-half, -gap), (gap, half)] if has_door else [(-half, half)]:
        yield placed("wall", Part(finish, (left, 0, 0), (right, _LINING, house.height)))
        yield placed("wall", Part("china", (left, 0, 0), (right, _LINING + 0.01, 0.1)))
    if has_door:
        yield placed("wall", Part(finish, (-gap, 0, DOOR_HEIGHT), (gap, _LINING, house.height)))
        yield placed("door", Part("wood", (-gap, 0, DOOR_HEIGHT - 0.01), (gap, _LINING + 0.02, DOOR_HEIGHT + 0.08)))
        for side in -gap - 0.03, gap + 0.03:
            yield placed("door", Part("wood", (-0.04, 0, 0), (0.04, _LINING + 0.02, DOOR_HEIGHT + 0.08)), side)
    for shift in [-_BESIDE, _BESIDE] if has_door else [-_BESIDE, 0, _BESIDE]:
        for label, parts in FITTINGS[room.kind].items():
            yield from (placed(label, part, shift, _LINING) for part in parts)
