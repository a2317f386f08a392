"""The rewards of the papers' agents, for a whole trajectory at once."""

from typing import Literal

import torch
from torch import Tensor

from waykeep.data.batches import Batch
from waykeep.rollout.trajectory import Trajectory
from waykeep.world.graph import Graph
from waykeep.world.paths import SUCCESS_RADIUS, distance_to_nearest, running_ndtw

# distance: EnvDrop on R2R. overshoot: EnvDrop on RxR. fidelity: VLN-BERT and HAMT. goal-room: HAMT on NDH.
Reward = Literal["distance", "overshoot", "fidelity", "goal-room"]


def rewards(graph: Graph, batch: Batch, trajectory: Trajectory, kind: Reward) -> Tensor:
    """Return the reward of each step as [episodes, steps], 0 where not live."""
    reference = batch.paths(graph)
    if kind == "goal-room":
        distance = distance_to_nearest(graph, trajectory.nodes, batch.goals(graph))
    else:
        distance = graph.distance(trajectory.nodes, reference.nodes[:, -1:])
    before, after = distance[:, :-1], distance[:, 1:]
    arrived = before == 0 if kind == "goal-room" else before < SUCCESS_RADIUS
    for_move, for_stop = (before - after).sign(), torch.where(arrived, 2.0, -2.0)
    if kind in ("overshoot", "fidelity"):
        for_move -= 2 * (1 - before).where((before <= 1) & (after > before), 0.0)
    if kind == "fidelity":
        ndtw = running_ndtw(graph, trajectory.nodes, reference)
        for_move += ndtw.diff(dim=1)
        for_stop = for_stop + 2 * ndtw[:, :-1] * arrived
    return (for_move.where(trajectory.moved, for_stop) * trajectory.live).float()
