"""One instruction with its path."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from waykeep.errors import InputError
from waykeep.world.atlas import Atlas
from waykeep.world.paths import Paths, distance_to_nearest, padded

Task = Literal["r2r", "rxr", "ndh"]

LONGEST_WALK = 2000  # viewpoints, turns aside


class Episode(msgspec.Struct, frozen=True, gc=False):
    id: str
    task: Task
    scan: str
    instruction: str
    heading: float
    path: tuple[str, ...]  # the reference; only the start in a test split
    goals: tuple[str, ...]  # the path's end, or NDH's goal room; empty in a test split
    group: str  # shared by the episodes of one path or dialogue, which are held out together
    file: str = ""
    language: str = "en"
    human_walk: tuple[str, ...] = ()  # NDH: the player's walk from here to the end of the game

    @property
    def place(self) -> str:
        return f"{self.file}, episode {self.id}"


def locate(atlas: Atlas, episodes: Sequence[Episode], viewpoints: Sequence[Sequence[str]]) -> Paths:
    """Return the nodes of some viewpoints in each episode's scan."""
    nodes = []
    for episode, names in zip(episodes, viewpoints, strict=True):
        node_of = atlas.nodes[episode.scan]
        if len(names) > LONGEST_WALK:
            raise InputError(
                f"{episode.place}: it visits {len(names):,} viewpoints, and a walk may visit {LONGEST_WALK:,}."
            )
        try:
            nodes.append([node_of[name] for name in names])
        except KeyError as error:
            raise InputError(
                f"{episode.place}: viewpoint {error.args[0]} is not in the navigation graph of scan {episode.scan}."
            ) from None
    return Paths(*padded(nodes))


def check_edges(atlas: Atlas, episodes: Sequence[Episode], paths: Paths) -> None:
    """Refuse paths that jump between viewpoints with no edge."""
    for row, step in np.argwhere(~atlas.adjacent(paths.nodes[:, :-1], paths.nodes[:, 1:]))[:1].tolist():
        here, there = (atlas.viewpoints[node][1] for node in paths.nodes[row, step : step + 2])
        raise InputError(
            f"{episodes[row].place}: it jumps from {here} to {there}, which are not neighbours. "
            "List every viewpoint on the way."
        )


def check_episodes(atlas: Atlas, episodes: Sequence[Episode]) -> None:
    """Refuse, before any work is spent, episodes that cannot be walked in this graph."""
    for first in range(0, len(episodes), 10_000):
        chunk = episodes[first : first + 10_000]
        paths = locate(atlas, chunk, [episode.path for episode in chunk])
        check_edges(atlas, chunk, paths)
        check_edges(atlas, chunk, locate(atlas, chunk, [episode.human_walk or episode.path[:1] for episode in chunk]))
        goals = locate(atlas, chunk, [episode.goals or episode.path for episode in chunk])
        for row in np.flatnonzero(np.isinf(distance_to_nearest(atlas, paths.nodes[:, :1], goals))).tolist():
            raise InputError(f"{chunk[row].place}: no edges lead from its start to any of its goals.")
