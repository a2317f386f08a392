"""`waykeep data check` and `get`, against a server on loopback, and other programs' folders used in place."""

import gzip
import io
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import transformers
from in_process import succeed
from makers import QUICK, as_ndh, as_rxr, read, tsv_row, write

import waykeep
from waykeep import InputError
from waykeep.data.origins import checksums, origin_of
from waykeep.data.readers import read_episodes, split_file
from waykeep.files import digest
from waykeep.world.features import FeatureStore

ANY_HOUSES = {key: value for key, value in QUICK.items() if key != "benchmark.houses"} | {"benchmark.houses": 0}
NDH = {"benchmark.train": ["ndh/train"], "benchmark.val": [], "features.path": "img_features/CLIP-ViT-B-16-views.tsv"}


@pytest.fixture
def server():
    """Serves `files`. A value may be a function of the request's handler, to answer badly."""
    files, asked = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path[1:])
            body = files.get(self.path[1:], lambda handler: handler.send_error(404))
            return body(self) if callable(body) else self.answer(body, len(body))

        def answer(self, body, length=None):
            self.send_response(200)
            if length:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.asked, running.address = files, asked, f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def as_tsv(store):
    return "".join(tsv_row(*key, views) for key, views in zip(store.record().viewpoints, store.table(), strict=True))


def test_our_checksums_are_those_of_the_real_files(data):
    assert len(checksums()) == 187
    assert all(digest(data / name) == known and not origin_of(name).by_hand for name, known in checksums().items())


def test_one_command_goes_from_nothing_to_a_real_run(command, server, data, tmp_path, monkeypatch, few_sentences):
    server.files |= {name: (data / name).read_bytes() for name in checksums()}
    refused = command("data", "get", "--data", "my data", "--mirror", server.address)
    assert (refused.returncode, server.asked) == (1, [])
    assert "non-commercial" in refused.stderr
    assert "--accept-terms" in refused.stderr

    assert waykeep.get_data("r2r-captions", tmp_path / "my data", accept_terms=True, mirror=server.address).ok
    assert len(server.asked) == 183
    for path in sorted(tmp_path.glob("my data/captions/*")):  # encoding all of them would take minutes
        if path.stem != "8194nk5LbLH":
            path.unlink()
    write(tmp_path / "one.json", [r for r in read(data / "R2R/R2R_val_unseen.json") if r["scan"] == "8194nk5LbLH"])
    (tmp_path / "my data/connectivity/8194nk5LbLH_connectivity.json").unlink()
    small = [
        "benchmark.train=[one.json]",
        "benchmark.val=[one.json]",
        "train.updates=2",
        "start.word_encoder=",
        "features.width=8",
    ]
    monkeypatch.chdir(tmp_path)
    line = ["data", "get", "--data", "my data", "--mirror", server.address, "--accept-terms", "--run"]
    succeed([*line, *(f"--set={change}" for change in small)])
    assert (len(server.asked), len(list(tmp_path.glob("runs/*/results.json")))) == (184, 1)


BAD_ANSWERS = {
    "answered 404": lambda handler, whole: handler.send_error(404),
    "a web page": lambda handler, whole: handler.answer(b"\n<!DOCTYPE html><p>Sign in</p>"),
    "cut short": lambda handler, whole: handler.answer(whole[:200], len(whole)),
    "not a whole file|checksum": lambda handler, whole: handler.answer(whole[:200]),
}


@pytest.mark.parametrize("said", BAD_ANSWERS)
@pytest.mark.parametrize(
    ("split", "name"),
    [
        ("ndh/train", "NDH/train.json"),
        ("r2r/train", "R2R/R2R_train.json"),
        ("rxr/train", "RxR/rxr_train_guide.jsonl.gz"),
    ],
)
def test_a_bad_answer_leaves_no_file(said, split, name, server, episodes, tmp_path):
    whole = write(tmp_path / "source" / name, as_rxr(episodes)).read_bytes()
    server.files[name] = lambda handler: BAD_ANSWERS[said](handler, whole)
    with pytest.raises(InputError, match=f"{name}: .*({said}).*by hand"):
        waykeep.get_data("r2r-captions", tmp_path / "data", {"benchmark.train": [split]}, True, server.address)
    assert [path.name for path in (tmp_path / "data").rglob("*") if path.is_file()] in ([], [".lock"])


def test_an_archive_gives_its_one_file_and_a_file_placed_by_hand_is_kept(server, houses, episodes, tmp_path):
    data, archive = tmp_path / "deep" / "data", io.BytesIO()
    shutil.copytree(houses / "connectivity", data / "connectivity")
    write(data / "NDH/train.json", as_ndh(episodes))
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("../../CLIP-ViT-B-16-views.tsv", as_tsv(FeatureStore(houses / "in-sight")))
        zipped.writestr("../other.txt", "not wanted")
    server.files["downloads/features.zip"] = archive.getvalue()
    assert waykeep.get_data("r2r-captions", data, NDH, True, server.address).ok
    assert server.asked == ["downloads/features.zip"]
    assert [path.relative_to(data).as_posix() for path in tmp_path.rglob("*.t[sx][vt]")] == [NDH["features.path"]]


