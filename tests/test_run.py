import base64
import json
import os
import shutil
import subprocess

import msgspec
import pytest
from makers import AGENTS, COMMAND, QUICK, as_ndh, as_rxr, read, same_weights, write

import waykeep
from waykeep.cli.settings import parse_settings
from waykeep.continual.catalogue import METHODS
from waykeep.errors import InputError
from waykeep.experiments.config import load_config, preset_names, read_table
from waykeep.experiments.grid import grid
from waykeep.files import sole_writer
from waykeep.states import load_state
from waykeep.training.learner import Learner

pytestmark = pytest.mark.xdist_group(__name__)  # groups start first, so the demo is not left for last


def quick(out, **settings):
    return waykeep.run("cvln-houses", out=out, settings=QUICK | settings)


def outcome(folder):
    results = read(folder / "results.json") | {"seconds": 0}
    return results, (folder / "log.jsonl").read_text(), read(folder / "predictions/val.json")


@pytest.mark.parametrize("preset", preset_names())
def test_every_preset_and_each_of_its_sweeps_runs_is_valid(preset):
    for settings in [{}, *(grid(preset, {}) if "sweep" in read_table(preset) else [])]:
        config = load_config(preset, settings)
        assert config.method == settings.get("method", "keep" if config.benchmark.continual else "vanilla")
        assert config.train.average == settings.get("train.average", config.method == "keep")


