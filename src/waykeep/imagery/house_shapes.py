"""The boxes and finishes of house_shapes.toml."""

import tomllib
from pathlib import Path
from typing import NamedTuple


class Part(NamedTuple):
    material: str
    low: tuple[float, ...]  # across, out from the wall, up
    high: tuple[float, ...]


def _parts(things: dict[str, list[str]]) -> dict[str, list[Part]]:
    def part(material: str, *numbers: str) -> Part:
        return Part(material, tuple(map(float, numbers[::2])), tuple(map(float, numbers[1::2])))

    return {name: [part(*box.split()) for box in boxes] for name, boxes in things.items()}


_SHAPES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())

FURNITURE = _parts(_SHAPES["furniture"])
FLOORS = {kind: room["floor"] for kind, room in _SHAPES["rooms"].items()}
WALLS = {kind: room["walls"] for kind, room in _SHAPES["rooms"].items()}
FITTINGS = {kind: _parts(room["fittings"]) for kind, room in _SHAPES["rooms"].items()}
