"""Perplexity Replay: keep the episodes that the agent was least sure of just after learning them (CVLN §4.1)."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from waykeep.continual.randr import RandR
from waykeep.data.episodes import Episode
from waykeep.settings import Options, Weight


class PerpROptions(Options, kw_only=True):
    replay_weight: Weight = 1.0
    actions: Literal["greedy", "teacher"] = "greedy"  # the teacher's measure error, not uncertainty


class PerpR(RandR):
    options_type = PerpROptions
    keeps_highest = True

    def end_domain(self, episodes: Sequence[Episode]) -> None:
        perplexity = np.array([walk.perplexity for walk in self.learner.walks(episodes, self.options.actions)])
        ids = np.array([episode.id for episode in episodes])
        order = np.lexsort((ids, -perplexity if self.keeps_highest else perplexity))
        self.memory.admit([episodes[index] for index in order])


class PerpRReversed(PerpR):
    """The paper's ablation: keep the episodes that the agent was surest of."""

    keeps_highest = False
