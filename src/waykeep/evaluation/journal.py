"""walks/*.json: walks with all that is needed to draw them, so that a report needs nothing but the run's folder.

Viewpoints are numbered within their scan.
"""

import msgspec

from waykeep.evaluation.results import FORMAT


class Place(msgspec.Struct):
    viewpoints: list[str]
    positions: list[list[float]]
    neighbours: list[list[int]]  # in the order of the candidates


class Task(msgspec.Struct):
    id: str
    scan: str
    domain: str
    instruction: str
    heading: float
    path: list[int]


class Walked(msgspec.Struct, array_like=True):
    nodes: list[int]
    error: float | None  # metres from its end to the goal, rounded down
    odds: list[list[int]]  # per thousand: for each step, each neighbour's and then STOP's


class Sights(msgspec.Struct, omit_defaults=True):
    """Where the captions and pictures of the scans were, for reports that can still reach them."""

    data: str = ""
    images: str = ""
    houses: bool = False
    buildings: list[str] = []


class Journal(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    walks: dict[str, Walked]  # by episode
    places: dict[str, Place] = {}
    tasks: list[Task] = []
    sights: Sights = msgspec.field(default_factory=Sights)
