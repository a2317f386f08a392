"""CUDA gives the CPU's numbers, and every kind of job finishes on it."""

from copy import deepcopy

import pytest
import torch
from makers import AGENTS, QUICK, TINY_EDITS, read, small_agent

import waykeep
from waykeep.conformance.agents import varied_episodes
from waykeep.continual.catalogue import METHODS
from waykeep.data.batches import Batch
from waykeep.rollout.loop import rollout
from waykeep.training.objectives import imitation_loss
from waykeep.world.features import FeatureStore
from waykeep.world.graph import Graph
from waykeep.world.scans import scan_names
from waykeep.world.simulator import World

pytestmark = pytest.mark.gpu
DEVICE = "cuda"


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("one_pass", [True, False])
@pytest.mark.parametrize("free_bytes", [0, 2**40], ids=["store on disk", "store on the device"])
def test_logits_and_gradients_are_the_cpus(name, one_pass, free_bytes, houses, world, episodes, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_bytes, 2**40))
    agent, batch = small_agent(name, episodes, world.width, dropout=False), Batch.of(varied_episodes(episodes))
    there = World(Graph.load(houses, scan_names(houses), DEVICE), FeatureStore(houses / "in-sight"))
    outcomes = []
    for own, place in (agent, world), (deepcopy(agent, {id(agent.tokenizer): agent.tokenizer}).to(DEVICE), there):
        walked = rollout(own, place, batch, "teacher", one_pass=one_pass)
        gradients = torch.autograd.grad(imitation_loss(walked), own.policy_parameters(), materialize_grads=True)
        outcomes.append([walked.nodes, walked.logits, *gradients])
    torch.testing.assert_close(*outcomes, atol=1e-4, rtol=1e-3, check_device=False)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_every_method_runs_and_predicts(method, precision, tmp_path):
    settings = QUICK | {"method": method, "precision": precision, "device": DEVICE, "train.a2c": 0.5}
    waykeep.run("cvln-houses", out=tmp_path, settings=settings)
    assert waykeep.predict(tmp_path, "val", device=DEVICE) == read(tmp_path / "predictions/val.json")


def test_edits_and_back_translation_run(tmp_path):
    edited = {"train.edits": ["st", "is1-m", "frequency"], "back_translation.updates": 2, "speaker.style": "panorama"}
    results = waykeep.run("envedit-houses", out=tmp_path, settings=TINY_EDITS | edited | {"device": DEVICE})
    assert results.splits["val_unseen"]["episodes"] > 0
    assert list(results.bleu) == list(results.splits)
