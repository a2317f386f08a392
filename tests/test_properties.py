"""What holds for any graph, walk, memory or file. The examples are seeded, so a failure repeats."""

import gzip
import json
import re
import resource
import subprocess
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from makers import COMMAND, as_ndh, as_rxr, line_episode, line_scan, read, tsv_row, write
from msgspec.structs import replace

import waykeep
from waykeep import InputError
from waykeep.continual.memory import Memory
from waykeep.data.captions import read_captions
from waykeep.data.readers import read_episodes, read_paths
from waykeep.evaluation.metrics import episode_scores
from waykeep.evaluation.predictions import read_predictions
from waykeep.experiments.config import load_config
from waykeep.imagery.labels import label_picture, read_labels
from waykeep.imagery.pictures import read_image
from waykeep.states import load_state, save_state
from waykeep.weights import read_weights
from waykeep.world.geometry import direction, view_heading, wrap
from waykeep.world.graph import Graph
from waykeep.world.paths import Paths, padded
from waykeep.world.scans import Scan, read_scans, write_scan
from waykeep.world.simulator import Pose, move
from waykeep.world.survey import read_survey

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)


@st.composite
def graphs(draw):
    random, count = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(2, 12))
    edges = np.triu(random.random((count, count)) < draw(st.floats(0, 1)), 1) | np.eye(count, k=1, dtype=bool)
    names, positions = [str(n) for n in range(count)], random.uniform(0, 10, (count, 3))
    return Graph([Scan("line", names, positions, edges | edges.T, np.zeros((count, 3, 3)))])


def wander(graph, choices):
    poses = [Pose(torch.tensor([0]), torch.tensor([12]))]
    for choice in choices:
        poses.append(move(graph, poses[-1], choice % graph.degree[poses[-1].node]))
    return poses


walks = st.lists(st.integers(0, 20), max_size=10)


@seeded
@given(graphs(), walks)
def test_a_step_follows_an_edge_and_faces_along_it(graph, choices):
    poses = wander(graph, choices)
    for before, after in pairwise(poses):
        offset = graph.positions[after.node] - graph.positions[before.node]
        assert graph.adjacent(after.node.numpy(), before.node.numpy())
        assert graph.distance(before.node.numpy(), after.node.numpy()).item() == pytest.approx(offset.norm().item())
        assert wrap(direction(offset)[0] - view_heading(after.view)).abs() <= np.pi / 12 + 1e-3
    assert move(graph, poses[-1], graph.degree[poses[-1].node]) == poses[-1]


@seeded
@given(graphs(), walks, walks)
def test_metrics_keep_their_order_and_the_teacher_succeeds(graph, reference, walked):
    path, walk = ([int(pose.node) for pose in wander(graph, choices)] for choices in (reference, walked))
    each = [walk, graph.path_to_first(0, path[-1:]), path]
    scores = episode_scores(graph, [line_episode(path)] * 3, Paths(*padded(each)))
    for lower, higher in ("spl", "sr"), ("sr", "osr"), ("sdtw", "ndtw"), ("sdtw", "sr"):
        assert ((scores[lower] >= 0) & (scores[lower] <= scores[higher] + 1e-9) & (scores[higher] <= 100 + 1e-9)).all()
    assert [scores["spl"][1], scores["ndtw"][2], scores["cls"][2]] == pytest.approx([100] * 3)


@seeded
@given(st.integers(0, 30), st.lists(st.integers(1, 20), min_size=1, max_size=8), st.booleans())
def test_a_memory_stays_within_its_size_and_only_loses_old_episodes(capacity, sizes, reservoir):
    memory, random = Memory(capacity), np.random.default_rng(0)
    for domain, size in enumerate(sizes):
        before, episodes = set(memory.kept), [line_episode([0, 1], name=f"{domain}.{n}") for n in range(size)]
        memory.offer(episodes, random) if reservoir else memory.admit(episodes)
        assert len(set(memory.kept)) == len(memory.kept) <= capacity
        assert {entry for shelf in memory.shelves[:-1] for entry in shelf} <= before
        assert all(entry.episode.id.startswith(f"{n}.") for n, shelf in enumerate(memory.shelves) for entry in shelf)
    restored = Memory(capacity)
    restored.load_state_dict(json.loads(json.dumps(memory.state_dict())))
    assert restored.shelves == memory.shelves


TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=30) | st.sampled_from(["बाएँ मुड़ें", "ఎడమవైపు తిరగండి"])
HABITS = st.sets(st.sampled_from(["mark", "crlf", "gzip", "numbers", "extra", "blank lines", "lines"]))


def as_saved(folder, name, records, habits):
    """Write records as a person might have."""
    records = [record | {"my notes": [1]} for record in records] if "extra" in habits else records
    lines = [json.dumps(record, ensure_ascii=False) for record in records]
    if "numbers" in habits:  # ids, and not text that happens to be digits
        lines = [
            re.sub(r'(?<!instruction": )(?<!instructions": \[)(?<!message": )(?<!\\)"([1-9]|0)"', r"\1", line)
            for line in lines
        ]
    ending = ("\r\n" if "crlf" in habits else "\n") * (1 + ("blank lines" in habits))
    text = ending.join(lines) if "lines" in habits else f"[{ending}{f',{ending}'.join(lines)}]"
    content, path = ("\ufeff" * ("mark" in habits) + text + ending).encode(), folder / "my files" / name
    path = path.with_name(name + ".gz" * ("gzip" in habits))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(content) if "gzip" in habits else content)
    return path


def as_r2r(episodes):
    return [
        {"path_id": n, "scan": e.scan, "path": e.path, "heading": 0, "instructions": [e.instruction]}
        for n, e in enumerate(episodes)
    ]


@pytest.mark.parametrize("as_records", [as_r2r, as_rxr, as_ndh])
@seeded
@given(st.lists(TEXT, min_size=1, max_size=3), HABITS)
def test_episodes_as_people_save_them(as_records, tmp_path, texts, habits):
    records = as_records(
        [replace(line_episode([0, 1, 2], name=f"{n}_0"), instruction=text) for n, text in enumerate(texts)]
    )
    clean, saved = (
        [replace(e, file="") for e in read_episodes(as_saved(tmp_path, "e.json", records, h))] for h in ([], habits)
    )
    assert saved == clean
    assert all(text in episode.instruction for text, episode in zip(texts, clean, strict=True))


@seeded
@given(HABITS)
def test_predictions_and_graphs_as_people_save_them(tmp_path, habits):
    walks = [{"instr_id": "7", "trajectory": [["0", 0, 0], ["1", 0, 0]]}, {"instruction_id": 8, "path": ["2"]}]
    assert read_predictions(as_saved(tmp_path, "walks.json", walks, habits)) == [("7", ["0", "1"]), ("8", ["2"])]
    write_scan(tmp_path, line_scan())
    plain = tmp_path / "connectivity/line_connectivity.json"
    saved = as_saved(tmp_path, plain.name, read(plain), habits - {"lines"})
    plain.unlink()
    moved = saved.rename(plain.with_name(saved.name))
    [scan] = read_scans(tmp_path, ["line"])
    moved.unlink()
    assert (scan.viewpoints, scan.edges.tolist()) == (line_scan().viewpoints, line_scan().edges.tolist())


