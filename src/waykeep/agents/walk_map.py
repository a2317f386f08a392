"""An agent's map of its own walk: the viewpoints that it has stood on or seen, placed by its own odometry."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from waykeep.world.simulator import Observation

CANDIDATE_MARKS, WALK_MARKS = 10, 8

_SAME_PLACE = 0.02  # metres


class WalkMap(NamedTuple):
    """Each row lists its sightings in turn, the start first, so a viewpoint appears once for each time it was seen."""

    places: Tensor  # [rows, sightings, 3], metres from the start; far away for padding
    routes: Tensor  # [rows, sightings], the length of the shortest known way there from the start
    stood: Tensor  # [rows, sightings], 1 where the agent went
    here: Tensor  # [rows, 1], the sighting that it stands on
    walked: Tensor  # [rows, 2], metres and moves so far
    latest: int = 0  # the first sighting of the last look around

    @classmethod
    def blank(cls, rows: int, device: torch.device) -> "WalkMap":
        zeros = torch.zeros(rows, 3, device=device)
        return cls(zeros[:, None], zeros[:, :1], zeros[:, :1] + 1, zeros[:, :1].long(), zeros[:, :2])

    def look(self, observation: Observation) -> tuple["WalkMap", Tensor, Tensor]:
        """Return the map with the candidates on it, what it says of each of them, and what it says of the walk."""
        offsets, is_stop = observation.candidate_offsets, ~observation.valid.roll(-1, 1)
        is_stop[:, -1] = True
        position, route = self.places.take_along_dim(self.here[..., None], 1), self.routes.gather(1, self.here)
        places, lengths = position + offsets, offsets.norm(dim=2)
        same = torch.cdist(places, self.places, p=1) < _SAME_PLACE  # [rows, candidates, sightings]
        known = self.routes[:, None].where(same, math.inf).amin(2)
        routes, visits = torch.minimum(known, route + lengths), (self.stood[:, None] * same).sum(2)
        away, is_move = position.norm(dim=2), ~is_stop
        candidates = [
            *(is_move * mark for mark in (visits.clamp(max=2), known.isfinite(), same[..., self.latest :].any(2))),
            (route + lengths - routes).clamp(max=6) / 3,  # how much shorter another known way there is
            (places.norm(dim=2) - away) / 2,
            (places.norm(dim=2) - away) / (lengths + 0.1),
            lengths / 2,
            lengths.square().clamp(max=36) / 12,
            offsets[..., 2],
            is_stop,
        ]
        metres, moves = self.walked.split(1, 1)
        fresh = (is_move & known.isinf()).sum(1, keepdim=True)
        walk = [
            route / 8,
            away / 8,
            (metres - route) / 8,
            moves / 5,
            moves >= 4,
            position[..., 2] / 2,
            fresh / 3,
            fresh == 0,
        ]
        grown = self._replace(
            places=torch.cat([self.places, places.where(is_move[..., None], 1e6)], 1),
            routes=torch.cat([self.routes, routes], 1),
            stood=torch.cat([self.stood, torch.zeros_like(routes)], 1),
            latest=self.places.shape[1],
        )
        return grown, torch.stack(candidates, 2), torch.cat(walk, 1)

    def move(self, action: Tensor) -> "WalkMap":
        here = self.latest + action[:, None]
        before, after = (self.places.take_along_dim(index[..., None], 1) for index in (self.here, here))
        gone = torch.cat([(after - before).norm(dim=2), torch.ones_like(before[..., 0])], 1)
        return self._replace(here=here, stood=self.stood.scatter(1, here, 1.0), walked=self.walked + gone)
