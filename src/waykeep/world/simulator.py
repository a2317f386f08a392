"""A batched simulator with no state of its own: poses go in, observations and new poses come out."""

import warnings
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.shapes import rows_of, shapes_are_fixed
from waykeep.world import geometry
from waykeep.world.features import ORIGINAL, FeatureStore
from waykeep.world.graph import Graph
from waykeep.world.viewpoints import VIEWS


class Pose(NamedTuple):
    node: Tensor  # [rows]
    view: Tensor  # [rows], the one faced


class Observation(NamedTuple):
    """What an agent sees. Headings are relative to the one it faces, and elevations are absolute.

    A row's candidates are its neighbours, then STOP at index `degree`. STOP and the padding after it are zeros.
    """

    views: Tensor  # [rows, 36, D]
    view_angles: Tensor  # [rows, 36, 4]
    candidates: Tensor  # [rows, K + 1, D]
    candidate_angles: Tensor  # [rows, K + 1, 4]
    candidate_offsets: Tensor  # [rows, K + 1, 3], metres along the world's axes
    candidate_views: Tensor  # [rows, K + 1]
    degree: Tensor  # [rows]
    valid: Tensor  # [rows, K + 1], true up to and including STOP
    facing: Tensor  # [rows], a view
    own_angle: Tensor  # [rows, 4], absolute


def move(graph: Graph, pose: Pose, action: Tensor) -> Pose:
    """Move to the chosen candidate and face its view. STOP changes nothing."""
    node, view = (rows_of(t, pose.node).gather(1, action[:, None])[:, 0] for t in (graph.neighbour, graph.view))
    return Pose(node, view.where(node != pose.node, pose.view))


class World:
    """A graph and what is seen from its nodes. With `blind`, every image feature is zero.

    `edits` names the variants to open besides the original. They need to cover only the scans that are trained in.
    """

    def __init__(self, graph: Graph, store: FeatureStore, edits: Sequence[str] = (), blind: bool = False) -> None:
        self.graph, self.variants, self.blind = graph, tuple(dict.fromkeys([ORIGINAL, *edits])), blind
        self._tables = [_near(store.table(variant), graph.device) for variant in self.variants]
        rows = (store.rows(graph.viewpoints, variant, whole=variant == ORIGINAL) for variant in self.variants)
        self._rows = [torch.tensor(own, device=graph.device) for own in rows]
        self.width = self._tables[0].shape[-1]
        self.is_on_device = all(table.device.type == graph.device.type for table in self._tables)

        views = torch.arange(VIEWS, device=graph.device)
        heading, elevation = geometry.view_heading(views), geometry.view_elevation(views)
        self._own_angles = geometry.angle_feature(heading, elevation)
        self._view_angles = geometry.angle_feature(heading - heading[:, None], elevation)  # [facing, 36, 4]
        self._slots = torch.arange(graph.neighbour.shape[1], device=graph.device)
        self._headings = heading[:, None]
        is_move = (self._slots < graph.degree[:, None])[..., None].float()
        angles = geometry.angle_feature(graph.heading, graph.elevation)  # `observe` turns the headings
        offsets = (graph.positions[graph.neighbour] - graph.positions[:, None]).float()
        self._candidates = graph.view, graph.heading, angles, offsets, is_move

    def observe(
        self, pose: Pose, variant: Tensor | None = None, scale: Tensor | None = None, sides: Tensor | None = None
    ) -> Observation:
        """Look around. `variant` [rows] indexes `self.variants`, and `scale` [rows, D] multiplies the image features.

        Where `sides` [rows] is −1, headings run the other way, as in a mirror.
        """
        graph, (node, facing) = self.graph, pose
        views = self._panoramas(node, variant)
        if scale is not None:
            views *= scale[:, None]
        degree = rows_of(graph.degree, node)
        slots = self._slots if shapes_are_fixed() else self._slots[: int(degree.max()) + 1]
        shown, heading, angles, offsets, is_move = (rows_of(t, node)[:, : len(slots)] for t in self._candidates)
        first_view = torch.arange(0, len(node) * VIEWS, VIEWS, device=graph.device)[:, None]
        candidates = F.embedding(first_view + shown, views.flatten(0, 1))
        heading = heading - rows_of(self._headings, facing)
        angles[..., 0], angles[..., 1] = heading.sin(), heading.cos()
        view_angles, own_angle = rows_of(self._view_angles, facing), rows_of(self._own_angles, facing)
        if sides is not None:
            signs = sides[:, None]
            for turned in angles, offsets, view_angles, own_angle[:, None]:
                turned.select(2, 0).mul_(signs)
        return Observation(
            views=views,
            view_angles=view_angles,
            candidates=candidates.mul_(is_move),
            candidate_angles=angles * is_move,
            candidate_offsets=offsets,
            candidate_views=shown,
            degree=degree,
            valid=slots <= degree[:, None],
            facing=facing,
            own_angle=own_angle,
        )

    def _panoramas(self, node: Tensor, variant: Tensor | None) -> Tensor:
        if self.blind:
            return torch.zeros(len(node), VIEWS, self.width, device=node.device)
        views = self._look_up(0, rows_of(self._rows[0], node))
        if variant is not None:
            for index in range(1, len(self._tables)):
                chosen, rows = variant == index, rows_of(self._rows[index], node)
                if shapes_are_fixed():
                    views = self._look_up(index, rows * chosen).where(chosen[:, None, None], views)
                else:
                    views[chosen] = self._look_up(index, rows[chosen])
        return views

    def _look_up(self, variant: int, rows: Tensor) -> Tensor:
        table = self._tables[variant]
        return rows_of(table, rows.to(table.device)).to(rows.device)


def _near(mapped: np.ndarray, device: torch.device) -> Tensor:
    """Return the table on the device, unless it would take half of a GPU's free memory. Then it stays on disk."""
    with warnings.catch_warnings(action="ignore"):  # torch warns of any read-only array
        table = torch.from_numpy(mapped)
    is_too_large = device.type == "cuda" and 2 * table.nbytes > torch.cuda.mem_get_info(device)[0]
    return table if is_too_large else table.to(device)


class JoinedWorld(World):
    """Several worlds on one graph with their features side by side, for agents that were trained on different ones."""

    def __init__(self, worlds: Sequence[World]) -> None:
        vars(self).update(vars(worlds[0]))
        self._worlds = worlds
        ends = list(accumulate(world.width for world in worlds))
        self.channels = [slice(end - world.width, end) for world, end in zip(worlds, ends, strict=True)]
        self.width = ends[-1]

    def _panoramas(self, node: Tensor, variant: Tensor | None) -> Tensor:
        return torch.cat([world._panoramas(node, variant) for world in self._worlds], 2)
