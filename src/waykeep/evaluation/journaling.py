"""Making the journal of some walks."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from waykeep.data.episodes import Episode
from waykeep.evaluation.journal import Journal, Place, Task, Walked
from waykeep.rollout.walks import Walk
from waykeep.world.graph import Graph


def journal(
    graph: Graph, episodes: Sequence[Episode], walks: Sequence[Walk | list[int]], domains: Sequence[str] = ()
) -> Journal:
    """Return the record of some walks. Another tool's walks are bare lists of nodes."""
    firsts = {scan: next(iter(nodes.values())) for scan, nodes in graph.nodes.items()}
    tasks = [
        Task(e.id, e.scan, domain, e.instruction, e.heading, [graph.nodes[e.scan][v] - firsts[e.scan] for v in e.path])
        for e, domain in zip(episodes, domains or [""] * len(episodes), strict=True)
    ]
    ends = [(walk.nodes if isinstance(walk, Walk) else walk)[-1] for walk in walks]
    goals = [graph.nodes[episode.scan][episode.path[-1]] for episode in episodes]
    errors = (np.floor(100 * graph.distance(np.array(ends), np.array(goals))) / 100).tolist()
    walked = {
        episode.id: _walked(walk, firsts[episode.scan], error if episode.goals else None)
        for episode, walk, error in zip(episodes, walks, errors, strict=True)
    }
    return Journal(
        walks=walked, places={scan: _place(graph, scan) for scan in {e.scan: 0 for e in episodes}}, tasks=tasks
    )


def _walked(walk: Walk | list[int], first: int, error: float | None) -> Walked:
    if not isinstance(walk, Walk):
        return Walked([node - first for node in walk], error, [])
    odds, counts = (1000 * softmax(walk.logits, 1)).round().astype(int).tolist(), np.isfinite(walk.logits).sum(1)
    return Walked(
        [node - first for node in walk.nodes], error, [step[:count] for step, count in zip(odds, counts, strict=True)]
    )


def _place(graph: Graph, scan: str) -> Place:
    nodes = list(graph.nodes[scan].values())
    rows = zip((graph.neighbour[nodes] - nodes[0]).tolist(), graph.degree[nodes].tolist(), strict=True)
    positions = graph.positions[nodes].round(decimals=2).tolist()
    return Place(list(graph.nodes[scan]), positions, [row[:degree] for row, degree in rows])
