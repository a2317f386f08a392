"""The moves that an agent can make at each node."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from waykeep.world import geometry
from waykeep.world.atlas import Atlas
from waykeep.world.scans import Scan, read_scans
from waykeep.world.viewpoints import HEADINGS

_HALF_FIELD_OF_VIEW = math.radians(40)  # the simulator's test for "this neighbour is in sight"


class Graph(Atlas):
    """An atlas with each node's candidates.

    An action indexes a node's candidates: its neighbours in the simulator's order, then STOP, whose index is the
    node's degree. The candidate tables are [nodes, largest degree + 1]; from STOP on, they lead to the node itself.
    They are on the device, for a rollout's steps. The methods plan routes in NumPy, where a few small lookups take
    less time than launching their kernels.
    """

    def __init__(self, scans: Sequence[Scan], device: torch.device | str = "cpu") -> None:
        super().__init__(scans)
        self.device = torch.device(device)
        positions = torch.from_numpy(np.concatenate([scan.positions for scan in scans]))
        edges = [np.argwhere(scan.edges) + self.nodes[scan.name][scan.viewpoints[0]] for scan in scans]
        self.positions = positions.to(device)
        self._tabulate_candidates(positions, *torch.from_numpy(np.concatenate(edges)).unbind(1))

    @classmethod
    def load(cls, data: Path, scans: Iterable[str], device: torch.device | str = "cpu") -> "Graph":
        return cls(read_scans(data, scans), device)

    def _tabulate_candidates(self, positions: Tensor, here: Tensor, there: Tensor) -> None:
        rounded = positions.float()  # as the simulator holds them; it shows on near-vertical edges
        heading, elevation = geometry.direction((rounded[there] - rounded[here]).double())
        order = _simulator_order(here, heading, elevation)
        here, there, heading, elevation = here[order], there[order], heading[order], elevation[order]

        degree = torch.bincount(here, minlength=len(positions))
        slot = torch.arange(len(here)) - (degree.cumsum(0) - degree)[here]
        itself = torch.arange(len(positions))[:, None].repeat(1, int(degree.max()) + 1)
        neighbour = itself.index_put((here, slot), there)

        def table(values: Tensor) -> Tensor:
            return values.new_zeros(itself.shape).index_put((here, slot), values).to(self.device)

        self.degree, self.neighbour = degree.to(self.device), neighbour.to(self.device)
        self.heading, self.elevation = table(heading), table(elevation)
        self.view = table(geometry.nearest_view(heading, elevation))
        self._options = neighbour.numpy()
        self._edge_lengths = np.where(neighbour != itself, self.distance(itself.numpy(), self._options), math.inf)

    def action_to(self, here: np.ndarray, there: np.ndarray) -> np.ndarray:
        """Return the action that moves to a neighbour, or STOP when `there` is `here`."""
        return (self._options[here] == there[..., None]).argmax(-1)

    def toward(self, here: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Return the next node on the shortest path to the goal, or the goal itself once there."""
        by_way_of = self._edge_lengths[here] + self.distance(self._options[here], goal[..., None])
        return np.where(here != goal, self._options[here, by_way_of.argmin(-1)], goal)

    def path_to_first(self, start: int, goals: Sequence[int]) -> list[int]:
        """Return the shortest path to the first of the goals that can be reached."""
        here, ends = np.array(start), np.array(goals)
        goal = ends[np.isfinite(self.distance(here, ends))][0]
        path = [start]
        while here != goal:
            here = self.toward(here, goal)
            path.append(int(here))
        return path


def _simulator_order(here: Tensor, heading: Tensor, elevation: Tensor) -> Tensor:
    """Sort edges by node, then by the first downward view that sees the neighbour, then by nearness to that view."""
    aside = geometry.wrap(heading[:, None] - geometry.view_heading(torch.arange(HEADINGS)))
    first = (aside.abs() <= _HALF_FIELD_OF_VIEW).byte().argmax(1)
    nearness = torch.hypot(aside.gather(1, first[:, None])[:, 0], elevation + geometry.TURN).argsort(stable=True)
    return nearness[(here * HEADINGS + first)[nearness].argsort(stable=True)]
