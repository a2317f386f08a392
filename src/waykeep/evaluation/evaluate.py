"""Walking a split with deployed agents, and scoring the walks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from waykeep.agents.agent import Agent
from waykeep.data.episodes import Episode
from waykeep.evaluation.metrics import SplLength, episode_scores
from waykeep.evaluation.submissions import submission
from waykeep.rollout.walks import Walk, surest, walk_trials
from waykeep.world.graph import Graph
from waykeep.world.paths import Paths, padded
from waykeep.world.simulator import World


@dataclass(frozen=True)
class Evaluation:
    graph: Graph
    episodes: Sequence[Episode]
    trials: list[list[Walk]]  # [agent][episode]
    chosen: list[int]  # the agent whose walk counts, for each episode

    @property
    def walks(self) -> list[Walk]:
        return [self.trials[agent][episode] for episode, agent in enumerate(self.chosen)]

    def scores(self, spl_length: SplLength = "shortest") -> dict[str, np.ndarray]:
        walks = Paths(*padded([walk.nodes for walk in self.walks]))
        return episode_scores(self.graph, self.episodes, walks, spl_length)

    def submission(self) -> list[dict[str, Any]]:
        walks = self.walks
        return submission(self.graph, self.episodes, [walk.nodes for walk in walks], [walk.views for walk in walks])


def evaluate(agents: Sequence[Agent], world: World, episodes: Sequence[Episode], steps: int) -> Evaluation:
    """Walk greedily. With several agents, each tries every episode and the surest one's walk counts."""
    walks = iter(walk_trials(list(product(agents, episodes)), world, steps))
    trials = [list(islice(walks, len(episodes))) for _ in agents]
    return Evaluation(world.graph, episodes, trials, surest(trials))
