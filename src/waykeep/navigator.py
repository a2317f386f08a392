"""Using a trained agent: a scan, a start and a sentence in, a walk and its map out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from waykeep.data.episodes import Episode
from waykeep.errors import InputError, some
from waykeep.evaluation.journal import Journal
from waykeep.evaluation.journaling import journal
from waykeep.experiments.finished import Finished
from waykeep.files import PathLike
from waykeep.reports.maps import save_map
from waykeep.world.paths import Paths, padded


@dataclass(frozen=True)
class Outing:
    viewpoints: list[str]  # the start first
    metres: float
    stopped: bool  # false if it ran out of steps
    record: Journal

    def save_map(self, path: PathLike) -> Path:
        """Draw the walk in an SVG, PDF or PNG file."""
        [task] = self.record.tasks
        return save_map(Path(path), self.record.places[task.scan], task, {"walk": self.record.walks[task.id]})


class Navigator:
    def __init__(self, finished: Finished) -> None:
        self._finished, self._graph = finished, lru_cache(8)(lambda scan: finished.setting.graph_of([scan]))

    def viewpoints(self, scan: str) -> list[str]:
        return list(self._graph(scan).nodes[scan])

    def walk(self, scan: str, start: str, instruction: str, heading: float = 0.0) -> Outing:
        """Follow an instruction from a viewpoint, facing a heading in degrees clockwise from +y."""
        graph = self._graph(scan)
        if start not in graph.nodes[scan] or not math.isfinite(heading):
            raise InputError(
                f"Scan {scan} cannot start at {start}, facing {heading}. It has {some(self.viewpoints(scan))}."
            )
        episode = Episode("walk", "r2r", scan, instruction, math.radians(heading), (start,), (), "walk")
        [walk] = self._finished.evaluate(graph, [episode]).walks
        metres = Paths(*padded([walk.nodes])).metres(graph).item()
        names = [graph.viewpoints[node][1] for node in walk.nodes]
        return Outing(names, metres, len(walk.actions) == len(walk.nodes), journal(graph, [episode], [walk]))


def load(
    runs: PathLike | Sequence[PathLike],
    data: PathLike | None = None,
    device: str = "auto",
    buildings: Sequence[PathLike] = (),
) -> Navigator:
    """Return a finished run's agent, or an ensemble of several. `buildings` adds scans that it has not learnt."""
    return Navigator(Finished(runs, data, device, buildings))
