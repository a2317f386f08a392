"""The projector, speakers, style networks and SPADE against the original programs' outputs."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from fill_rule import filled, noise, rebuild, released_vocabulary
from makers import read
from PIL import Image

import waykeep
from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.imagery.pictures import read_image
from waykeep.speaker.narrator import Narrator
from waykeep.weights import read_weights
from waykeep.world.features import FeatureStore, Panorama, write_variant
from waykeep.world.graph import Graph
from waykeep.world.scans import Scan, write_scan
from waykeep.world.simulator import World

close = partial(np.testing.assert_allclose, atol=1e-4, rtol=0)


def modules(golden):
    meta = json.loads(str(golden["meta"]))
    return {name: filled(name, shapes, meta["fill_check"][name]) for name, shapes in meta["checkpoint"].items()}


@pytest.mark.parametrize("layout", ["faces", "strip"])
def test_skybox_views(layout, oracle, tmp_path):
    golden, folder = np.load(oracle / "render/skybox_views.npz"), tmp_path / "v1/scans/s/matterport_skybox_images"
    folder.mkdir(parents=True)
    named = {f"p_skybox{k}_sami.png": face for k, face in enumerate(golden["faces"])}
    for name, pixels in (named if layout == "faces" else {"p_skybox_small.png": np.hstack(golden["faces"])}).items():
        Image.fromarray(pixels).save(folder / name)
    pose = golden["pose"]
    write_scan(tmp_path, Scan("s", ["p"], pose[None, :3, 3], np.zeros((1, 1), bool), pose[None, :3, :3]))
    camera = {"width": 160, "height": 120, "vfov": float(golden["vfov_deg"])}
    out = waykeep.views(tmp_path, tmp_path / "out", tmp_path, settings={"features.camera": camera})
    views = np.stack([read_image(out / f"s/p/{index}.png").permute(1, 2, 0) for index in range(36)])
    assert np.abs(views.astype(int) - golden["views"]).max() <= 2


@pytest.mark.parametrize("name", ["speaker_plain", "speaker_style"])
@torch.no_grad()
def test_speakers(name, data, oracle, tmp_path):
    golden = read(oracle / f"models/{name}.json.gz")
    graph, worlds = Graph.load(data, [case["scan"] for case in golden["episodes"]]), []
    for folder, views in [
        ("features", lambda key: noise("_".join(key), (36, golden["feature_size"]))),
        ("styles", lambda key: np.stack([noise("_".join([*key, str(view)]), 256) for view in range(36)])),
    ]:
        write_variant(tmp_path / folder, (Panorama("", *key, views(key)) for key in graph.viewpoints), "rule", {})
        worlds.append(World(graph, FeatureStore(tmp_path / folder)))
    text, style = released_vocabulary(golden, tmp_path / "vocab.txt"), {"style": "view"} if "style" in name else {}
    narrator = Narrator(
        waykeep.import_speaker(rebuild(golden, tmp_path / "best_val_unseen_bleu"), text, **style), *worlds
    )
    cases = golden["episodes"]
    episodes = [Episode("", "r2r", c["scan"], c["instruction"], c["heading"], tuple(c["path"]), (), "") for c in cases]
    logits, tokens = narrator.predictions(Batch.of(episodes))  # together, where the original ran each alone
    assert tokens.tolist() == [token for case in cases for token in case["token_ids"][1:]]
    close(logits[:, ::31], np.concatenate([case["logits_every_31st"] for case in cases]))
    close(logits.log_softmax(1)[range(len(tokens)), tokens], np.concatenate([c["token_log_probs"] for c in cases]))
    total, count = narrator.loss(Batch.of(episodes[:1]))
    close(total / count, cases[0]["loss"])


@torch.no_grad()
def test_style_networks(data, oracle, tmp_path):
    golden = np.load(oracle / "models/style_transfer.npz")
    for (name, weights), file in zip(modules(golden).items(), ["transformer", "stylepredictor"], strict=True):
        torch.save({name: weights}, tmp_path / f"checkpoint_{file}.pth")
    shutil.copy(data / "style/checkpoint_embeddings.pth", tmp_path)
    network = waykeep.import_style(tmp_path)
    image, style = torch.tensor(golden["image"])[None] / 255, torch.tensor(golden["style"])[None]
    close(network(image, style)[0, :, ::3, ::3], golden["stylized"])
    own = network.predictor(torch.cat([image, image.flip(1) / 2]))[:1]  # another image in the batch changes nothing
    close(own[0], golden["predicted_image_stats"])
    close(network(image, (style + own) / 2)[0, :, ::3, ::3], golden["augmented"])
    network.predictor.use_statistics("stored")
    close(network.predictor(image)[0], golden["predicted_eval"])

    painters = read_weights(data / "style/checkpoint_embeddings.pth")
    deviations = network.styles(torch.eye(100)) - painters["pbn_embedding_mean"]
    close(deviations.T @ deviations, painters["pbn_embedding_covariance"])


def test_spade(oracle, tmp_path):
    golden = np.load(oracle / "models/spade.npz")
    for name, weights in modules(golden).items():
        torch.save(weights, tmp_path / f"latest_net_{name}.pth")
    spade = waykeep.import_spade(tmp_path).requires_grad_(False)
    image, labels = torch.tensor(golden["image"])[None] / 127.5 - 1, torch.tensor(golden["labels"])[None].byte()
    close(torch.cat(spade.encoder(image)), [golden["mu"], golden["logvar"]])
    for training_path in True, False:  # labels are convolved in two ways
        with torch.set_grad_enabled(training_path):
            close(spade.generator(labels, torch.tensor(golden["z"])[None])[0, :, ::5, ::5], golden["generated"])
    for scale, stages in enumerate(spade.discriminator(labels[:, :256, :256], image[..., :256, :256])):
        for number, stage in enumerate(stages):
            close(stage[0] if number == 4 else stage[0, ::16, ::4, ::4], golden[f"d{scale}_stage{number}"])
    shutil.rmtree(tmp_path)
