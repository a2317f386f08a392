"""Imitation, DAgger and A2C. Each sets a lesson: a batch, a way to walk it, and a way to grade the walk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from waykeep import team
from waykeep.agents.agent import Follower
from waykeep.data.batches import Batch
from waykeep.data.sources import Source
from waykeep.rollout.choices import Choose
from waykeep.rollout.teachers import Teacher, advice
from waykeep.rollout.trajectory import Trajectory
from waykeep.training.config import TrainConfig
from waykeep.training.rewards import Reward, rewards
from waykeep.world.graph import Graph

DISCOUNT = 0.9
ENTROPY_BONUS = 0.01


@dataclass(frozen=True)
class Lesson:
    batch: Batch
    choose: Choose
    loss: Callable[[Trajectory], Tensor]
    weight: float = 1.0


Lessons = dict[str, Lesson]


def imitation_loss(trajectory: Trajectory) -> Tensor:
    """Return the cross-entropy of the actions taken, summed over steps and averaged over episodes."""
    return -trajectory.log_probs.where(trajectory.live, 0.0).sum(1).mean()


def dagger_loss(graph: Graph, batch: Batch, teacher: Teacher, trajectory: Trajectory) -> Tensor:
    """Return the imitation loss of what the teacher would have done at each node of the agent's own walk."""
    visited = trajectory.nodes[:, :-1].cpu().numpy()
    advised = graph.action_to(visited, advice(graph, batch.paths(graph), visited, teacher))
    return imitation_loss(replace(trajectory, actions=torch.as_tensor(advised, device=graph.device)))


def a2c_loss(agent: Follower, graph: Graph, batch: Batch, reward: Reward, trajectory: Trajectory) -> Tensor:
    """Return the policy, value and entropy terms, averaged over live steps."""
    live, earned = trajectory.live, rewards(graph, batch, trajectory, reward)
    with torch.no_grad():
        future = agent.value(trajectory.states[:, -1]).where(trajectory.moved[:, -1], 0.0)  # 0 unless timed out
        steps = torch.arange(live.shape[1] + 1, device=live.device)
        discounts = (DISCOUNT ** (steps - steps[:-1, None]).clamp(min=0)).triu()  # [from, to]
        returns = (torch.cat([earned, future[:, None]], 1)[:, None] * discounts).sum(2)
    taken = live.nonzero(as_tuple=True)
    advantage = returns[taken] - agent.value(trajectory.states[taken])
    log_policy = trajectory.logits[taken].log_softmax(1)
    entropy = -(log_policy.exp() * log_policy.nan_to_num(neginf=0.0)).sum(1)
    terms = -advantage.detach() * trajectory.log_probs[taken] + advantage**2 / 2 - ENTROPY_BONUS * entropy
    return terms.sum() / team.mean(live.sum().float())


def lessons_from(source: Source, update: int, agent: Follower, graph: Graph, config: TrainConfig) -> Lessons:
    """Return the run's objective, with a batch of its own for each part."""
    lessons = {}
    if config.imitation:
        lessons["imitation"] = Lesson(source.draw(update, 0), "teacher", imitation_loss, config.imitation)
    if config.dagger:
        batch = source.draw(update, 1)
        lessons["dagger"] = Lesson(batch, "sample", partial(dagger_loss, graph, batch, config.teacher), config.dagger)
    if config.a2c:
        batch = source.draw(update, 2)
        lessons["a2c"] = Lesson(batch, "sample", partial(a2c_loss, agent, graph, batch, config.reward), config.a2c)
    return lessons
