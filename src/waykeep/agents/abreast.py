"""Several agents that walk in one batch, each on rows of its own."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import torch
from torch import Tensor

from waykeep.agents.agent import Agent, Decision, Memory, select
from waykeep.world.simulator import Observation


@dataclass(frozen=True)
class _Party:
    """One agent's part of the batch. It is no tuple, so the rollout leaves it whole and `advance` narrows it."""

    agent: Agent
    episodes: list[int]  # those still walking, by their places in the batch as it began
    memory: Memory


_Memory = tuple[Tensor, list[_Party]]  # each row's place in the batch as it began, and the parties in the rows' order


class Abreast(Agent):
    """`agents` names each row's agent. Neighbouring rows with the same one share its forward pass."""

    def __init__(self, agents: Sequence[Agent], device: torch.device) -> None:
        super().__init__()
        self._parties = [(agent, list(rows)) for agent, rows in groupby(range(len(agents)), agents.__getitem__)]
        self._episodes = torch.arange(len(agents), device=device)

    def begin(self, instructions: Sequence[str]) -> _Memory:
        return self._episodes, [
            _Party(agent, rows, agent.begin([instructions[row] for row in rows])) for agent, rows in self._parties
        ]

    def decide(self, memory: _Memory, observation: Observation) -> Decision:
        episodes, parties = memory
        sizes = [len(party.episodes) for party in parties]
        sights = map(Observation._make, zip(*(field.split(sizes) for field in observation), strict=True))
        decisions = [party.agent.decide(party.memory, seen) for party, seen in zip(parties, sights, strict=True)]
        logits, states, memories = zip(*decisions, strict=True)
        parties = [replace(party, memory=own) for party, own in zip(parties, memories, strict=True)]
        return Decision(torch.cat(logits), torch.cat(states), (episodes, parties))

    def advance(self, memory: _Memory, action: Tensor) -> _Memory:
        episodes, parties = memory
        walking, moved = [*range(len(episodes))] if len(episodes) == len(self._episodes) else episodes.tolist(), []
        for party in parties:
            rows = slice(bisect_left(walking, party.episodes[0]), bisect_left(walking, party.episodes[-1] + 1))
            if left := walking[rows]:
                own = party.memory
                if left != party.episodes:
                    own = select(own, episodes.new_tensor([bisect_left(party.episodes, each) for each in left]))
                moved.append(_Party(party.agent, left, party.agent.advance(own, action[rows])))
        return episodes, moved
