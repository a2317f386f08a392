"""Evaluating a stream stage after stage, where several agents each try every episode."""

from collections.abc import Sequence
from functools import cache

from waykeep.agents.agent import Agent
from waykeep.data.episodes import Episode
from waykeep.evaluation.evaluate import Evaluation
from waykeep.rollout.walks import Walk, surest, walk_trials
from waykeep.weights import tensors_digest
from waykeep.world.simulator import World


class Trials:
    """A finished adapter never changes, so it walks each episode once in the whole run and not once in every stage."""

    def __init__(self, world: World, steps: int) -> None:
        self._world, self._steps = world, steps
        self._walks: dict[tuple[str, ...], dict[Episode, Walk]] = {}  # by an agent's weights

    def evaluate(self, agents: Sequence[Agent], episodes: Sequence[Episode]) -> Evaluation:
        digest = cache(tensors_digest)  # so that a shared backbone is read once
        keys = [tuple(map(digest, agent.state_dict(keep_vars=True).values())) for agent in agents]
        self._walks = {key: self._walks.get(key, {}) for key in keys}
        known = {agent: self._walks[key] for agent, key in zip(agents, keys, strict=True)}
        new = [(agent, episode) for agent in agents for episode in episodes if episode not in known[agent]]
        for (agent, episode), walk in zip(new, walk_trials(new, self._world, self._steps), strict=True):
            known[agent][episode] = walk
        trials = [[known[agent][episode] for episode in episodes] for agent in agents]
        return Evaluation(self._world.graph, episodes, trials, surest(trials))
