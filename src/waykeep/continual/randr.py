"""Random Replay: each update adds the objective on a batch from a random memory (CVLN Eq. 5)."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from waykeep.continual.method import Method
from waykeep.data.episodes import Episode
from waykeep.data.sources import Source
from waykeep.seeds import stream
from waykeep.settings import Options, Weight
from waykeep.training.objectives import Lessons

Reservoir = Literal["per-domain", "global"]


class RandROptions(Options, kw_only=True):
    replay_weight: Weight = 1.0
    reservoir: Reservoir = "per-domain"


class RandR(Method):
    options_type: type[Options] = RandROptions

    def memory_source(self) -> Source:
        return self.learner.source([entry.episode for entry in self.memory.kept], "memory")

    def replay(self) -> Lessons:
        weight = self.options.replay_weight
        return self.learner.lessons(self.memory_source(), "memory.", weight) if weight else {}

    def end_domain(self, episodes: Sequence[Episode]) -> None:
        if self.options.reservoir == "global":
            self.memory.offer(episodes, self._admission())
        else:
            self.memory.admit(self.shuffled(episodes))

    def shuffled(self, episodes: Sequence[Episode]) -> list[Episode]:
        return [episodes[index] for index in self._admission().permutation(len(episodes)).tolist()]

    def _admission(self) -> np.random.Generator:
        return stream(self.learner.seed, "admission", len(self.memory.shelves))
