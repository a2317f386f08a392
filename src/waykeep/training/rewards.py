"""The rewards of the papers' agents, for a whole trajectory at once."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from waykeep.data.batches import Batch
from waykeep.rollout.trajectory import Trajectory
from waykeep.world.atlas import Atlas
from waykeep.world.paths import SUCCESS_RADIUS, distance_to_nearest, running_ndtw

# distance: EnvDrop on R2R. overshoot: EnvDrop on RxR. fidelity: VLN-BERT and HAMT. goal-room: HAMT on NDH.
Reward = Literal["distance", "overshoot", "fidelity", "goal-room"]


def rewards(atlas: Atlas, batch: Batch, trajectory: Trajectory, kind: Reward) -> Tensor:
    """Return the reward of each step as [episodes, steps], 0 where not live."""
    nodes, reference = trajectory.nodes.cpu().numpy(), batch.paths(atlas)
    if kind == "goal-room":
        distance = distance_to_nearest(atlas, nodes, batch.goals(atlas))
    else:
        distance = atlas.distance(nodes, reference.nodes[:, -1:])
    before, after = distance[:, :-1], distance[:, 1:]
    arrived = before == 0 if kind == "goal-room" else before < SUCCESS_RADIUS
    for_move, for_stop = np.sign(before - after), np.where(arrived, 2.0, -2.0)
    if kind in ("overshoot", "fidelity"):
        for_move -= 2 * (1 - before) * ((before <= 1) & (after > before))
    if kind == "fidelity":
        ndtw = running_ndtw(atlas, nodes, reference)
        for_move += np.diff(ndtw)
        for_stop += 2 * ndtw[:, :-1] * arrived
    earned = np.where(np.diff(nodes) != 0, for_move, for_stop)
    return torch.tensor(earned, dtype=torch.float32, device=trajectory.live.device) * trajectory.live
