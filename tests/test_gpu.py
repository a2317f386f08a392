"""CUDA gives the CPU's numbers, and every kind of job finishes on it."""

import math
from copy import deepcopy

import pytest
import torch
from makers import AGENTS, QUICK, TINY_EDITS, read, small_agent, small_learner

import waykeep
from waykeep.conformance.agents import varied_episodes
from waykeep.continual.catalogue import METHODS
from waykeep.data.batches import Batch
from waykeep.editing.style_network import StyleDesign, StyleNetwork
from waykeep.errors import InputError
from waykeep.imagery.encoders import image_encoder
from waykeep.imagery.extraction import halved
from waykeep.imagery.pictures import resize
from waykeep.imagery.projection import Camera, from_skybox
from waykeep.rollout.loop import rollout
from waykeep.training.objectives import Lesson, imitation_loss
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


@pytest.mark.parametrize("half", [False, True])
@torch.no_grad()
def test_views_styles_and_features_are_the_cpus(half, tmp_path):
    from transformers import ViTConfig, ViTModel

    faces = resize(torch.randint(256, (6, 3, 16, 16), dtype=torch.uint8), (128, 128))
    views, there = (from_skybox(own, torch.eye(3), Camera(128, 96)) for own in (faces, faces.to(DEVICE)))
    assert (views.float() - there.cpu()).abs().mean() < 0.01

    network, styles = StyleNetwork(StyleDesign(predictor="none")), torch.randn(4, 100)
    images = (views[12:16] / 255).contiguous(memory_format=torch.channels_last)
    images[0] = 0.9 + images[0] / 50  # a bare wall
    expected = network(images, styles)
    with halved(there.device, half):
        painted = network.to(DEVICE)(images.to(DEVICE), styles.to(DEVICE))
    assert (painted.cpu() - expected).abs().mean((1, 2, 3)).max() < 1 / 255

    ViTModel(ViTConfig(num_hidden_layers=2)).save_pretrained(tmp_path)
    expected = image_encoder(str(tmp_path))(views[:4])
    found = image_encoder(str(tmp_path), device=DEVICE, half=half)(there[:4])
    assert found.dtype == torch.float32
    assert (found.cpu() - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("optimizer", ["rmsprop", "adamw"])
def test_a_non_finite_loss_changes_nothing(optimizer, houses, episodes):
    there = World(Graph.load(houses, scan_names(houses), DEVICE), FeatureStore(houses / "in-sight"))
    learner = small_learner(there, episodes, optimizer=optimizer)
    before = deepcopy(learner.agent.to(DEVICE).state_dict())
    lesson = Lesson(Batch.of(episodes[:2]), "teacher", imitation_loss, math.inf)
    with pytest.raises(InputError, match="not finite"):
        learner.update(lambda: learner.losses({"x": lesson}))
    torch.testing.assert_close(learner.agent.state_dict(), before, rtol=0, atol=0)
