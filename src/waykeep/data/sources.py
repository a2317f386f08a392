"""Streams of batches. A batch depends only on the update it is for, so resuming a stream needs no saved state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol

import numpy as np
from msgspec import structs

from waykeep import team
from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.seeds import stream
from waykeep.world.graph import Graph


class Source(Protocol):
    def draw(self, update: int, part: int) -> Batch:
        """Return an update's batch. Each objective of the update takes its own `part`."""


@lru_cache(maxsize=16)
def _order(size: int, *purpose: int) -> np.ndarray:
    return stream("order", *purpose).permutation(size)


@dataclass(frozen=True)
class Shuffled:
    """Every episode once in each epoch, in a new order each time."""

    episodes: Sequence[Episode]
    batch_size: int
    seed: int

    def draw(self, update: int, part: int) -> Batch:
        size, first = len(self.episodes), update * self.batch_size
        places = (divmod(place, size) for place in range(first, first + self.batch_size))
        return Batch.of([self.episodes[_order(size, self.seed, part, epoch)[index]] for epoch, index in places])


@dataclass(frozen=True)
class Alternating:
    """Several sources taking updates in turn, as human and PREVALENT instructions do."""

    sources: Sequence[Source]

    def draw(self, update: int, part: int) -> Batch:
        turn, source = divmod(update, len(self.sources))
        return self.sources[source].draw(turn, part)


@dataclass(frozen=True)
class Shared:
    """This process's rows of another source's batches."""

    source: Source

    def draw(self, update: int, part: int) -> Batch:
        return self.source.draw(update, part)[team.rank() :: team.size()]


@dataclass(frozen=True)
class DialoguePaths:
    """NDH episodes with their reference drawn anew each time; see `draw_dialogue_paths`."""

    source: Source
    graph: Graph
    seed: int

    def draw(self, update: int, part: int) -> Batch:
        batch = self.source.draw(update, part)
        drawn = draw_dialogue_paths(batch.episodes, self.graph, stream(self.seed, "paths", update, part))
        return replace(batch, episodes=tuple(drawn))


def draw_dialogue_paths(episodes: Sequence[Episode], graph: Graph, random: np.random.Generator) -> list[Episode]:
    """Apply HAMT's rule: a fair coin picks the human's whole remaining walk, or the shortest path to a random goal."""

    def draw(episode: Episode) -> tuple[str, ...]:
        if random.random() < 0.5:
            return episode.human_walk
        node_of = graph.nodes[episode.scan]
        goals = [node_of[goal] for goal in random.permutation(episode.goals)]
        return tuple(graph.viewpoints[node][1] for node in graph.path_to_first(node_of[episode.path[0]], goals))

    return [structs.replace(episode, path=draw(episode)) if episode.human_walk else episode for episode in episodes]
