"""The benchmarks' domains, on real files and on full-size stand-ins."""

import pytest
from makers import AGENTS, random_world, read, write
from stand_ins import stand_in_folder

import waykeep
from waykeep.errors import InputError
from waykeep.experiments.benchmarks import load_benchmark
from waykeep.experiments.config import load_config

pytestmark = pytest.mark.xdist_group(__name__)  # so that only one worker makes the shared fixture


@pytest.fixture(scope="module")
def stand_ins(data, real_graph, tmp_path_factory):
    folder = stand_in_folder(tmp_path_factory.mktemp("stand-ins"), data)
    random_world(folder / "features", real_graph, width=4)
    return folder


def benchmark_of(preset, data, seed=0):
    return load_benchmark(load_config(preset).benchmark, data, seed)


def test_the_r2r_stream(data):
    first, second = (benchmark_of("cvln-r2r-captions", data, seed).domains for seed in (0, 1))
    assert first != second
    assert set(first) == set(second)
    assert [len({episode.group for episode in domain.val}) for domain in first] == [20] * 20
    assert min(len(domain.train + domain.val) for domain in first) >= 300


def test_settings_were_chosen_outside_both_streams(data):
    tuning, *streams = (
        {d.name for d in benchmark_of(name, data).domains}
        for name in ("cvln-r2r-captions-tuning", "cvln-r2r-captions", "cvln-ndh-captions")
    )
    assert len(tuning) == 20
    assert not tuning & set.union(*streams)
    other = {domain.name for domain in benchmark_of("cvln-r2r-captions-other", data).domains}
    assert len(other - tuning - streams[0]) == 20


def test_the_dialogue_stream_holds_out_whole_dialogues(data):
    domains = benchmark_of("cvln-ndh-captions", data).domains
    assert len(domains) == 20
    for domain in domains:
        assert domain.val
        assert not {episode.group for episode in domain.train} & {episode.group for episode in domain.val}


@pytest.mark.parametrize(
    ("preset", "agent", "domains", "scans"), [("i-cvln", "oscar", 20, 20), ("d-cvln", "hamt-static", 11, 45)]
)
def test_the_papers_benchmarks_end_to_end(preset, agent, domains, scans, stand_ins, tmp_path, capsys):
    small = {"agent": AGENTS[agent], "text.tokenizer": "words", "start.pretrained": ""}
    small |= {"features.path": "features", "features.width": 4, "train.updates": 1, "train.steps": 2, "method": "esr"}
    small |= {"text.length": 12}
    results = waykeep.run(preset, stand_ins, tmp_path, small)
    listed = read(tmp_path / "domains.json")
    assert (len(results.matrix), sum(len(domain["scans"]) for domain in listed)) == (domains, scans)
    assert (results.memory_size, results.headline) == ((500, "sr") if preset == "i-cvln" else (100, "gp"))
    assert f"{sum(len(domain['train']) for domain in listed):,} training" in (said := capsys.readouterr().err)
    assert (
        "the paper has 15,700 and 1,563" if preset == "i-cvln" else "382 validation episodes (the paper has 3,737"
    ) in said


@pytest.mark.parametrize(
    ("preset", "file", "message"),
    [
        ("i-cvln", "R2R/R2R_train.json", "the official file 14,039"),
        ("d-cvln", "NDH/train.json", "only part of the benchmark"),
        ("d-cvln", "NDH/val_seen.json", "the official file 382"),
    ],
)
def test_partial_data_is_refused(preset, file, message, stand_ins, tmp_path):
    for path in stand_ins.glob("[RN]*/*"):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        (tmp_path / path.relative_to(stand_ins)).symlink_to(path)
    (tmp_path / file).unlink()
    write(tmp_path / file, read(stand_ins / file)[::2])
    with pytest.raises(InputError, match=message):
        benchmark_of(preset, tmp_path)