def test_check_names_what_is_missing_or_damaged(command, houses, tmp_path):
    data = shutil.copytree(houses, tmp_path / "data")
    own = ["cvln-houses", "--data", "data", "--set", "benchmark.houses=0", "--set", "benchmark.domains=3"]
    assert command("data", "check", *own).returncode == 0
    (data / "connectivity/house001_connectivity.json").write_text("[{")
    (data / "connectivity/house002_connectivity.json").unlink()
    done = command("data", "check", *own)
    assert done.returncode == 1
    for said in (
        "damaged  connectivity/house001",
        "not valid JSON",
        "missing  connectivity/house002",
        "present  R2R/R2R_train.json",
        "Terms: ",
        "cannot run",
    ):
        assert said in done.stdout

    everything = waykeep.check_data(data=tmp_path / "empty")
    assert everything.ok
    assert everything.presets["envedit-houses"] == []
    assert "img_features/CLIP-ViT-B-16-views.tsv" in everything.presets["r2r-envdrop"]
    assert not any("skybox" in finding.name for finding in everything.findings)


@pytest.mark.parametrize("edit", ["st", "style"])
def test_check_asks_for_an_edits_weights_by_either_of_its_names(edit, tmp_path):
    found = waykeep.check_data("envedit-houses", tmp_path, {"train.edits": [edit], "style.weights": "mine.safetensors"})
    assert found.presets["envedit-houses"] == ["mine.safetensors"]


def test_check_finds_features_cut_at_a_scan_boundary(houses, tmp_path):
    rows = as_tsv(FeatureStore(houses / "in-sight")).splitlines(keepends=True)
    (tmp_path / "cut.tsv").write_text("".join(row for row in rows if row.startswith("house000")))
    found = waykeep.check_data("cvln-houses", houses, ANY_HOUSES | {"features.path": tmp_path / "cut.tsv"})
    assert not found.ok
    assert "no features for house001" in str(found)


@pytest.mark.parametrize(
    ("root", "graphs", "split", "features"),
    [
        ("", "connectivity", "tasks/R2R/data/R2R_train.json", "img_features"),  # MatterSim, EnvDrop and EnvEdit
        ("", "connectivity", "data/R2R_train.json", "img_features"),  # VLN-BERT
        (
            "",
            "datasets/R2R/connectivity",
            "datasets/R2R/annotations/R2R_train_enc.json",
            "datasets/R2R/features",
        ),  # HAMT
        (
            "datasets",
            "datasets/R2R/connectivity",
            "datasets/R2R/annotations/R2R_train_enc.json",
            "datasets/R2R/features",
        ),
    ],
)
def test_other_programs_folders_work_in_place(root, graphs, split, features, houses, tmp_path):
    shutil.copytree(houses / "connectivity", tmp_path / graphs)
    write(tmp_path / split, read(houses / "R2R/R2R_train.json"))
    (tmp_path / features).mkdir()
    (tmp_path / features / "views.tsv.gz").write_bytes(
        gzip.compress(as_tsv(FeatureStore(houses / "in-sight")).encode(), 1)
    )
    theirs = waykeep.run(
        "cvln-houses", tmp_path / root, tmp_path / "a", ANY_HOUSES | {"features.path": "img_features/views.tsv"}
    )
    assert theirs.matrix == waykeep.run("cvln-houses", houses, tmp_path / "b", ANY_HOUSES).matrix


def test_hamts_dialogue_copies_keep_their_token_ids(data, tmp_path):
    encode = transformers.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased").encode
    texts = [e.instruction.replace("oracle:", "[SEP]") for e in read_episodes(data / "NDH/val_seen.json")[:50]]
    walk = {
        "scan": "s",
        "start_pano": "b",
        "start_heading": 1,
        "end_panos": ["d"],
        "nav_steps": [*"abbcd"],
        "nav_idx": 1,
    }
    records = [walk | {"instr_id": number, "instr_encoding": encode(text)} for number, text in enumerate(texts)]
    write(tmp_path / "CVDN/annotations/ndh/train_enc.json", records)
    episodes = read_episodes(split_file(tmp_path, "ndh/train"))
    assert [encode(episode.instruction) for episode in episodes] == [record["instr_encoding"] for record in records]
    assert (episodes[0].task, episodes[0].path, episodes[0].goals) == ("ndh", tuple("bcd"), ("d",))
