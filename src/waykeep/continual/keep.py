"""Keep: average the weights over the whole stream, mirror episodes, and replay a memory that covers the most ground."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from waykeep.continual.randr import RandR
from waykeep.data.episodes import Episode
from waykeep.settings import Options, Weight


class KeepOptions(Options, kw_only=True):
    replay_weight: Weight = 0.6


def by_coverage(episodes: Sequence[Episode]) -> Iterator[Episode]:
    """Yield next the episode whose viewpoints are worth most. A viewpoint's worth halves each time it is taken."""
    places = [[(episode.scan, viewpoint) for viewpoint in dict.fromkeys(episode.path)] for episode in episodes]
    taken = Counter[tuple[str, str]]()
    queue = sorted((-float(len(own)), index) for index, own in enumerate(places))
    while queue:  # worth only falls, so just the head of the queue needs a fresh figure
        promised, index = heapq.heappop(queue)
        worth = sum(0.5 ** taken[place] for place in places[index])
        if worth < -promised:
            heapq.heappush(queue, (-worth, index))
        else:
            taken.update(places[index])
            yield episodes[index]


class Keep(RandR):
    """The learning weights swing toward each new domain, and their mean keeps what the swings have in common."""

    options_type = KeepOptions
    train_defaults = {"average": True, "mirror": True}

    def end_domain(self, episodes: Sequence[Episode]) -> None:
        self.memory.admit(list(islice(by_coverage(self.shuffled(episodes)), self.memory.capacity)))
