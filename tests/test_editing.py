"""The edits, their networks, and streaming them into a store."""

import math

import numpy as np
import pytest
import torch
from makers import TINY_EDITS, fewer_viewpoints, tsv_row
from PIL import Image

import waykeep
from waykeep import InputError
from waykeep.conformance.edits import CHECKS
from waykeep.editing import spade_training as losses
from waykeep.editing.masking import mask_classes
from waykeep.editing.perception import Vgg19
from waykeep.editing.saving import save_editor
from waykeep.editing.spade_networks import Encoder, SpadeDesign
from waykeep.editing.style_network import StyleDesign, StyleNetwork
from waykeep.experiments.config import load_config
from waykeep.experiments.setting import Setting
from waykeep.imagery.imagery import Imagery
from waykeep.imagery.labels import MASK
from waykeep.imagery.viewer import Viewer
from waykeep.seeds import stream

KEY, NEIGHBOUR = ("house000", "v000"), ("house000", "v001")


def studio_with(**settings):
    return Setting(load_config("envedit-houses", TINY_EDITS | settings)).studio


@pytest.fixture(scope="module")
def studio():
    return studio_with(
        **{"edits.released": {"kind": "style", "alpha": 0.5}, "edits.other": {"kind": "synthesis", "style": "other"}}
    )


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", ["st", "released", "is1", "is2", "is1-m", "is2-m4", "other", "frequency"])
def test_shared_checks(name, check, studio):
    check(studio.edit(name))


def test_one_panorama_has_one_style(studio):
    same_view = studio.imagery.views(KEY)[:1].repeat(36, 1, 1, 1)

    def looks(name, *keys):
        studio.workshop.batch = 1
        return len(torch.cat([studio.edit(name)(key, same_view) for key in keys]).unique(dim=0))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(studio.workshop.style, "root", torch.eye(4))
        assert [looks("st", KEY), looks("st", KEY, NEIGHBOUR), looks("st-view", KEY)] == [1, 2, 36]
        assert [looks("st-scan", KEY, NEIGHBOUR), looks("st-scan", KEY, ("house1000", "v000"))] == [1, 2]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 4])
def test_masking_changes_only_the_chosen_classes(count):
    labels = torch.arange(MASK, dtype=torch.uint8).repeat(200, 3, 1)
    masked = mask_classes(labels, count, stream("test"))
    changed = masked != labels
    assert (masked[changed] == MASK).all()
    assert (changed == changed[:, :1]).all()  # a class goes whole
    assert (changed[:, 0].sum(1) == count).all()
    assert changed[:, 0].any(0).sum() >= 40 * bool(count)


def test_masking_among_visible_classes_always_masks():
    labels = torch.tensor([[[3, 9]]], dtype=torch.uint8).repeat(50, 1, 1)
    assert (mask_classes(labels, 1, stream("test"), visible_only=True) == MASK).sum((1, 2)).tolist() == [1] * 50
    assert (mask_classes(labels, 1, stream("test")) == MASK).sum() < 10


def test_the_frequency_edit_keeps_coarse_content_and_swaps_detail(studio, monkeypatch):
    x = torch.arange(256) * math.tau / 256
    own, other = (
        (128 + 40 * (slow * x).sin() + 20 * (fast * x).sin()).round().byte().expand(36, 3, 8, -1)
        for slow, fast in [(1, 50), (2, 70)]
    )
    monkeypatch.setattr(studio.workshop, "other_views", lambda *_: other)
    strengths = torch.fft.rfft(studio.edit("frequency")(KEY, own)[:, :, 0].float()).abs()[..., [1, 2, 50, 70]] / 128
    swapped = strengths[..., 3] > 10
    assert 0.5 < swapped.float().mean() < 0.8
    assert (strengths[swapped] - torch.tensor([40, 0, 0, 20])).abs().max() < 1.5
    assert (strengths[~swapped] - torch.tensor([40, 0, 20, 0])).abs().max() < 1.5


def test_spade_losses_on_worked_values():
    real = [[torch.tensor([1.0, 3.0]), torch.tensor([0.5, 2.0])], [torch.tensor([0.0]), torch.tensor([-1.0])]]
    fake = [[torch.tensor([2.0, 0.0]), torch.tensor([-2.0, 1.0])], [torch.tensor([4.0]), torch.tensor([0.5])]]
    assert losses.discriminator_loss(real, fake) == (0.25 + 1 + 2 + 1.5) / 2
    assert losses.adversarial_loss(fake) == 0
    assert losses.matching_loss(real, fake) == (2 + 4) / 2
    assert losses.kl_loss(torch.ones(3, 2), torch.zeros(3, 2)) == 3
    assert losses.perceptual_loss(lambda x: [x] * 5, torch.zeros(1), torch.ones(1)) == 1 + 15 / 32


