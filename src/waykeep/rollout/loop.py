"""Walking a batch of episodes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.agents.agent import Agent, Decision, KnownWalk, Memory, select
from waykeep.agents.linear import steady_weights
from waykeep.data.batches import Batch
from waykeep.data.episodes import locate
from waykeep.rollout.choices import UNUSED, Choose, needs_agent, pick, sampling_noise, script
from waykeep.rollout.teachers import Teacher
from waykeep.rollout.trajectory import Trajectory
from waykeep.world.geometry import nearest_view
from waykeep.world.graph import Graph
from waykeep.world.simulator import Observation, Pose, World, move


class _Step(NamedTuple):
    rows: Tensor  # the episodes still walking
    pose: Pose  # before the action
    action: Tensor
    decision: Decision | None


def start_pose(graph: Graph, batch: Batch) -> Pose:
    starts = locate(graph, batch.episodes, [episode.path[:1] for episode in batch.episodes]).nodes[:, 0]
    headings = torch.tensor([episode.heading for episode in batch.episodes], dtype=torch.float64, device=starts.device)
    return Pose(starts, nearest_view(headings))


@steady_weights()
def rollout(
    agent: Agent,
    world: World,
    batch: Batch,
    choose: Choose = "greedy",
    steps: int = 15,
    *,
    teacher: Teacher = "reference",
    generator: torch.Generator | None = None,
    look_ahead: bool = False,
    one_pass: bool = True,
) -> Trajectory:
    """Walk every episode until it stops or has taken `steps` steps.

    `look_ahead` also records the state of episodes that time out, for the critic. If no action is left to the agent
    and `one_pass` holds, the walk is traced first and the agent scores all its steps at once.
    """
    cues = script(world.graph, batch, choose, steps, teacher)
    walker = _Walker.of(world, batch, cues)
    memory = agent.begin([episode.instruction for episode in batch.episodes])
    if one_pass and not look_ahead and not needs_agent(cues):
        taken, _ = walker.walk(None, None)
        if scored := agent.score_walk(memory, walker.known(taken)):
            return walker.trajectory(taken, [scored])
    noise = sampling_noise(cues, world.graph.neighbour.shape[1], generator)
    taken, ahead = walker.walk(agent, memory, noise, look_ahead)
    return walker.trajectory(taken, [step.decision for step in taken if step.decision], ahead)


def trace(world: World, batch: Batch, steps: int) -> KnownWalk:
    """Return what is seen and done along the batch's reference paths, with no agent."""
    walker = _Walker.of(world, batch, script(world.graph, batch, "teacher", steps))
    return walker.known(walker.walk(None, None)[0])


@dataclass(frozen=True)
class _Walker:
    world: World
    start: Pose
    cues: Tensor
    variant: Tensor | None  # [episodes, steps + 1]
    scale: Tensor | None
    sides: Tensor | None

    @classmethod
    def of(cls, world: World, batch: Batch, cues: Tensor) -> "_Walker":
        variant, numbers = None, [world.variants.index(name) for name in batch.variants]
        if any(numbers):
            variant = cues.new_tensor(numbers)[:, None].expand(-1, cues.shape[1] + 1)
            if batch.edited_at is not None:
                variant = variant * batch.edited_at[:, : variant.shape[1]].to(cues.device)
        scale, sides = (None if part is None else part.to(cues.device) for part in (batch.scale, batch.sides))
        return cls(world, start_pose(world.graph, batch), cues, variant, scale, sides)

    def observe(self, rows: Tensor, step: Tensor | int, pose: Pose) -> Observation:
        variant = None if self.variant is None else self.variant[rows, step]
        return self.world.observe(pose, variant, *select((self.scale, self.sides), rows))

    def walk(
        self, agent: Agent | None, memory: Memory, noise: Tensor | None = None, look_ahead: bool = False
    ) -> tuple[list[_Step], tuple[Tensor, Tensor] | None]:
        """Return the steps, and the rows and states of any look-ahead. With no agent, just follow the script."""
        rows, pose, taken = torch.arange(len(self.cues), device=self.cues.device), self.start, []
        for number, cue in enumerate(self.cues.T, 1):
            action, decision = cue[rows], None
            if agent is not None:
                logits, state, memory = agent.decide(memory, self.observe(rows, number - 1, pose))
                action = pick(action, logits, None if noise is None else noise[rows, number - 1])
                decision = Decision(logits, state)
            taken.append(_Step(rows, pose, action, decision))
            going = ((action >= 0) & (action < self.world.graph.degree[pose.node])).nonzero()[:, 0]
            if not len(going) or (number == self.cues.shape[1] and not look_ahead):
                return taken, None
            if len(going) < len(rows):
                rows, pose, action, memory = select((rows, pose, action, memory), going)
            pose = move(self.world.graph, pose, action)
            if agent is not None:
                memory = agent.advance(memory, action)
        assert agent is not None
        with torch.no_grad():
            return taken, (rows, agent.decide(memory, self.observe(rows, number, pose)).state)

    def known(self, taken: list[_Step]) -> KnownWalk:
        places, pose, action, live = self._joined(taken)
        return KnownWalk(self.observe(*places, pose), action, live)

    def trajectory(
        self, taken: list[_Step], decisions: list[Decision], ahead: tuple[Tensor, Tensor] | None = None
    ) -> Trajectory:
        places, pose, action, live = self._joined(taken)
        episodes, steps = live.shape
        if (self.cues[places] == UNUSED).any():
            raise ValueError("the given actions end before STOP and before the step limit")

        def spread(rows: Tensor, length: int = steps) -> Tensor:
            return rows.new_zeros(episodes, length, *rows.shape[1:]).index_put_(places, rows)

        width = self.world.graph.neighbour.shape[1]
        logits = torch.cat([F.pad(d.logits, (0, width - d.logits.shape[1]), value=-math.inf) for d in decisions])
        states = spread(torch.cat([decision.state for decision in decisions]), steps + 1)
        if ahead:
            states[ahead[0], steps] = ahead[1]
        latest = live.cumsum(1) - 1  # so that finished episodes repeat their last pose
        nodes, views = (
            torch.cat([first[:, None], spread(after).gather(1, latest)], 1)
            for first, after in zip(self.start, move(self.world.graph, pose, action), strict=True)
        )
        return Trajectory(nodes, views, spread(action), live, spread(logits.float()), states)

    def _joined(self, taken: list[_Step]) -> tuple[tuple[Tensor, Tensor], Pose, Tensor, Tensor]:
        """Return the (episode, step), pose and action of every step taken, and the mask [episodes, steps] of them."""
        episode = torch.cat([step.rows for step in taken])
        number = torch.cat([torch.full_like(step.rows, index) for index, step in enumerate(taken)])
        pose = Pose(*(torch.cat(part) for part in zip(*(step.pose for step in taken), strict=True)))
        live = torch.zeros(len(self.cues), len(taken), dtype=torch.bool, device=episode.device)
        live[episode, number] = True
        return (episode, number), pose, torch.cat([step.action for step in taken]), live