def test_settings_take_toml_values_and_bare_words():
    given = ["a=1", "b=1e-3", "c=esr", "d=[17DRP5sb8fy, 2azQ1b91cZZ]", 'e=["x"]', "f=true", "g="]
    assert list(parse_settings(given).values()) == [1, 0.001, "esr", ["17DRP5sb8fy", "2azQ1b91cZZ"], ["x"], True, ""]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.update": 3}, "unknown field `update` - at `train`"),
        ({"train.batch": 0}, "at `train.batch`"),
        ({"method": "replay"}, "no method is named replay"),
        ({"method": "l2", "options.samples": 2}, "unknown field `samples` - at `options`"),
        ({"precision": "fp16"}, "at `precision`"),
        ({"device": "abacus"}, "device=abacus cannot be used"),
        ({"benchmark.scans": ["house000", "hose001"]}, "Scan hose001 has no episodes"),
        ({"benchmark.held_out": 100}, "leaves none for training"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        quick(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_layers_of_a_config(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "cvln-houses"\n[tuned.esr]\ntrain.learning_rate = 0.5\ntrain.clip = 2')
    (tmp_path / "b.toml").write_text('extends = "a.toml"\ntrain.learning_rate = 0.25')
    esr = {"method": "esr"}
    assert load_config(tmp_path / "a.toml").train.learning_rate == load_config("cvln-houses").train.learning_rate
    assert load_config(tmp_path / "a.toml", esr).train.learning_rate == 0.5
    assert load_config(tmp_path / "a.toml", esr | {"train.learning_rate": 0.1}).train.learning_rate == 0.1
    assert (
        load_config(tmp_path / "b.toml", esr).train.learning_rate,
        load_config(tmp_path / "b.toml", esr).train.clip,
    ) == (0.25, 2)


def test_another_kind_of_agent_starts_from_its_own_defaults():
    agent = load_config("r2r-captions", {"agent.width": 48, "agent.kind": "hamt"}).agent
    assert (agent.width, agent.cross_layers, agent.critic_width) == (48, 4, 512)


def test_a_new_start_replaces_the_presets():
    start = load_config("r2r-hamt", {"start.text_encoder": "some/bert"}).start
    assert (start.pretrained, start.text_encoder) == ("", "some/bert")


def test_a_run_folder(tmp_path, houses):
    results = quick(tmp_path, method="esr")
    domains = read(tmp_path / "domains.json")
    assert [domain["name"] for domain in domains] == results.domains
    assert [[cell is not None for cell in row] for row in results.matrix] == [
        [True, True, False],
        [True] * 3,
        [True] * 3,
    ]
    assert results.average["ne"] == pytest.approx(sum(cell["ne"] for cell in results.matrix[-1]) / 3)
    assert load_config(tmp_path / "config.toml") == load_config("cvln-houses", QUICK | {"method": "esr"})
    assert [json.loads(line)["update"] for line in (tmp_path / "log.jsonl").read_text().splitlines()] == list(
        range(1, 10)
    )

    held = {name for domain in domains for name in domain["val"]}
    records = [record for record in read(houses / "R2R/R2R_train.json") if f"{record['path_id']}_0" in held]
    rescored = waykeep.score(tmp_path / "predictions/val.json", write(tmp_path / "val.json", records), houses)
    assert rescored == pytest.approx(results.splits["val"])
    assert waykeep.predict(tmp_path, "val") == read(tmp_path / "predictions/val.json")


@pytest.mark.parametrize("method", [*METHODS, "first-domain"])
def test_a_broken_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, method):
    settings = {"method": method, "train.a2c": 1, "train.steps": 4} | (
        {"options.samples": 2} if method == "ewc" else {}
    )
    if method == "first-domain":
        settings |= {"method": "adaptercl", "options.backbone": method}
    quick(tmp_path / "whole", **settings)
    update = Learner.update
    for fatal, seconds in (1, 0), (3, 0), (5, 0), (8, 1000):  # within a domain, between two, and past the last save
        monkeypatch.setattr(Learner, "update", lambda self, *a: update(self, *a) if self.updates != fatal else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            quick(tmp_path / "broken", **settings | {"train.checkpoint_seconds": seconds})
    monkeypatch.undo()
    quick(tmp_path / "broken", **settings)
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    first, second = (load_state(tmp_path / name / "agent.safetensors")["weights"] for name in ("whole", "broken"))
    assert all(same_weights(*pair) for pair in zip(first, second, strict=True))
    assert waykeep.predict(tmp_path / "broken", "val") == outcome(tmp_path / "whole")[2]


def test_methods_compare_in_pairs(tmp_path):
    vanilla, replay, joint = (quick(tmp_path / method, method=method) for method in ("vanilla", "randr", "joint"))
    assert vanilla.matrix[0] == replay.matrix[0]
    assert vanilla.domains == replay.domains == joint.domains
    assert len(joint.matrix) == 1
    assert len((tmp_path / "joint/log.jsonl").read_text().splitlines()) == 9


def test_a_folder_belongs_to_one_run(tmp_path):
    finished = quick(tmp_path)
    assert quick(tmp_path) == finished
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        quick(tmp_path, seed=1)
    with sole_writer(tmp_path), pytest.raises(InputError, match="another process"):
        quick(tmp_path)


def test_a_manifest_repeats_another_runs_stream(tmp_path):
    first = quick(tmp_path / "a", seed=1)
    assert quick(tmp_path / "b", seed=2).domains != first.domains
    quick(tmp_path / "c", seed=2, **{"benchmark.manifest": tmp_path / "a/domains.json"})
    assert read(tmp_path / "c/domains.json") == read(tmp_path / "a/domains.json")


def test_domains_of_ones_own(tmp_path):
    quick(tmp_path, **{"benchmark.groups": {"east": ["house000", "house002"], "west": ["house001"]}})
    assert {d["name"]: len(d["train"] + d["val"]) for d in read(tmp_path / "domains.json")} == {
        "east": 600,
        "west": 300,
    }


@pytest.fixture(scope="module")
def three_tasks(houses, episodes, tmp_path_factory):
    folder = shutil.copytree(houses, tmp_path_factory.mktemp("tasks") / "my data")
    records = read(folder / "R2R/R2R_train.json")
    write(folder / "R2R/R2R_val.json", records[:3])
    write(folder / "R2R/R2R_test.json", [record | {"path": record["path"][:1]} for record in records[:3]])
    for split, chosen in ("train", episodes[::9]), ("val", episodes[:9]), ("test", episodes[:9]):
        write(folder / f"RxR/rxr_{split}_guide.jsonl.gz", as_rxr(chosen, split != "test"))
        write(folder / f"NDH/{split}.json", as_ndh(chosen, split != "test"))
    return folder


TASKS = {
    "r2r": ("R2R/R2R_{}.json", "instr_id", {"reward": "fidelity", "teacher": "shortest", "environmental_dropout": 0.4}),
    "rxr": ("RxR/rxr_{}_guide.jsonl.gz", "instruction_id", {"reward": "overshoot", "teacher": "rejoin"}),
    "ndh": ("NDH/{}.json", "inst_idx", {"reward": "goal-room", "dialogue_paths": True}),
}


def ordinary(folder, data, agent, task="r2r", **changes):
    table = {
        "benchmark": {
            "train": [f"{task}/train"],
            "val": [f"{task}/val", f"{task}/test"],
            "extra": ["R2R/R2R_val.json"],
        },
        "features": {"path": "in-sight"},
        "agent": AGENTS[agent],
        "train": {"updates": 2, "batch": 3, "steps": 5, "imitation": 0.2, "a2c": 1, "evaluate_every": 2}
        | TASKS[task][2],
    }
    folder.with_suffix(".toml").write_bytes(msgspec.toml.encode(table))
    return waykeep.run(folder.with_suffix(".toml"), data, folder, changes)


@pytest.mark.parametrize("agent", ["envdrop", "oscar", "hamt-static"])
@pytest.mark.parametrize("task", TASKS)
def test_each_agent_on_each_task(tmp_path, three_tasks, agent, task):
    results, (file, key, _) = ordinary(tmp_path / "run", three_tasks, agent, task), TASKS[task]
    assert results.splits["test"] is None
    entries = waykeep.predict(tmp_path / "run", "val", three_tasks, tmp_path / "val")
    assert type(entries[0][key]) is (str if task == "r2r" else int)
    assert waykeep.score(tmp_path / "val", three_tasks / file.format("val"), three_tasks) == results.splits["val"]
    waykeep.predict(tmp_path / "run", "test", three_tasks, tmp_path / "test")
    assert (tmp_path / "test").read_bytes() == next((tmp_path / "run/predictions").glob("test.*")).read_bytes()
    with pytest.raises(InputError, match="all 9 walks are valid"):
        waykeep.score(tmp_path / "test", three_tasks / file.format("test"), three_tasks)


def test_ensembles_of_runs(tmp_path, three_tasks, command):
    write(three_tasks / "R2R/R2R_few.json", read(three_tasks / "R2R/R2R_val_unseen.json")[::8])
    runs = [tmp_path / name for name in ("envdrop", "prevalent", "hamt-updated")]
    for run in runs:
        ordinary(run, three_tasks, run.name, **{"features.blind": run.name == "prevalent"})
    alone = [waykeep.predict(run, "few", three_tasks) for run in runs]
    assert waykeep.predict([runs[1]] * 2, "few", three_tasks) == alone[1]
    together = json.loads(command("predict", *runs, "--split", "few", "--data", three_tasks).stdout)
    assert together == waykeep.predict(runs[::-1], "few", three_tasks)
    assert together not in alone


def test_changed_input_is_refused(tmp_path, three_tasks):
    data = shutil.copytree(three_tasks, tmp_path / "data")
    ordinary(tmp_path / "run", data, "envdrop")
    write(data / "R2R/R2R_train.json", read(data / "R2R/R2R_train.json")[1:])
    with pytest.raises(InputError, match="the SHA-256 of r2r/train was"):
        ordinary(tmp_path / "run", data, "envdrop")


def test_the_demos_agent_learns(tmp_path, monkeypatch):
    monkeypatch.setattr("waykeep.experiments.studio.UNSEEN", ())  # a stream never enters them
    results = waykeep.run("demo", out=tmp_path, settings={"benchmark.houses": 2, "benchmark.domains": 2})
    assert results.average["sr"] > 15 + max(cell["sr"] for cell in results.untrained)


def test_the_demo_shows_its_runs_and_edits_offline(tmp_path):
    small = ["benchmark={houses=2,domains=2,held_out=2}", "train.updates=2", "style.updates=2", "seed=[0]"]
    small += ["features={camera={width=16,height=12},width=0}"]
    line = [COMMAND, "demo", "--out", "demo", *(f"--set={change}" for change in small)]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    done = subprocess.run(line, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    runs = [read(file) for file in tmp_path.glob("demo/*/seed0/results.json")]
    assert len(runs) == 3
    for results in runs:
        assert f"{results['average']['sr']:.1f}" in done.stdout
        assert f"| {results['average']['ne']:.1f} " in done.stdout  # so small a run may have an SR of 0
    assert "(synthetic)" in done.stdout
    page = (tmp_path / "demo/report.html").read_text()
    assert "Result matrices" in page
    assert base64.b64encode((tmp_path / "demo/edits.png").read_bytes()).decode() in page


def test_a_methods_defaults_yield_only_to_settings_meant_for_it(tmp_path):
    assert load_config("cvln-houses", {"method": "keep"}).train.average
    assert not load_config("cvln-houses", {"method": "keep", "train.average": False}).train.average
    (tmp_path / "resolved.toml").write_text('method = "esr"\ntrain.average = false')
    assert load_config(tmp_path / "resolved.toml", {"method": "keep"}).train.average
