"""The steps of a walk: look, decide, move."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.agents.agent import Agent, Decision, KnownWalk, Memory, select
from waykeep.rollout.choices import pick
from waykeep.rollout.trajectory import Trajectory
from waykeep.shapes import rows_of, shapes_are_fixed
from waykeep.world.simulator import Observation, Pose, World, move

_FIRST_STRETCH = 4  # steps; hardly any batch ends sooner
_OVERRUN = 8  # a later stretch adds one step for this many taken


class Plan(NamedTuple):
    """All that decides a batch's walks, besides the agent and its instructions."""

    node: Tensor  # [episodes], at the start
    view: Tensor
    cues: Tensor  # [episodes, steps], the script
    noise: Tensor | None  # [episodes, steps, candidates]
    variant: Tensor | None  # [episodes, steps + 1]
    scale: Tensor | None
    sides: Tensor | None


class _Step(NamedTuple):
    rows: Tensor  # the episodes in it
    live: Tensor  # false for a finished one that fixed shapes keep; it chooses STOP again and again
    pose: Pose  # before the action
    action: Tensor


class Walker:
    """With no agent, it just follows the script. `look_ahead` records the state of episodes that time out."""

    def __init__(
        self, world: World, plan: Plan, agent: Agent | None = None, memory: Memory = None, look_ahead: bool = False
    ) -> None:
        self._world, self._plan, self._agent, self._memory, self._look_ahead = world, plan, agent, memory, look_ahead
        self._rows, self._pose = torch.arange(len(plan.node), device=plan.node.device), Pose(plan.node, plan.view)
        self._going = torch.ones_like(self._rows, dtype=torch.bool)
        self._taken: list[_Step] = []
        self._decisions: list[Decision] = []
        self._ahead: Tensor | None = None

    def walk(self) -> "Walker":
        for stretch in self.stretches():
            if not stretch():
                break
        return self

    def stretches(self) -> list[Callable[[], Tensor]]:
        """Return the walk in parts, each of which says whether any episode goes on. Asking that makes a GPU wait."""
        limit, taken, steps = self._plan.cues.shape[1], 0, []
        while taken < limit:
            stride = (max(1, taken // _OVERRUN) if taken else _FIRST_STRETCH) if shapes_are_fixed() else 1
            steps.append(partial(self._take, min(stride, limit - taken)))
            taken += stride
        return [*steps, self._peek] if self._look_ahead else [*steps]

    def _take(self, steps: int) -> Tensor:
        for _ in range(steps):
            self._arrive()
            action, stop = self._now(self._plan.cues), rows_of(self._world.graph.degree, self._pose.node)
            if self._agent is not None:
                logits, state, self._memory = self._agent.decide(self._memory, self._observe())
                action = pick(action, logits, None if self._plan.noise is None else self._now(self._plan.noise))
                self._decisions.append(Decision(logits, state))
            self._taken.append(_Step(self._rows, self._going, self._pose, action := action.where(self._going, stop)))
            self._going = (action >= 0) & (action < stop)
        return self._going.any()

    def _peek(self) -> Tensor:
        assert self._agent is not None
        self._arrive()
        with torch.no_grad():
            self._ahead = self._agent.decide(self._memory, self._observe()).state.where(self._going[:, None], 0)
        return self._going.any()

    def _arrive(self) -> None:
        """Make the moves that the last step chose."""
        if not self._taken:
            return
        action = self._taken[-1].action
        if not (shapes_are_fixed() or self._going.all()):
            state = self._rows, self._going, self._pose, self._memory, action
            self._rows, self._going, self._pose, self._memory, action = select(state, self._going.nonzero()[:, 0])
        self._pose = move(self._world.graph, self._pose, action)
        if self._agent is not None:
            self._memory = self._agent.advance(self._memory, action)

    def _own(self, table: Tensor) -> Tensor:
        return table if len(table) == len(self._rows) else table.index_select(0, self._rows)

    def _now(self, table: Tensor) -> Tensor:
        return self._own(table[:, len(self._taken)])

    def _observe(self) -> Observation:
        variant = None if self._plan.variant is None else self._now(self._plan.variant)
        scale, sides = (None if part is None else self._own(part) for part in (self._plan.scale, self._plan.sides))
        return self._world.observe(self._pose, variant, scale, sides)

    def known(self) -> KnownWalk:
        places, _, pose, action, live = self._joined()
        variant = None if self._plan.variant is None else self._plan.variant[places]
        seen = self._world.observe(pose, variant, *select((self._plan.scale, self._plan.sides), places[0]))
        return KnownWalk(seen, action, live)

    def trajectory(self, scored: Decision | None = None) -> Trajectory:
        """Return the walk so far. `scored` holds the decisions of all steps, if no agent walked."""
        places, real, pose, action, live = self._joined()
        (episodes, steps), graph = live.shape, self._world.graph

        def spread(rows: Tensor, length: int = steps) -> Tensor:
            rows = rows.where(real.view(-1, *[1] * (rows.ndim - 1)), 0)
            return rows.new_zeros(episodes, length, *rows.shape[1:]).index_put_(places, rows)

        decisions, width = [scored] if scored else self._decisions, graph.neighbour.shape[1]
        logits = torch.cat([_widened(decision.logits, width) for decision in decisions])
        states = spread(torch.cat([decision.state for decision in decisions]), steps + 1)
        if self._ahead is not None:
            states[self._rows, steps] = self._ahead
        latest = live.cumsum(1) - 1  # so that finished episodes repeat their last pose
        start = Pose(self._plan.node, self._plan.view)
        nodes, views = (
            torch.cat([first[:, None], spread(after).gather(1, latest)], 1)
            for first, after in zip(start, move(graph, pose, action.clamp(min=0)), strict=True)
        )
        return Trajectory(nodes, views, spread(action), live, spread(logits.float()), states)

    def _joined(self) -> tuple[tuple[Tensor, Tensor], Tensor, Pose, Tensor, Tensor]:
        """Return the (episode, step), liveness, pose and action of each row, and the mask [episodes, steps] of live."""
        rows, lives, poses, actions = zip(*self._taken, strict=True)
        numbers = torch.arange(len(rows), device=self._rows.device)
        places = torch.cat(rows), torch.cat([number.expand_as(own) for number, own in zip(numbers, rows, strict=True)])
        real, pose = torch.cat(lives), Pose(*map(torch.cat, zip(*poses, strict=True)))
        live = real.new_zeros(len(self._plan.node), len(rows)).index_put_(places, real)
        return places, real, pose, torch.cat(actions), live


def _widened(logits: Tensor, width: int) -> Tensor:
    return F.pad(logits, (0, width - logits.shape[1]), value=-math.inf) if logits.shape[1] < width else logits
