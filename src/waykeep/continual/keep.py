"""Keep: average the weights over the whole stream, mirror episodes, and replay a memory that covers many paths."""

from collections import Counter
from collections.abc import Sequence

from waykeep.continual.randr import RandR
from waykeep.data.episodes import Episode
from waykeep.settings import Options, Weight


class KeepOptions(Options, kw_only=True):
    replay_weight: Weight = 0.3


class Keep(RandR):
    """The learning weights swing toward each new domain, and their mean keeps what the swings have in common."""

    options_type = KeepOptions
    train_defaults = {"average": True, "mirror": True}

    def end_domain(self, episodes: Sequence[Episode]) -> None:
        """Rank at random, but every path's first instruction before any path's second."""
        met, ranked = Counter[str](), []
        for episode in self.shuffled(episodes):
            met[episode.group] += 1
            ranked.append((met[episode.group], episode))
        self.memory.admit([episode for _, episode in sorted(ranked, key=lambda pair: pair[0])])