def test_trained_editors_keep_the_layout_and_follow_the_labels():
    sizes = {
        "style": {"updates": 120, "size": 24, "width": 8, "batch": 4},
        # Mostly the pixel loss, as so short an adversarial training is a matter of luck.
        "spade": {"updates": 100, "size": 32, "width": 8, "norm_width": 8, "batch": 4}
        | {"pixel_weight": 500, "kl_weight": 5},
    }
    studio = studio_with(
        **{f"{table}.{key}": value for table in sizes for key, value in sizes[table].items()},
        **{"features.camera.width": 32, "features.camera.height": 24},
    )
    key = ("house1000", "v000")
    views, labels = studio.imagery.views(key), studio.imagery.labels(key)
    greys = [each.float().mean(1).flatten(1) for each in (views, studio.edit("st")(key, views))]
    assert np.mean([torch.stack(pair).corrcoef()[0, 1] for pair in zip(*greys, strict=True)]) > 0.6

    def unexplained(images, classes):
        colours, classes = images.permute(0, 2, 3, 1).reshape(-1, 3).float(), classes.flatten()
        return sum(
            colours[classes == c].var(0, correction=0).sum() * (classes == c).float().mean() for c in classes.unique()
        )

    painted = studio.edit("is2")(key, views)
    assert unexplained(painted, labels) < 0.8 * unexplained(painted, labels.view(3, 12, -1).roll(4, 1))


def test_networks_learn_from_training_scans_only(monkeypatch, tmp_path):
    read, view = set(), Imagery.view
    monkeypatch.setattr(Imagery, "view", lambda self, key, index: read.add(key[0]) or view(self, key, index))
    ordinary = studio_with(**{"benchmark.houses": 2, "spade.updates": 9})
    assert ordinary.workshop.spade.scans == ordinary.workshop.style.scans == sorted(read) == ["house000", "house001"]

    streamed = {"benchmark.houses": 2, "benchmark.domains": 2, "benchmark.val": []}
    assert len(studio_with(**streamed).workshop.spade.scans) == 1
    save_editor(tmp_path / "spade.safetensors", ordinary.workshop.spade)
    with pytest.raises(InputError, match=r"trained in house00., which this run must not have seen"):
        studio_with(**streamed, **{"spade.weights": tmp_path / "spade.safetensors"}).edit("is1").made_from()


def test_training_from_folders_and_with_vgg(tmp_path):
    for name in "content/a.jpg", "styles/deep/b.png":
        (tmp_path / name).parent.mkdir(parents=True)
        Image.effect_mandelbrot((50, 40), (-2, -1, 1, 1), 20).save(tmp_path / name)
    places, widths = [0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30], [3, 64, 64, 128, 128, *[256] * 4, *[512] * 6]
    layers = {str(place): torch.nn.Conv2d(a, b, 3) for place, a, b in zip(places, widths, widths[1:], strict=False)}
    torch.save(torch.nn.ModuleDict({"features": torch.nn.ModuleDict(layers)}).state_dict(), tmp_path / "vgg19.pth")
    assert [maps.shape[1:3] for maps in Vgg19(tmp_path / "vgg19.pth")(torch.zeros(1, 3, 32, 32))] == [
        (64, 32),
        (128, 16),
        (256, 8),
        (512, 4),
        (512, 2),
    ]

    files = {"style.content": "content", "style.styles": "styles", "style.vgg": "vgg19.pth", "spade.vgg": "vgg19.pth"}
    workshop, plain = (
        studio_with(**{key: tmp_path / name for key, name in files.items()}).workshop,
        studio_with().workshop,
    )
    assert workshop.style.scans == []
    assert not torch.equal(workshop.spade.generator.out.weight, plain.spade.generator.out.weight)


def features(out, edits=("st", "is1-m"), **settings):
    return waykeep.image_features(
        "houses", out, edits, scans=["house1000"], config="envedit-houses", settings=TINY_EDITS | settings
    )


