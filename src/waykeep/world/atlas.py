"""The viewpoints of many scans as integer nodes, with their edges and shortest distances."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from waykeep.world.scans import Scan


class Atlas:
    """All that checking and scoring a walk takes. It is NumPy, so that scoring does not wait for torch to import."""

    def __init__(self, scans: Sequence[Scan]) -> None:
        self.viewpoints = [(scan.name, viewpoint) for scan in scans for viewpoint in scan.viewpoints]
        sizes = np.array([len(scan.viewpoints) for scan in scans])
        firsts = sizes.cumsum() - sizes
        self.nodes = {
            scan.name: {viewpoint: first + i for i, viewpoint in enumerate(scan.viewpoints)}
            for scan, first in zip(scans, firsts.tolist(), strict=True)
        }

        # Each scan's pairs are a square block of one flat array, so memory grows with the number of scans.
        self._column = np.arange(sizes.sum()) - firsts.repeat(sizes)
        self._row = ((sizes**2).cumsum() - sizes**2).repeat(sizes) + self._column * sizes.repeat(sizes)
        self._distances = np.concatenate([_distances(scan).ravel() for scan in scans])
        self._edges = np.concatenate([scan.edges.ravel() for scan in scans])

    def distance(self, here: np.ndarray, there: np.ndarray) -> np.ndarray:
        """Return the shortest distance in metres between nodes of one scan. The shapes broadcast."""
        return self._distances[self._row[here] + self._column[there]]

    def adjacent(self, here: np.ndarray, there: np.ndarray) -> np.ndarray:
        """Return whether one action leads from `here` to `there`. Staying counts."""
        return self._edges[self._row[here] + self._column[there]] | (here == there)


def _distances(scan: Scan) -> np.ndarray:
    here, there = scan.edges.nonzero()
    lengths = np.linalg.norm(scan.positions[here] - scan.positions[there], axis=1)
    return dijkstra(csr_array((lengths, (here, there)), shape=scan.edges.shape))
