"""Pictures, labels, projection, generated houses and image encoders."""

import math
import struct
import zlib

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import waykeep
from waykeep import InputError
from waykeep.imagery.encoders import PREPROCESSING, image_encoder
from waykeep.imagery.folders import FolderImagery
from waykeep.imagery.house_rendering import HouseImagery
from waykeep.imagery.houses import PIECES, generate_house
from waykeep.imagery.labels import CLASSES, label_picture, read_labels, resize_labels
from waykeep.imagery.pictures import as_picture, read_image
from waykeep.imagery.projection import Camera, from_equirectangular
from waykeep.world.geometry import direction, nearest_view
from waykeep.world.scans import level_rotation

SMALL = Camera(32, 24)


def photo(path, height=64, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(height, 2 * height, 3), dtype=np.uint8)).save(path)
    return path


@pytest.mark.parametrize(
    ("facing", "right", "up", "view"),
    [(0, 0, 0, 12), (0, 90, 0, 15), (60, 90, 30, 29), (300, -150, -30, 5), (30, 180, 0, 19)],
)
def test_a_marker_lands_in_the_middle_of_the_right_view(facing, right, up, view):
    image = torch.zeros(3, 180, 360, dtype=torch.uint8)
    image[:, 88 - up : 92 - up, [(178 + right + offset) % 360 for offset in range(4)]] = 255
    views = from_equirectangular(image, torch.tensor(level_rotation(math.radians(facing))), Camera(64, 48))
    assert (views[:, 0, 23:25, 31:33].amin((1, 2)) > 200).nonzero().tolist() == [[view]]


def test_furniture_is_where_the_graph_and_instructions_say():
    house, imagery = generate_house(3), HouseImagery([3], Camera(64, 48))
    for number, room in enumerate(house.rooms):
        labels = imagery.labels((house.name, f"v{5 * number:03d}"))
        for piece in room.furniture:
            view = nearest_view(
                *direction(torch.tensor((piece.low + piece.high) / 2 - house.scan.positions[5 * number]))
            )
            assert CLASSES.index(PIECES[piece.name][0]) in labels[view, :, 16:48]
        assert [CLASSES[labels[view, row, 32]] for view, row in [(0, -1), (24, 0)]] == ["floor", "ceiling"]


def test_houses_look_different_and_each_always_the_same():
    imagery, again = HouseImagery([0, 1], SMALL), HouseImagery([1], SMALL)
    first, second = (imagery.views((name, "v000")) for name in ("house000", "house001"))
    assert torch.equal(second, again.views(("house001", "v000")))
    assert (first.float().mean((0, 2, 3)) - second.float().mean((0, 2, 3))).abs().max() > 5


def test_views_are_read_back_as_written(command, tmp_path):
    done = command("views", "houses", "--out", "my views", "--size", "16x12", "--scan", "house000")
    assert done.returncode == 0, done.stderr
    written, rendered, key = (
        FolderImagery(tmp_path / "my views", tmp_path),
        HouseImagery([0], Camera(16, 12)),
        ("house000", "v007"),
    )
    assert written.viewpoints() == rendered.viewpoints()
    assert torch.equal(written.views(key), rendered.views(key))
    assert torch.equal(written.labels(key), rendered.labels(key))
    with pytest.raises(InputError, match=r"house000\.camera\.width was 16 and is now 640"):
        waykeep.views("houses", tmp_path / "my views")


def test_the_real_panorama_and_its_colour_coded_labels(data):
    imagery = FolderImagery(data / "panorama", data)
    [key] = imagery.viewpoints()
    assert imagery.views(key).shape == (36, 3, 480, 640)
    commonest = [CLASSES[row.flatten().bincount()[2:].argmax() + 2] for row in imagery.labels(key).chunk(3)]
    assert (commonest[0], commonest[2]) == ("floor", "ceiling")