@fewer_viewpoints(3)
def test_features_resume_and_do_not_depend_on_the_batch_size(tmp_path, monkeypatch):
    whole, calls, encode = features(tmp_path / "whole"), [], Viewer.__call__
    assert list(whole.records) == ["is1-m", "original", "st"]
    assert not list(tmp_path.rglob("*.png"))

    def counted(*arguments, **options):
        calls.append(None)
        if len(calls) == 20:
            raise KeyboardInterrupt
        return encode(*arguments, **options)

    monkeypatch.setattr(Viewer, "__call__", counted)
    with pytest.raises(KeyboardInterrupt):
        features(tmp_path / "broken")
    with next((tmp_path / "broken").glob(".st.parts/*.f32")).open("ab") as part:
        part.write(b"half a row")
    with pytest.raises(InputError, match="seed was 0 and is now 5"):
        features(tmp_path / "broken", **{"edits.st.seed": 5})
    resumed = features(tmp_path / "broken")
    assert len(calls) < 3 * len(whole.record().viewpoints) + 7
    assert resumed.records == whole.records

    sevens = features(tmp_path / "sevens", **{"features.batch": 7})
    for name in whole.records:
        torch.testing.assert_close(sevens.table(name), whole.table(name), atol=0.02, rtol=0)
    with pytest.raises(InputError, match=r"16×12 views.*is now.*20×12 views"):
        features(tmp_path / "whole", [], **{"features.camera.width": 20})


def test_the_commands_write_a_sheet_a_store_and_pictures_if_asked(command, tmp_path):
    small = ["houses", "--size", "16x12", "--set", "benchmark.houses=1"]
    assert command("edit", *small, "--out", "sheet.png").returncode == 0
    assert Image.open(tmp_path / "sheet.png").height == 3 * 204  # original, labels, frequency
    done = command(
        "features",
        *small,
        "--encoder",
        "pixels",
        "--edit",
        "frequency",
        "--scan",
        "house000",
        "--out",
        "s",
        "--pictures",
        "p",
    )
    assert (done.returncode, done.stdout) == (0, "s\n"), done.stderr
    assert (tmp_path / "p/frequency/house000/v000/35.png").exists()
    refused = command("edit", *small, "--edit", "st")
    assert refused.returncode == 1
    assert "style.weights" in refused.stderr


def test_envedits_released_files_import_as_variants(tmp_path):
    for seed, ending in enumerate(["", "-st-samefilter", "-spade-mask-original"]):
        file = tmp_path / f"CLIP-ViT-B-16-views{ending}.tsv"
        file.write_text(tsv_row("s", "p", np.random.default_rng(seed).normal(size=(36, 8)).astype("f4")))
        store = waykeep.import_features(file, tmp_path / "store")
    assert list(store.records) == ["is1-m", "original", "st"]

    styles = np.random.default_rng(0).normal(size=(36, 4)).astype("f4")
    rows = ["\t".join(["s", "p", str(view), tsv_row("", "", styles[view]).split()[-1]]) for view in reversed(range(36))]
    (tmp_path / "style.tsv").write_text("\n".join(rows))
    assert np.array_equal(waykeep.import_features(tmp_path / "style.tsv", tmp_path / "styles").table()[0], styles)
    (tmp_path / "style.tsv").write_text("\n".join(rows[1:]))
    with pytest.raises(InputError, match="s/p has 35 of its 36 views"):
        waykeep.import_features(tmp_path / "style.tsv", tmp_path / "short")


def test_a_run_refuses_a_variant_whose_editor_saw_a_later_domain(tmp_path):
    two = TINY_EDITS | {"benchmark.houses": 2}
    waykeep.image_features("houses", tmp_path, ["st"], None, ["house000", "house001"], "envedit-houses", two)
    stream = {"benchmark.domains": 2, "benchmark.val": [], "features.path": tmp_path, "train.edits": ["st"]}
    with pytest.raises(InputError, match="variant st: it was trained in house00"):
        waykeep.run("envedit-houses", out=tmp_path / "run", settings=two | stream)


@pytest.mark.parametrize("part", ["style", "predictor", "encoder"])
@torch.no_grad()
def test_a_bare_bright_wall_gives_float64s_result(part):
    wall = (0.9 + torch.rand(1, 3, 240, 320) / 50).contiguous(memory_format=torch.channels_last)
    network, styles = StyleNetwork(StyleDesign(width=8, blocks=1)), torch.randn(1, 100)
    encoder, results = Encoder(SpadeDesign(width=8)), []
    for _ in range(5):  # settles the spectral norms
        encoder(wall)
    for dtype in torch.float32, torch.float64:
        network.to(dtype), encoder.to(dtype).eval()
        apply = {
            "style": lambda images: network(images, styles.to(dtype)),
            "predictor": network.predictor,
            "encoder": lambda images: encoder(images)[0],
        }
        results.append(apply[part](wall.to(dtype)))
    assert (results[0] - results[1]).norm() < 1e-3 * results[1].norm()
