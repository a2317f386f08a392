"""The navigation graphs of many scans as one set of tensors."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor
from torch.nn import functional as F

from waykeep.world import geometry
from waykeep.world.scans import Scan, read_scans

_HALF_FIELD_OF_VIEW = math.radians(40)  # the simulator's test for "this neighbour is in sight"


class Graph:
    """Viewpoints as integer nodes, with their candidates and shortest distances.

    An action indexes a node's candidates: its neighbours in the simulator's order, then STOP, whose index is the
    node's degree. The candidate tables are [nodes, largest degree + 1]; from STOP on, they lead to the node itself.
    """

    def __init__(self, scans: Sequence[Scan], device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.viewpoints = [(scan.name, viewpoint) for scan in scans for viewpoint in scan.viewpoints]
        sizes = np.array([len(scan.viewpoints) for scan in scans])
        firsts = sizes.cumsum() - sizes
        self.nodes = {
            scan.name: {viewpoint: first + i for i, viewpoint in enumerate(scan.viewpoints)}
            for scan, first in zip(scans, firsts.tolist(), strict=True)
        }

        # Each scan's distances are a square block of one flat tensor, so memory grows with the number of scans.
        column = np.arange(sizes.sum()) - firsts.repeat(sizes)
        row = ((sizes**2).cumsum() - sizes**2).repeat(sizes) + column * sizes.repeat(sizes)
        self._row, self._column = torch.tensor(row, device=device), torch.tensor(column, device=device)
        self._distances = torch.tensor(np.concatenate([_distances(scan).ravel() for scan in scans]), device=device)

        self.positions = torch.tensor(np.concatenate([scan.positions for scan in scans]), device=device)
        edges = np.concatenate([np.argwhere(scan.edges) + first for scan, first in zip(scans, firsts, strict=True)])
        self._tabulate_candidates(*torch.tensor(edges, device=device).unbind(1))

    @classmethod
    def load(cls, data: Path, scans: Iterable[str], device: torch.device | str = "cpu") -> "Graph":
        return cls(read_scans(data, scans), device)

    def _tabulate_candidates(self, here: Tensor, there: Tensor) -> None:
        rounded = self.positions.float()  # as the simulator holds them; it shows on near-vertical edges
        heading, elevation = geometry.direction((rounded[there] - rounded[here]).double())
        order = _simulator_order(here, heading, elevation)
        here, there, heading, elevation = here[order], there[order], heading[order], elevation[order]

        self.degree = torch.bincount(here, minlength=len(self.viewpoints))
        slot = torch.arange(len(here), device=self.device) - (self.degree.cumsum(0) - self.degree)[here]
        itself = torch.arange(len(self.viewpoints), device=self.device)[:, None].repeat(1, int(self.degree.max()) + 1)

        def table(values: Tensor) -> Tensor:
            return values.new_zeros(itself.shape).index_put((here, slot), values)

        self.neighbour = itself.index_put((here, slot), there)
        self._edge_lengths = self.distance(itself, self.neighbour).where(self.neighbour != itself, math.inf)
        self.heading, self.elevation = table(heading), table(elevation)
        self.view = table(geometry.nearest_view(heading, elevation))

    def distance(self, here: Tensor, there: Tensor) -> Tensor:
        """Return the shortest distance in metres (float64) between nodes of one scan. The shapes broadcast."""
        return self._distances.take(self._row.take(here) + self._column.take(there))

    def action_to(self, here: Tensor, there: Tensor) -> Tensor:
        """Return the action that moves to a neighbour, or STOP when `there` is `here`."""
        return (F.embedding(here, self.neighbour) == there[..., None]).byte().argmax(-1)

    def adjacent(self, here: Tensor, there: Tensor) -> Tensor:
        """Return whether one action leads from `here` to `there`. Staying counts."""
        return (F.embedding(here, self.neighbour) == there[..., None]).any(-1)

    def toward(self, here: Tensor, goal: Tensor) -> Tensor:
        """Return the next node on the shortest path to the goal, or the goal itself once there."""
        options = F.embedding(here, self.neighbour)
        by_way_of = F.embedding(here, self._edge_lengths) + self.distance(options, goal[..., None])
        return options.take_along_dim(by_way_of.argmin(-1, keepdim=True), -1).squeeze(-1).where(here != goal, goal)

    def path_to_first(self, start: int, goals: Sequence[int]) -> list[int]:
        """Return the shortest path to the first of the goals that can be reached."""
        here, ends = torch.tensor([start], device=self.device), torch.tensor(goals, device=self.device)
        goal = ends[self.distance(here, ends).isfinite()][:1]
        path = [start]
        while here != goal:
            here = self.toward(here, goal)
            path.append(int(here))
        return path


def _distances(scan: Scan) -> np.ndarray:
    here, there = scan.edges.nonzero()
    lengths = np.linalg.norm(scan.positions[here] - scan.positions[there], axis=1)
    return dijkstra(csr_array((lengths, (here, there)), shape=scan.edges.shape))


def _simulator_order(here: Tensor, heading: Tensor, elevation: Tensor) -> Tensor:
    """Sort edges by node, then by the first downward view that sees the neighbour, then by nearness to that view."""
    aside = geometry.wrap(heading[:, None] - geometry.view_heading(torch.arange(geometry.HEADINGS, device=here.device)))
    first = (aside.abs() <= _HALF_FIELD_OF_VIEW).byte().argmax(1)
    nearness = torch.hypot(aside.gather(1, first[:, None])[:, 0], elevation + geometry.TURN).argsort(stable=True)
    return nearness[(here * geometry.HEADINGS + first)[nearness].argsort(stable=True)]
