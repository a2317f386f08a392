"""From a user's photos to a run that has learnt them, and to using it."""

import json

import numpy as np
import pytest
import torch
from makers import TINY_EDITS, read, write

import waykeep
from waykeep import InputError
from waykeep.imagery.house_rendering import HouseImagery
from waykeep.imagery.houses import generate_house
from waykeep.imagery.pictures import as_picture
from waykeep.imagery.projection import Camera
from waykeep.states import load_state
from waykeep.world.features import FeatureStore
from waykeep.world.survey import parts, read_survey

STREAM = TINY_EDITS | {"benchmark.houses": 2, "benchmark.domains": 2, "benchmark.val": [], "benchmark.held_out": 3}
STREAM |= {"method": "esr", "memory.size": 12}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Photos of an unseen house, each taken facing its own way, and their tables."""
    folder, scan, imagery = (
        tmp_path_factory.mktemp("my home"),
        generate_house(1000).scan,
        HouseImagery([1000], Camera(16, 12)),
    )
    (folder / "photos").mkdir()
    rows = ["photo,x,y,z,heading"]
    for index, (name, (x, y, z)) in enumerate(zip(scan.viewpoints, scan.positions, strict=True)):
        image = imagery.panorama((scan.name, name))[0]
        as_picture(image.roll(index % 2 * image.shape[2] // 2, 2)).save(folder / f"photos/{name}.png")
        rows.append(f"{name}.png,{x},{y},{z},{180 * (index % 2)}")
    (folder / "positions.csv").write_text("\n".join(rows))
    (folder / "edges.csv").write_text(
        "from,to\n" + "".join(f"v{a:03d},v{b:03d}\n" for a, b in np.argwhere(np.triu(scan.edges)))
    )
    return folder


@pytest.mark.parametrize("kind", ["stream", "ordinary"])
def test_a_finished_run_learns_a_building_and_walks_it(kind, command, home, houses, tmp_path):
    few = write(tmp_path / "val_unseen.json", read(houses / "R2R/R2R_val_unseen.json")[:10])
    settings = STREAM if kind == "stream" else TINY_EDITS | {"train.edits": ["frequency"], "benchmark.val": [str(few)]}
    before = waykeep.run("envedit-houses", out=tmp_path / "old", settings=settings)
    untouched = (tmp_path / "old/checkpoint.safetensors").read_bytes()
    tables = ["--positions", home / "positions.csv", "--edges", home / "edges.csv"]
    made = command("building", home / "photos", *tables, "--run", "old", "--paths", 20, "--out", "flat")
    assert made.returncode == 0, made.stderr
    assert "20 episodes" in made.stdout
    assert "disconnected" not in made.stdout

    learnt = command("learn", "old", "flat", "--out", "new")
    assert learnt.returncode == 0, learnt.stderr
    assert "flat (new)" in learnt.stdout
    assert "Earlier domains" in learnt.stdout
    assert (tmp_path / "old/checkpoint.safetensors").read_bytes() == untouched
    results, old, new = (
        read(tmp_path / "new/results.json"),
        *(load_state(tmp_path / f"{n}/checkpoint.safetensors") for n in ("old", "new")),
    )
    assert results["domains"][-1] == "flat"
    assert results["matrix"][-2][:-1] == (
        before.matrix[-1] if before.matrix else [pytest.approx(before.splits["val_unseen"])]
    )
    assert new["learner"]["updates"] == old["learner"]["updates"] + 2
    if before.matrix:
        shelves = new["method"]["memory"]["shelves"]
        assert shelves[:2] == [shelf[:4] for shelf in old["method"]["memory"]["shelves"]]
        assert [entry["episode"]["scan"] for entry in shelves[2]] == ["flat"] * 4
    else:
        assert 'method = "keep"' in (tmp_path / "new/config.toml").read_text()

    walked = command(
        "walk", "new", "Enter the kitchen.", "--scan", "flat", "--start", "v000", "--heading", 90, "--map", "walk.svg"
    )
    assert walked.returncode == 0, walked.stderr
    assert (
        json.loads(walked.stdout)["viewpoints"]
        == waykeep.load(tmp_path / "new").walk("flat", "v000", "Enter the kitchen.", 90).viewpoints
    )
    assert "Enter the kitchen." in (tmp_path / "walk.svg").read_text()
    assert (
        waykeep.load(tmp_path / "old", buildings=[tmp_path / "flat"]).walk("flat", "v003", "").viewpoints[0] == "v003"
    )
    with pytest.raises(InputError, match="cannot start at nowhere"):
        waykeep.load(tmp_path / "new").walk("flat", "nowhere", "Stop.")


def test_photos_line_up_with_their_headings_and_cut_off_parts_are_reported(home, tmp_path):
    small = {"features.encoder": "pixels", "features.camera": {"width": 16, "height": 12}}
    (tmp_path / "edges.csv").write_text("".join(line for line in (home / "edges.csv").open() if "v002" not in line))
    built = waykeep.building(
        home / "photos", home / "positions.csv", tmp_path / "flat", tmp_path / "edges.csv", settings=small
    )
    assert "Cut off from the largest part: v002" in str(built)
    direct = waykeep.image_features("houses", tmp_path / "direct", scans=["house1000"], settings=small)
    torch.testing.assert_close(FeatureStore(tmp_path / "flat/features").table(), direct.table(), atol=0.02, rtol=0)
    with pytest.raises(InputError, match="holds other files"):
        waykeep.building(home / "photos", home / "positions.csv", tmp_path / "direct", settings=small)


def test_a_run_on_other_features_says_why_it_cannot_see_photos(home, tmp_path):
    waykeep.run(
        "cvln-houses",
        out=tmp_path / "run",
        settings={"benchmark.houses": 3, "benchmark.domains": 1, "train.updates": 0},
    )
    with pytest.raises(InputError, match="not made from pictures"):
        waykeep.building(home / "photos", home / "positions.csv", tmp_path / "flat", run=tmp_path / "run")


CLEAN = "photo,x,y\n1,0,0\n2,1.5,0\nबैठक,3,0\nfar,30,0\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,\r\n",
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "My flat\n\n" + CLEAN.replace(",", "\t"),
        'Y, X ,Name,notes\n\n0,0,"1.JPG","a, b"\n0,1.5,2.jpg\n0, 3,बैठक.png,\n0,30,far,\n',
    ],
)
def test_tables_as_spreadsheets_save_them(text, tmp_path):
    (tmp_path / "table.csv").write_text(text, newline="")
    scan = read_survey("s", tmp_path / "table.csv")
    assert (scan.viewpoints, scan.positions[:, 0].tolist()) == (["1", "2", "बैठक", "far"], [0, 1.5, 3, 30])
    assert np.argwhere(np.triu(scan.edges)).tolist() == [[0, 1], [1, 2]]
    assert parts(scan) == [["1", "2", "बैठक"], ["far"]]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLEAN.replace("1.5", "1,5"), "line 3: it has more cells"),
        (CLEAN.replace("1.5", ""), "line 3: x is ''"),
        (CLEAN.replace("1.5", "nan"), "line 3: x is 'nan'"),
        (CLEAN.replace("far", "1"), "line 5: the photo '1'"),
        (CLEAN.replace("30", "3"), "same place"),
        (CLEAN.replace("photo,x,y\n", ""), "line 1: the heading needs"),
        ("photo,x,y\n" + "".join(f"{n},{n},0\n" for n in range(5001)), "over 5,000 viewpoints"),
    ],
    ids=range(7),
)
def test_a_bad_table_is_refused_with_its_line(text, said, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(InputError, match=f"table.csv.*{said}"):
        read_survey("s", tmp_path / "table.csv")


@pytest.mark.parametrize("method", ["joint", "adaptercl"])
def test_methods_with_stages_or_agents_of_their_own_learn_a_building(method, home, tmp_path):
    old, flat = tmp_path / "old", tmp_path / "flat"
    before = waykeep.run("envedit-houses", out=old, settings=STREAM | {"method": method})
    waykeep.building(home / "photos", home / "positions.csv", flat, home / "edges.csv", old, paths=10)
    after = waykeep.learn(old, flat, tmp_path / "new")
    assert after.domains == [*before.domains, "flat"]
    assert len(after.matrix) == len(before.matrix) + 1
    assert after.matrix[-2][:-1] == before.matrix[-1]
    updates = [load_state(tmp_path / name / "checkpoint.safetensors")["learner"]["updates"] for name in ("old", "new")]
    assert updates == [4, 6]
    assert waykeep.report(tmp_path / "new").exists()


def test_building_again_keeps_peoples_instructions(home, tmp_path):
    waykeep.run("envedit-houses", out=tmp_path / "run", settings=TINY_EDITS)
    given = home / "photos", home / "positions.csv", tmp_path / "flat", home / "edges.csv", tmp_path / "run"
    assert [waykeep.building(*given, paths=count).episodes for count in (4, 6)] == [4, 6]
    file = tmp_path / "flat/R2R/R2R_train.json"
    edited = write(file, [record | {"instructions": ["Mine."]} for record in read(file)]).read_bytes()
    assert waykeep.building(*given, paths=9).episodes == 6
    assert file.read_bytes() == edited
