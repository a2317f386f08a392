"""What must hold for every agent."""

from collections.abc import Callable
from copy import copy, deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from msgspec import structs
from torch.testing import assert_close

from waykeep.agents.abreast import Abreast
from waykeep.agents.agent import Agent, Follower
from waykeep.agents.catalogue import load_agents, save_agents
from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.rollout.loop import rollout
from waykeep.training.config import TrainConfig
from waykeep.training.learner import Learner
from waykeep.training.objectives import Lesson, imitation_loss
from waykeep.world.simulator import World


def varied_episodes(episodes: list[Episode]) -> list[Episode]:
    """Return some that differ in the length of both text and path."""
    return [structs.replace(e, path=e.path[: 1 + index % 8]) for index, e in enumerate(episodes[::23])]


def logits_do_not_depend_on_the_batch(agent: Agent, world: World, episodes: list[Episode]) -> None:
    for one_pass in True, False:
        together = rollout(agent, world, Batch.of(episodes), "teacher", one_pass=one_pass)
        for row in range(0, len(episodes), 5):
            alone = rollout(agent, world, Batch.of([episodes[row]]), "teacher", one_pass=one_pass)
            assert_close(together.logits[row][together.live[row]], alone.logits[0], atol=1e-5, rtol=0)


def can_share_a_batch_with_another_agent(agent: Agent, world: World, episodes: list[Episode]) -> None:
    """Its rows may then have more candidate slots than any of them needs, and its logits must fill them all."""
    pair = agent, copy(agent)
    abreast = Abreast([pair[row % 2] for row in range(len(episodes))], world.graph.device)
    first, second = (rollout(each, world, Batch.of(episodes), "teacher", one_pass=False) for each in (agent, abreast))
    assert_close(first.logits, second.logits, atol=1e-5, rtol=0)


def only_candidates_and_stop_can_be_chosen(agent: Agent, world: World, episodes: list[Episode]) -> None:
    walked = rollout(agent, world, Batch.of(episodes), "teacher")
    valid = torch.arange(walked.logits.shape[2]) <= world.graph.degree[walked.nodes[:, :-1], None]
    assert_close(walked.logits.isfinite()[walked.live], valid[walked.live])


def one_pass_equals_step_by_step(agent: Agent, world: World, episodes: list[Episode]) -> None:
    first, second = (rollout(agent, world, Batch.of(episodes), "teacher", one_pass=choice) for choice in (True, False))
    assert_close((first.logits, first.states), (second.logits, second.states), atol=2e-5, rtol=1e-4)


def the_goal_changes_no_greedy_walk(agent: Agent, world: World, episodes: list[Episode]) -> None:
    misled = [structs.replace(e, path=(e.path[0], "v000"), goals=("v001",), human_walk=("v002",)) for e in episodes]
    first, second = (rollout(agent, world, Batch.of(each), "greedy", 6) for each in (episodes, misled))
    assert_close((first.nodes, first.logits), (second.nodes, second.logits), atol=0, rtol=0)


def an_empty_instruction_can_be_walked(agent: Agent, world: World, episodes: list[Episode]) -> None:
    walked = rollout(agent, world, Batch.of([structs.replace(episodes[0], instruction="")]), "greedy", 3)
    assert_close(walked.log_probs.isfinite().all().item(), True)


def saves_and_loads(agent: Follower, world: World, episodes: list[Episode]) -> None:
    with TemporaryDirectory() as folder:
        save_agents(Path(folder) / "agent.safetensors", [agent])
        [loaded] = load_agents(Path(folder) / "agent.safetensors")
    first, second = (rollout(each, world, Batch.of(episodes), "teacher") for each in (agent, loaded))
    assert_close(
        (first.logits, agent.value(first.states)), (second.logits, loaded.value(second.states)), atol=0, rtol=0
    )


def learns_by_imitation(agent: Follower, world: World, episodes: list[Episode]) -> None:
    learner = Learner(
        deepcopy(agent, {id(agent.tokenizer): agent.tokenizer}), world, TrainConfig(learning_rate=1e-3), 0
    )
    lessons = {"fit": Lesson(Batch.of(episodes[:8]), "teacher", imitation_loss)}
    for _ in range(15):
        learner.update(lambda: learner.losses(lessons))
    before, after = (
        imitation_loss(rollout(a.eval(), world, lessons["fit"].batch, "teacher")) for a in (agent, learner.agent)
    )
    if not after < before:
        raise AssertionError(f"15 updates took the loss from {before:.3f} to {after:.3f}")


FOR_ANY_AGENT: list[Callable[..., None]] = [
    only_candidates_and_stop_can_be_chosen,
    logits_do_not_depend_on_the_batch,
    can_share_a_batch_with_another_agent,
    one_pass_equals_step_by_step,
    the_goal_changes_no_greedy_walk,
    an_empty_instruction_can_be_walked,
]
CHECKS = [*FOR_ANY_AGENT, saves_and_loads, learns_by_imitation]
