import shutil

import h5py
import numpy as np
import pytest
import torch
from makers import line_scan, read, tsv_row, write

import waykeep
from waykeep.errors import InputError
from waykeep.imagery.house_episodes import house_paths
from waykeep.imagery.house_features import in_sight
from waykeep.imagery.houses import generate_house
from waykeep.world.features import FeatureStore
from waykeep.world.graph import Graph
from waykeep.world.simulator import World

VIEWS = np.random.default_rng(0).normal(size=(3, 36, 512)).astype(np.float32)


def tsv(path, tables=VIEWS):
    path.write_text("".join(tsv_row("line", str(index), views) for index, views in enumerate(tables)))
    return path


@pytest.mark.parametrize(
    "tables", [VIEWS, np.abs(VIEWS).astype(np.float16).astype(np.float32), VIEWS.round(), VIEWS.round(2)]
)
def test_tsv_import_is_exact(tmp_path, tables):
    file = tsv(tmp_path / "f.tsv", tables)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    store = waykeep.import_features(file, tmp_path / "store", encoder="clip")
    assert np.array_equal(store.table(), tables)
    assert (store.record().encoder, store.record().viewpoints[2]) == ("clip", ("line", "2"))


def test_spaces_around_a_name_are_not_part_of_it(tmp_path):
    (tmp_path / "f.tsv").write_text(tsv_row("line ", " 0", VIEWS[0]))
    assert waykeep.import_features(tmp_path / "f.tsv", tmp_path / "store").record().viewpoints == [("line", "0")]


@pytest.mark.parametrize("logits", [0, 1000])
def test_hdf5_import_drops_class_logits(tmp_path, logits):
    with h5py.File(tmp_path / "f.hdf5", "w") as file:
        for index, views in enumerate(VIEWS):
            file.create_dataset(f"line_{index}", data=np.hstack([views, np.ones((36, logits))]), compression="gzip")
    assert np.array_equal(waykeep.import_features(tmp_path / "f.hdf5", tmp_path / "store").table(), VIEWS)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([VIEWS[0], VIEWS[1, :18]], "line 2: the row ends after 9,216 of 18,432 values"),
        ([VIEWS[0], VIEWS[1] * np.float32("nan")], "line 2: viewpoint line/1 has NaN"),
        ([VIEWS[0], np.zeros_like(VIEWS[0])], "line 2: viewpoint line/1 has constant"),
        (VIEWS.astype(np.float16), "line 1: the values look like float16"),
    ],
)
def test_bad_rows_are_named_and_leave_no_store(tmp_path, tables, message):
    with pytest.raises(InputError, match=f"f.tsv, {message}"):
        waykeep.import_features(tsv(tmp_path / "f.tsv", tables), tmp_path / "store")
    assert [path.name for path in (tmp_path / "store").iterdir() if path.name != ".lock"] == []


def test_a_file_cut_at_a_row_is_refused_before_any_walk(tmp_path):
    store = waykeep.import_features(tsv(tmp_path / "f.tsv"), tmp_path / "store")
    with pytest.raises(InputError, match="no features for line/3, line/4, line/5"):
        World(Graph([line_scan()]), store)


def test_variants_must_be_alike_and_are_never_overwritten(tmp_path):
    file, out = tsv(tmp_path / "f.tsv"), tmp_path / "store"
    waykeep.import_features(file, out, encoder="clip")
    assert set(waykeep.import_features(file, out, "styled", "clip").records) == {"original", "styled"}
    with pytest.raises(InputError, match="already has the variant"):
        waykeep.import_features(file, out, encoder="clip")
    with pytest.raises(InputError, match="Unlike features"):
        waykeep.import_features(file, out, "other", "resnet")
    with pytest.raises(InputError, match=r"shape \(36, 8\)"):
        waykeep.import_features(tsv(tmp_path / "g.tsv", VIEWS[..., :8].copy()), out, "narrow", "clip")


def test_damaged_and_newer_stores(tmp_path):
    store = waykeep.import_features(tsv(tmp_path / "f.tsv"), tmp_path)
    (tmp_path / "original.f32").write_bytes(b"1234")
    with pytest.raises(InputError, match=r"original\.f32"):
        store.table()
    write(tmp_path / "original.json", read(tmp_path / "original.json") | {"format": 2})
    with pytest.raises(InputError, match="format 2"):
        FeatureStore(tmp_path)


def test_captions_land_at_their_headings_and_ignore_other_scans(data, tmp_path, few_sentences):
    texts = ["A bed.", "A sink.", "A staircase.", "A piano.", "A bed.", "A sofa.", "A garden.", "A fridge."]
    write(tmp_path / "captions/a.json", {"v": texts, "w": texts[2:] + texts[:2]})
    alone = torch.tensor(waykeep.caption_features(tmp_path, width=16).table())
    torch.testing.assert_close(alone[0, 12], alone[0, 18])  # the two beds, north and south
    torch.testing.assert_close(alone[1, 12:24], alone[0, 12:24].roll(-3, 0))  # two captions on is 90° clockwise
    assert not torch.allclose(alone[0, 12], alone[0, 15])
    shutil.copy(min((data / "captions").iterdir(), key=lambda path: path.stat().st_size), tmp_path / "captions/z.json")
    assert np.array_equal(waykeep.caption_features(tmp_path, width=16).table()[:2], alone)


@pytest.mark.parametrize("number", range(6))
def test_generated_houses_are_sound(number):
    house = generate_house(number)
    floor, graph = house.scan.positions[:, :2], Graph([house.scan])
    assert np.array_equal(floor, generate_house(number).scan.positions[:, :2])
    assert np.isfinite(graph.distance(np.array(0), np.arange(len(floor)))).all()
    assert all(in_sight(house, eye, floor[edges]).all() for eye, edges in zip(floor, house.scan.edges, strict=True))
    assert not in_sight(house, floor[1], floor).all()
    for piece in (piece for room in house.rooms for piece in room.furniture):
        assert not ((floor > piece.low[:2]) & (floor < piece.high[:2])).all(1).any()
    for record in house_paths(house, 5, 0):
        room, corner = divmod(int(record["path"][-1][1:]), 5)
        named = house.rooms[room].kind, house.rooms[room].furniture[corner - 1].name
        assert all(word in text for word in named for text in record["instructions"])
