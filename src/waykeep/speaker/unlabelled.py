"""Paths with no instruction yet, and exporting them once they have one."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from waykeep.data.episodes import Episode, locate
from waykeep.errors import InputError, some
from waykeep.files import write_json
from waykeep.seeds import stream
from waykeep.world.graph import Graph


class Extent(NamedTuple):
    """How long a sampled path may be. The defaults are R2R's rule."""

    fewest_moves: int = 4
    most_moves: int = 6
    least_metres: float = 5.0

    @classmethod
    def of(cls, graph: Graph, episodes: Sequence[Episode]) -> "Extent":
        """Return the range of the middle 90% of some episodes."""
        paths = locate(graph, episodes, [episode.path for episode in episodes])
        fewest, most = map(int, np.quantile(paths.sizes - 1, [0.05, 0.95], method="nearest"))
        return cls(max(1, fewest), max(1, most), float(np.quantile(paths.metres(graph), 0.05)))


def sample_paths(
    graph: Graph, scans: Iterable[str], count: int, extent: Extent, seed: int, taken: Iterable[Episode] = ()
) -> list[Episode]:
    """Return up to `count` shortest paths with random headings, none between the ends of a `taken` episode.

    Scans get shares by how often `scans` lists them, as far as their paths last.
    """
    shares, used = Counter(scans), {(e.scan, e.path[0], e.path[-1]) for e in taken}
    episodes: list[Episode] = []
    for scan, share in sorted(shares.items()):
        random, names = stream(seed, "unlabelled", scan), list(graph.nodes[scan])
        routes = _routes(graph, scan, extent)
        paths = (tuple(names[node] for node in dict.fromkeys(route)) for route in random.permutation(routes).tolist())
        fresh = (path for path in paths if (scan, path[0], path[-1]) not in used)
        for _, path in zip(range(math.ceil(count * share / shares.total())), fresh, strict=False):
            name = f"sampled{len(episodes)}"
            episodes.append(Episode(name, "r2r", scan, "", random.uniform(0, math.tau), path, path[-1:], name))
    if not episodes:
        raise InputError(
            f"Scan {some(shares)} has no unused shortest path of {extent.fewest_moves} to {extent.most_moves} moves "
            f"and at least {extent.least_metres:.1f} m. Give the paths in a file, or add viewpoints."
        )
    return episodes[:count]


def _routes(graph: Graph, scan: str, extent: Extent) -> np.ndarray:
    """Return every shortest path within the extent as [paths, most moves + 1], in the scan's own numbering."""
    nodes = np.array(list(graph.nodes[scan].values()))
    metres = graph.distance(nodes[:, None], nodes)
    following = np.stack([graph.toward(node, nodes) for node in nodes[:, None]])
    start, goal = (np.isfinite(metres) & (metres >= extent.least_metres) & (metres > 0)).nonzero()
    steps = [start]
    for _ in range(extent.most_moves):
        steps.append(following[steps[-1], goal] - nodes[0])
    within = (steps[-1] == goal) & (steps[extent.fewest_moves - 1] != goal)
    return np.stack(steps, 1)[within]


def write_r2r(path: Path, graph: Graph, episodes: Sequence[Episode], first_id: int = 0) -> None:
    """Write episodes as an R2R file, with one instruction for each path."""
    metres = locate(graph, episodes, [episode.path for episode in episodes]).metres(graph).tolist()
    records = [
        {"path_id": first_id + number, "scan": e.scan, "path": e.path, "heading": e.heading, "distance": round(m, 2)}
        | {"instructions": [e.instruction]}
        for number, (e, m) in enumerate(zip(episodes, metres, strict=True))
    ]
    write_json(path, records)