def samples(folder):
    """Write a good file for each reader, and return each with the call that reads it."""
    episodes, stores = [line_episode([0, 1, 2], name="1_0")], (folder / f"store{n}" for n in range(10**6))
    write_scan(folder, line_scan(3))
    label_picture(torch.randint(42, (6, 6), dtype=torch.uint8)).save(folder / "labels.png")
    label_picture(torch.randint(42, (16, 16), dtype=torch.uint8)).convert("RGB").save(folder / "photo.jpg")
    torch.save({"model": {"state_dict": {"weight": torch.ones(2)}}}, folder / "weights.pt")
    save_state(folder / "state.safetensors", {"weights": [torch.ones(2)]})
    texts = {
        "features.tsv": tsv_row("s", "p", np.arange(36, dtype="f4")),
        "positions.csv": "photo,x,y\na,0,0\nb,1,1\n",
        "run.toml": 'seed = 1\nmethod = "esr"\n[agent]\nkind = "hamt"\n[train]\nedits = ["st"]\n[tuned.esr]\n',
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return {
        write(folder / "r2r.json", as_r2r(episodes)): read_episodes,
        write(folder / "rxr.jsonl.gz", as_rxr(episodes)): read_episodes,
        write(folder / "ndh.json", as_ndh(episodes)): read_episodes,
        write(folder / "paths.json", as_r2r(episodes)): read_paths,
        write(folder / "walks.json", [{"instr_id": "1_0", "trajectory": [["0", 0, 0]]}]): read_predictions,
        write(folder / "captions.json", {"p": ["A room."]}): read_captions,
        folder / "connectivity/line_connectivity.json": lambda _: Graph.load(folder, ["line"]),
        folder / "labels.png": read_labels,
        folder / "photo.jpg": read_image,
        folder / "weights.pt": read_weights,
        folder / "state.safetensors": load_state,
        folder / "features.tsv": lambda path: waykeep.import_features(path, next(stores)),
        folder / "positions.csv": lambda path: read_survey("s", path),
        folder / "run.toml": load_config,
    }


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    found = samples(tmp_path_factory.mktemp("samples"))
    for path, reader in found.items():
        reader(path)
    return [(path, path.read_bytes(), reader) for path, reader in found.items()]


@pytest.mark.filterwarnings("ignore")
@settings(seeded, max_examples=150)
@given(
    st.floats(0, 1),
    st.sampled_from([0, 1, 3, 10**6]),
    st.binary(max_size=3) | st.sampled_from([b"[", b'"', b"-", b"\n", b"."]),
)
def test_a_damaged_file_is_read_or_named_and_never_crashes(readers, place, removed, inserted):
    for path, whole, reader in readers:
        cut = round(place * len(whole))
        path.write_bytes(whole[:cut] + inserted + whole[cut + removed :])
        try:
            reader(path)
        except InputError as error:
            assert path.name in str(error) or "store" in str(error)


def bomb(path, opening):
    with path.open("wb") as file:
        file.write(gzip.compress(opening) + gzip.compress(b" " * 2**24) * 200)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda folder: bomb(folder / "walks.json.gz", b"["), "over 2 GiB"),
        (
            lambda folder: write(folder / "walks.json.gz", [{"instr_id": "0_0", "path": ["0", "1"] * 10**5}]),
            "may visit 2,000",
        ),
        (
            lambda folder: write(
                folder / "connectivity/line_connectivity.json",
                read(folder / "connectivity/line_connectivity.json") * 900,
            ),
            "may have 5,000",
        ),
        (
            lambda folder: write(folder / "split.json", [read(folder / "split.json")[0] | {"scan": "../line"}]),
            "split.json, record 1",
        ),
    ],
    ids=["unzipped size", "walk length", "viewpoints", "scan name"],
)
def test_limits_are_refused_under_a_memory_cap(spoil, said, tmp_path):
    write_scan(tmp_path, line_scan())
    write(tmp_path / "split.json", as_r2r([line_episode([0, 1])]))
    write(tmp_path / "walks.json.gz", [{"instr_id": "0_0", "path": ["0"]}])
    spoil(tmp_path)
    done = subprocess.run(
        [COMMAND, "score", "walks.json.gz", "--episodes", "split.json", "--data", "."],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2),
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert said in done.stderr


def test_a_config_cannot_write_outside_the_data_folder_or_into_a_job_script(tmp_path):
    outside = {"benchmark.houses": 1, "text.vocabulary": "captions/../../vocabulary.txt"}
    with pytest.raises(InputError, match="still lacks data"):
        waykeep.get_data("cvln-houses", tmp_path / "data", outside)
    (tmp_path / "a.toml").write_text('extends = "cvln-houses"\nslurm.partition = "a\\nb"')
    with pytest.raises(InputError, match=r"slurm\.partition"):
        waykeep.sweep(tmp_path / "a.toml", out=tmp_path / "out", slurm=True)
