"""Batches of node sequences, and how closely one follows another."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from waykeep.world.atlas import Atlas

SUCCESS_RADIUS = 3.0  # metres


def padded(sequences: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the sequences as [sequences, longest], short ones repeating their last item, and their sizes."""
    sizes = np.fromiter(map(len, sequences), np.int64, len(sequences))
    flat = np.fromiter(chain.from_iterable(sequences), np.int64)
    starts = sizes.cumsum() - sizes
    offsets = np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
    return flat[starts[:, None] + offsets], sizes


class Paths(NamedTuple):
    """Short paths are padded with their last node, which changes neither their end nor their length in metres."""

    nodes: np.ndarray  # [paths, longest]
    sizes: np.ndarray  # [paths]

    @property
    def real(self) -> np.ndarray:
        return np.arange(self.nodes.shape[1]) < self.sizes[:, None]

    def metres(self, atlas: Atlas) -> np.ndarray:
        return atlas.distance(self.nodes[:, :-1], self.nodes[:, 1:]).sum(1)


def distance_to_nearest(atlas: Atlas, nodes: np.ndarray, goals: Paths) -> np.ndarray:
    """Return the distance from each of nodes [paths, n] to the nearest of that row's goals."""
    return atlas.distance(nodes[:, :, None], goals.nodes[:, None, :]).min(2)


def running_ndtw(atlas: Atlas, walked: np.ndarray, reference: Paths) -> np.ndarray:
    """Return the nDTW, from 0 to 1, of every prefix of the walks [paths, nodes] against the whole reference."""
    costs = atlas.distance(walked.T[:, None], reference.nodes.T)  # [walked nodes, reference nodes, paths]
    warped = costs.cumsum(1)
    for entering, above, row in zip(costs[1:], warped[:-1], warped[1:], strict=True):
        entering[0] += above[0]
        entering[1:] += np.minimum(above[1:], above[:-1])
        # D(i, j) is the best way to enter row i at some k ≤ j and then run along it: a running minimum.
        row += np.minimum.accumulate(entering - row)
    whole = warped[:, reference.sizes - 1, np.arange(len(walked))].T
    scale = SUCCESS_RADIUS * reference.sizes[:, None]
    return np.exp(-whole / scale)
