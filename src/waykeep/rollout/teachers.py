"""What an agent should do, wherever it stands."""

from typing import Literal

import numpy as np

from waykeep.world.graph import Graph
from waykeep.world.paths import Paths

# shortest: head for the path's end. rejoin: from a node of the path go to its next one, and from any other head for
# the end. reference: take the path's nodes in turn, revisits included; it has no advice for an agent that strays.
Teacher = Literal["shortest", "rejoin", "reference"]


def advice(graph: Graph, reference: Paths, nodes: np.ndarray, teacher: Teacher) -> np.ndarray:
    """Return the node to go to from each of `nodes` [episodes, n]: the same node to stop.

    The reference teacher advises as "rejoin" does, since time says nothing once the agent has chosen its own way.
    """
    goal = reference.nodes[:, -1:]
    shortest = graph.toward(nodes, goal)
    if teacher == "shortest":
        return shortest
    matches = nodes[..., None] == reference.nodes[:, None]
    following = np.take_along_axis(reference.nodes, np.minimum(matches.argmax(2) + 1, matches.shape[2] - 1), 1)
    return np.where(matches.any(2) & (nodes != goal), following, shortest)


def teacher_actions(graph: Graph, reference: Paths, teacher: Teacher, steps: int) -> np.ndarray:
    """Return the actions [episodes, at most steps] of the teacher's own walk."""
    if teacher == "reference":
        nodes = np.hstack([reference.nodes, reference.nodes[:, -1:]])[:, : steps + 1]
    else:
        nodes = reference.nodes[:, :1]
        for _ in range(steps):
            nodes = np.hstack([nodes, advice(graph, reference, nodes[:, -1:], teacher)])
            if np.array_equal(nodes[:, -1], nodes[:, -2]):
                break
    return graph.action_to(nodes[:, :-1], nodes[:, 1:])
