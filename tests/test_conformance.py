"""What must hold for every agent."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from makers import AGENTS, random_world, small_agent, small_learner

from waykeep.agents.ensemble import Ensemble
from waykeep.agents.walk_map import WalkMap
from waykeep.conformance import agents as checks
from waykeep.data.batches import Batch
from waykeep.data.readers import read_episodes
from waykeep.rollout.loop import rollout
from waykeep.training.objectives import Lesson, imitation_loss
from waykeep.world.graph import Graph
from waykeep.world.scans import Scan
from waykeep.world.simulator import Pose, move

every_agent = pytest.mark.parametrize("name", AGENTS)


def make(name, episodes, world):
    if name == "ensemble":
        return Ensemble([make(member, episodes, world) for member in ("envdrop", "oscar", "hamt-updated")]).eval()
    return small_agent(name, episodes, world.width, dropout=False).eval()


@pytest.fixture(scope="module")
def mixed(episodes):
    """Episodes that differ in the length of both text and path, and more of them than the LSTM runs in one group."""
    chosen = checks.varied_episodes(episodes)
    assert len(chosen) > 32
    return chosen


@every_agent
@pytest.mark.parametrize("check", checks.CHECKS)
def test_shared_checks(name, check, world, mixed):
    check(make(name, mixed, world), world, mixed)


@pytest.mark.parametrize("check", checks.FOR_ANY_AGENT)
def test_shared_checks_on_an_ensemble(check, world, mixed):
    check(make("ensemble", mixed, world), world, mixed)


@pytest.mark.parametrize("name", [name for name in AGENTS if name != "scout"])  # which has no one pass
@pytest.mark.parametrize("steps", [4, 15])
def test_one_pass_equals_step_by_step(name, steps, world, mixed, monkeypatch):
    agent, outcomes = make(name, mixed, world).train(), []
    for one_pass in False, True:
        if one_pass:
            monkeypatch.setattr(agent, "decide", None)  # so that this path cannot be the other in disguise
        walked = rollout(agent, world, Batch.of(mixed), "teacher", steps, one_pass=one_pass)
        loss = imitation_loss(walked) + walked.states[..., 0].mean()
        gradients = torch.autograd.grad(loss, agent.policy_parameters(), materialize_grads=True)
        outcomes.append([walked.logits, walked.states, walked.nodes, *gradients])
    torch.testing.assert_close(*outcomes, atol=2e-5, rtol=1e-4)


@every_agent
def test_overfits_sixteen_real_episodes(name, data, tmp_path):
    episodes = read_episodes(data / "R2R/R2R_val_unseen.json")[:48:3]
    world = random_world(tmp_path, Graph.load(data, [episode.scan for episode in episodes]), width=16)
    learner = small_learner(world, episodes, name, dropout=False, learning_rate=5e-3, clip=5)
    paths = [[world.graph.nodes[e.scan][viewpoint] for viewpoint in e.path] for e in episodes]
    for _ in range(30):
        for _ in range(10):
            learner.update(lambda: learner.losses({"fit": Lesson(Batch.of(episodes), "teacher", imitation_loss)}))
        if (walked := [walk.nodes for walk in learner.walks(episodes)]) == paths:
            break
    assert len(episodes) == 16
    assert walked == paths


@every_agent
def test_finished_episodes_are_not_computed(name, world, mixed, monkeypatch):
    agent, rows = make(name, mixed, world), []
    decide = agent.decide
    monkeypatch.setattr(agent, "decide", lambda memory, seen: rows.append(len(seen.views)) or decide(memory, seen))
    rollout(agent, world, Batch.of(mixed), "teacher", one_pass=False)
    assert sum(rows) == sum(len(episode.path) for episode in mixed)


@every_agent
@pytest.mark.parametrize("bfloat16", [False, True])
def test_every_weight_learns_from_imitation_and_a2c(name, bfloat16, world, episodes):
    learner = small_learner(world, episodes, name, a2c=1.0, weight_decay=0, steps=4)
    learner.bfloat16 = bfloat16
    before = {key: weight.clone() for key, weight in learner.agent.named_parameters()}
    learner.update(lambda: learner.losses(learner.lessons(learner.source(episodes, "test"))))
    still = [key for key, weight in learner.agent.named_parameters() if torch.equal(weight, before[key])]
    assert [
        key for key in still if not key.endswith(("key.bias", "head.2.bias", "head.4.bias"))
    ] == []  # softmax ignores these


def test_an_ensemble_takes_the_mean_of_raw_logits(world, mixed):
    ensemble, batch = make("ensemble", mixed, world), Batch.of(mixed)
    together = rollout(ensemble, world, batch, "greedy", 6)
    apart = [rollout(member, world, batch, together.actions, 6).logits for member in ensemble.members]
    torch.testing.assert_close(together.logits, torch.stack(apart).mean(0), atol=1e-5, rtol=0)


def test_a_batch_scale_reaches_the_agent(world, mixed):
    agent, batch = make("envdrop", mixed, world), Batch.of(mixed)
    blanked = rollout(agent, world, replace(batch, scale=torch.zeros(len(mixed), world.width)), "teacher")
    seeing = rollout(agent, world, batch, "teacher")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(world, "blind", True)
        assert torch.equal(blanked.logits, rollout(agent, world, batch, "teacher").logits)
    assert not torch.equal(blanked.logits, seeing.logits)


def test_frozen_hamt_parts_stay_frozen(world, episodes):
    agent = small_agent("hamt-static", episodes, world.width, freeze_text=True, freeze_history=True)
    imitation_loss(rollout(agent, world, Batch.of(episodes[:4]), "teacher")).backward()
    learning = [name for name, weight in agent.named_parameters() if weight.grad is not None]
    assert [name for name in learning if name.startswith(("text.", "history."))] == ["text.types.weight"]
    assert agent.text.types.weight.grad.abs().sum(1).bool().tolist() == [False, True]
    assert "layers.0.language.expand.weight" in learning


def test_scouts_map_of_a_walk_round_a_triangle(tmp_path):
    edges = np.array([[0, 1, 1, 0], [1, 0, 1, 1], [1, 1, 0, 0], [0, 1, 0, 0]], bool)
    graph = Graph(
        [Scan("s", list("abcd"), np.array([[0, 0, 0], [0, 3, 0], [4, 3, 0], [0, 5, 0.0]]), edges, np.zeros((4, 3, 3)))]
    )
    world, known, pose = random_world(tmp_path, graph), WalkMap.blank(1, graph.device), Pose(*torch.tensor([[0], [12]]))
    said = []
    for following in torch.tensor([[1], [2], [0]]):
        known, candidates, walk = known.look(world.observe(pose))
        nodes = graph.neighbour[pose.node[0]].tolist()
        said.append(
            {node: pytest.approx(marks[:4]) for node, marks in zip(nodes, candidates[0, :-1].tolist(), strict=False)}
        )
        action = torch.tensor(graph.action_to(pose.node.numpy(), following.numpy()))
        known, pose = known.move(action), move(world.graph, pose, action)
    # Visited, seen before, seen from the last viewpoint, and a third of the metres that a known way saves.
    assert said[1] == {0: [1, 1, 0, 2], 2: [0, 1, 1, 2 / 3], 3: [0, 0, 0, 0]}
    assert said[2] == {0: [1, 1, 1, 2], 1: [1, 1, 0, 2]}
    assert walk[0, :3].tolist() == pytest.approx([5 / 8, 5 / 8, 2 / 8])  # at c: its route, distance and waste
