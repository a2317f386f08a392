"""Walking a batch of episodes."""

import torch
from torch import Tensor

from waykeep.agents.agent import Agent, KnownWalk
from waykeep.agents.linear import steady_weights
from waykeep.data.batches import Batch
from waykeep.data.episodes import locate
from waykeep.rollout.choices import UNUSED, Choose, needs_agent, sampling_noise, script
from waykeep.rollout.recording import Recorder
from waykeep.rollout.teachers import Teacher
from waykeep.rollout.trajectory import Trajectory
from waykeep.rollout.walker import Plan, Walker
from waykeep.shapes import shapes_are_fixed, shapes_for
from waykeep.world.geometry import nearest_view
from waykeep.world.graph import Graph
from waykeep.world.simulator import Pose, World


def start_pose(graph: Graph, batch: Batch) -> Pose:
    starts = locate(graph, batch.episodes, [episode.path[:1] for episode in batch.episodes]).nodes[:, 0]
    headings = torch.tensor([episode.heading for episode in batch.episodes], dtype=torch.float64)
    return Pose(torch.tensor(starts, device=graph.device), nearest_view(headings).to(graph.device))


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
    recorder: Recorder | None = None,
) -> Trajectory:
    """Walk every episode until it stops or has taken `steps` steps.

    `look_ahead` also records the state of episodes that time out, for the critic. On a CPU, if no action is left to
    the agent and `one_pass` holds, the walk is traced first and the agent scores all its steps at once. On a GPU, a
    `recorder` replays the kernels of earlier walks of the same shape.
    """
    cues = script(world.graph, batch, choose, steps, teacher)
    plan = _plan(world, batch, cues, generator)
    instructions = [episode.instruction for episode in batch.episodes]
    with shapes_for(world.graph.device):
        walked = recorder.replay(agent, world, plan, instructions, look_ahead) if recorder else None
        if walked is None:
            memory, scored = agent.begin(instructions), None
            if one_pass and not (look_ahead or shapes_are_fixed() or needs_agent(cues)):
                walker = Walker(world, plan).walk()
                scored = agent.score_walk(memory, walker.known())
            if scored is None:
                walker = Walker(world, plan, agent, memory, look_ahead).walk()
            walked = walker.trajectory(scored)
    if (walked.live.cpu() & (cues[:, : walked.live.shape[1]] == UNUSED)).any():
        raise ValueError("the given actions end before STOP and before the step limit")
    return walked.trimmed()


def trace(world: World, batch: Batch, steps: int) -> KnownWalk:
    """Return what is seen and done along the batch's reference paths, with no agent."""
    return Walker(world, _plan(world, batch, script(world.graph, batch, "teacher", steps))).walk().known()


def _plan(world: World, batch: Batch, cues: Tensor, generator: torch.Generator | None = None) -> Plan:
    cues = cues.to(world.graph.device)
    variant, numbers = None, [world.variants.index(name) for name in batch.variants]
    if any(numbers):
        variant = cues.new_tensor(numbers)[:, None].expand(-1, cues.shape[1] + 1)
        if batch.edited_at is not None:
            variant = variant * batch.edited_at[:, : variant.shape[1]].to(cues.device)
    scale, sides = (None if part is None else part.to(cues.device) for part in (batch.scale, batch.sides))
    noise = sampling_noise(cues, world.graph.neighbour.shape[1], generator)
    return Plan(*start_pose(world.graph, batch), cues, noise, variant, scale, sides)
