"""Evaluating a stream stage after stage, where several agents each try every episode."""

from collections.abc import Sequence

from waykeep.agents.agent import Agent
from waykeep.data.domains import Domain
from waykeep.evaluation.evaluate import Evaluation
from waykeep.rollout.walks import Walk, surest, walk_all
from waykeep.weights import weights_digest
from waykeep.world.simulator import World


class Trials:
    """A finished adapter never changes, so it walks each domain once in the whole run and not once in every stage."""

    def __init__(self, world: World, steps: int) -> None:
        self._world, self._steps = world, steps
        self._walks: dict[tuple[str, str], list[Walk]] = {}  # by an agent's weights and a domain's name

    def evaluate(self, agents: Sequence[Agent], domains: Sequence[Domain]) -> Evaluation:
        digests = [weights_digest(agent) for agent in agents]
        known = {key: walks for key, walks in self._walks.items() if key[0] in digests}
        for digest, agent in zip(digests, agents, strict=True):
            for domain in domains:
                if (digest, domain.name) not in known:
                    known[digest, domain.name] = walk_all(agent, self._world, domain.val, self._steps)
        self._walks, episodes = known, [episode for domain in domains for episode in domain.val]
        trials = [[walk for domain in domains for walk in known[digest, domain.name]] for digest in digests]
        return Evaluation(self._world.graph, episodes, trials, surest(trials))