def test_label_maps_in_every_form_agree(tmp_path):
    ids = torch.randint(42, (8, 8), dtype=torch.uint8)
    forms = [
        label_picture(ids),
        label_picture(ids).convert("RGB"),
        label_picture(ids).convert("RGBA"),
        Image.fromarray(ids.numpy()),
    ]
    for picture in forms:
        picture.save(tmp_path / "labels.png")
        assert torch.equal(read_labels(tmp_path / "labels.png"), ids)
    assert set(resize_labels(ids[None] // 41 * 41, (13, 5)).unique().tolist()) <= {0, 41}


@pytest.mark.parametrize(("pixels", "said"), [((4, 4), "label 150"), ((4, 4, 3), "#969696")])
def test_a_wrong_label_map_is_named_with_its_value(pixels, said, tmp_path):
    Image.fromarray(np.full(pixels, 150, np.uint8)).save(tmp_path / "bad.png")
    with pytest.raises(InputError, match=f"bad.png.*{said}"):
        read_labels(tmp_path / "bad.png")


def test_pictures_as_cameras_save_them(tmp_path):
    upright = Image.open(photo(tmp_path / "plain.png"))
    turned = Image.Exif()
    turned[0x0112] = 3
    upright.rotate(180).save(tmp_path / "turned.png", exif=turned)
    upright.convert("RGBA").save(tmp_path / "alpha.PNG")
    for name in "turned.png", "alpha.PNG":
        assert torch.equal(read_image(tmp_path / name), read_image(tmp_path / "plain.png"))


def enormous(path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 30_000, 8, 2, 0, 0, 0)
    whole = path.read_bytes()
    path.write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: Image.new("RGB", (128, 64)).save(path), "s/p: view 0 is one flat colour"),
        (lambda path: Image.open(path).resize((64, 48)).save(path), "p.png: it is 64×48"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "p.png: not a whole PNG"),
        (enormous, "p.png: it has more than"),
        (lambda path: photo(path.with_suffix(".jpg")), "same name"),
        (lambda path: photo(path.parent / "q/0.png"), "picture 1, 2, 3, 4, 5 and 30 more"),
        (lambda path: photo(path.parent / "matterport_skybox_images/q_skybox2_sami.jpg"), "picture 0, 1, 3, 4, 5 of"),
        (lambda path: path.unlink(), "no panoramas here"),
    ],
)
def test_bad_panoramas_are_refused_by_name(spoil, said, tmp_path):
    spoil(photo(tmp_path / "in/s/p.png"))
    with pytest.raises(InputError, match=said):
        waykeep.image_features(
            tmp_path / "in", tmp_path / "out", data=tmp_path, settings={"features.encoder": "pixels"}
        )


@pytest.fixture(scope="module")
def view():
    return HouseImagery([0], Camera(320, 240)).views(("house000", "v000"))[13:14]


def test_clip_gives_what_transformers_does(view, tmp_path):
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.CLIPConfig(text_config=small, vision_config=small | {"patch_size": 16}, projection_dim=12)
    model = transformers.CLIPModel(config).eval()
    model.save_pretrained(tmp_path)
    pixels = transformers.CLIPImageProcessorPil()(as_picture(view[0]), return_tensors="pt")["pixel_values"]
    torch.testing.assert_close(PREPROCESSING["clip"](view), pixels, atol=2.1 / 255 / 0.26, rtol=0)
    expected = model.get_image_features(PREPROCESSING["clip"](view)).pooler_output
    torch.testing.assert_close(image_encoder(str(tmp_path))(view), expected)


@pytest.mark.parametrize("preprocessing", ["own", "hamt", "imagenet", "whole", "caffe"])
@pytest.mark.parametrize("kind", ["ViT", "Dinov2", "ResNet"])
def test_each_family_and_preprocessing(kind, preprocessing, view, tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16}
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]} if kind == "ResNet" else sizes
    getattr(transformers, f"{kind}ForImageClassification")(
        getattr(transformers, f"{kind}Config")(**sizes)
    ).save_pretrained(tmp_path)
    encode = image_encoder(str(tmp_path), preprocessing)
    together = encode(torch.cat([view, view.flip(3)]))
    assert together.shape == (2, 8)
    torch.testing.assert_close(together[:1], image_encoder(str(tmp_path), preprocessing)(view))


def test_the_papers_preprocessing(view):
    assert [PREPROCESSING[name](view).shape[2:] for name in ("hamt", "imagenet", "caffe")] == [
        (224, 224),
        (224, 224),
        (240, 320),
    ]
    blue_first = view[0, :, 0, 0].flip(0) - torch.tensor([103.1, 115.9, 123.2])
    torch.testing.assert_close(PREPROCESSING["caffe"](view)[0, :, 0, 0], blue_first, atol=1e-3, rtol=0)
