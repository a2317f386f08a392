"""Agents' walks for any number of episodes, with dropout off and no gradients."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch

from waykeep import team
from waykeep.agents.abreast import Abreast
from waykeep.agents.agent import Agent
from waykeep.agents.linear import steady_weights
from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.progress import track
from waykeep.rollout.loop import rollout
from waykeep.rollout.teachers import Teacher
from waykeep.rollout.trajectory import action_perplexity
from waykeep.world.simulator import World

_PARAMETERS_PER_BATCH = 4e9  # small agents need large batches to be quick, and large agents small ones to fit


class Walk(NamedTuple):
    nodes: list[int]  # the start first
    views: list[int]
    actions: list[int]  # STOP last, unless the walk timed out
    logits: np.ndarray  # [actions, candidates], −∞ after STOP
    perplexity: float


def walk_all(
    agent: Agent,
    world: World,
    episodes: Sequence[Episode],
    steps: int,
    choose: Literal["greedy", "teacher"] = "greedy",
    teacher: Teacher = "reference",
) -> list[Walk]:
    return walk_trials([(agent, episode) for episode in episodes], world, steps, choose, teacher)


@torch.inference_mode()
@steady_weights()
def walk_trials(
    trials: Sequence[tuple[Agent, Episode]],
    world: World,
    steps: int,
    choose: Literal["greedy", "teacher"] = "greedy",
    teacher: Teacher = "reference",
) -> list[Walk]:
    """Return each agent's walk of the episode beside it. Agents of one design share batches."""
    ranks = {agent.eval(): rank for rank, agent in enumerate(dict.fromkeys(agent for agent, _ in trials))}
    parameters = sum(p.numel() for p in trials[0][0].parameters()) if trials else 0
    room = _PARAMETERS_PER_BATCH * (1 if world.graph.device.type == "cpu" else 4)
    size = int(np.clip(room / max(1, parameters), 16, 256))
    places = [(ranks[agent], len(episode.instruction)) for agent, episode in trials]
    order, walks = sorted(range(len(trials)), key=places.__getitem__), {}
    for first in track(team.share(range(0, len(trials), size)), "Walking"):
        chosen = order[first : first + size]
        agents, episodes = zip(*(trials[index] for index in chosen), strict=True)
        agent = agents[0] if agents[0] is agents[-1] else Abreast(agents, world.graph.device)
        walked = rollout(agent, world, Batch.of(episodes), choose, steps, teacher=teacher)
        nodes, views, actions = walked.nodes.tolist(), walked.views.tolist(), walked.actions.tolist()
        logits, perplexity = walked.logits.cpu().numpy(), action_perplexity(walked).tolist()
        counts = zip(chosen, (walked.moved.sum(1) + 1).tolist(), walked.live.sum(1).tolist(), strict=True)
        for row, (index, visited, taken) in enumerate(counts):
            walks[index] = Walk(
                nodes[row][:visited], views[row][:visited], actions[row][:taken], logits[row, :taken], perplexity[row]
            )
    walks = {index: walk for part in team.reunite([walks]) for index, walk in part.items()}
    return [walks[index] for index in range(len(trials))]


def surest(trials: Sequence[Sequence[Walk]]) -> list[int]:
    """Return, for each episode, which agent's trial walk had the lowest action perplexity."""
    return np.argmin([[walk.perplexity for walk in walks] for walks in trials], 0).tolist()
