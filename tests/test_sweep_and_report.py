import csv
import shutil
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from in_process import sweeping_here
from makers import QUICK, read, tsv_row, write

import waykeep
from waykeep.errors import InputError
from waykeep.experiments.grid import grid
from waykeep.reports.formats import as_csv, as_latex, as_markdown
from waykeep.reports.statistics import mean_and_spread, paired_interval
from waykeep.reports.tables import Table

pytestmark = pytest.mark.xdist_group(__name__)  # so that only one worker makes the shared fixture

SWEEP = [
    {"method": ["vanilla", "esr"], "seed": [0, 1]},
    {"method": "esr", "options.logit_weight": 0},
    {"method": "l2", "train.learning_rate": 1e12},  # this one diverges
]


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def few_pictures(monkeypatch):
    monkeypatch.setattr("waykeep.reports.strips.MOST_PICTURES", 2)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "grid.toml").write_bytes(msgspec.toml.encode({"extends": "cvln-houses", "sweep": SWEEP}))
    with sweeping_here():
        return waykeep.sweep(folder / "grid.toml", out=folder / "out", settings=QUICK)


def test_settings_replace_an_axis_or_apply_to_all():
    runs = grid("cvln-houses", {"method": ["esr", "l2"], "seed": 4, "benchmark.scans": ["a", "b"]})
    assert runs == [{"method": method, "seed": 4, "benchmark.scans": ["a", "b"]} for method in ("esr", "l2")]


def test_one_failure_does_not_stop_a_sweep(swept):
    [(folder, reason)] = swept.failed.items()
    assert folder.parent.name.startswith("l2")
    assert "not finite" in reason
    assert [(run / "results.json").exists() for run in swept.finished] == [True] * 5


def test_a_sweep_skips_the_finished_and_resumes_the_broken(swept, tmp_path):
    out, grid_file = shutil.copytree(swept.folder, tmp_path / "out"), swept.folder.parent / "grid.toml"
    whole, broken = (out / run.relative_to(swept.folder) for run in swept.finished[:2])
    before = read(broken / "results.json")
    (broken / "results.json").unlink()
    [(failed, reason)] = waykeep.sweep(grid_file, out=out, settings=QUICK, jobs=2).failed.items()
    assert failed.parent.name.startswith("l2")
    assert "not finite" in reason
    assert read(broken / "results.json") == before
    assert "Resuming" in (broken / "output.log").read_text()
    assert not (whole / "output.log").exists()
    grid_file.with_name("other.toml").write_text('extends = "grid.toml"\ntrain.clip = 1')
    with pytest.raises(InputError, match=r"train\.clip was 5\.0 and is now 1\.0"):
        waykeep.sweep(grid_file.with_name("other.toml"), out=out, settings=QUICK)


def test_the_report_of_a_sweep(swept, tmp_path):
    for name, settings in {
        "a": {"method": "perpr"},
        "b": {"method": "perpr-rev"},
        "c": {"method": "perpr", "memory.size": 4},
    }.items():
        waykeep.run("cvln-houses", out=tmp_path / name, settings=QUICK | settings)
    page = waykeep.report([swept.folder, tmp_path], tmp_path / "report")
    tables = {path.stem: rows(path) for path in (page.parent / "tables").glob("*.csv")}
    vanilla, l2, _, _, esr = tables["table1"]
    errors = np.array([read(run / "results.json")["average"]["ne"] for run in swept.finished[:4]]).reshape(2, 2)
    assert [float(vanilla["AvgNE"]), float(vanilla["AvgNE sd"])] == pytest.approx(
        [errors[0].mean(), errors[0].std(ddof=1)], abs=0.051
    )
    assert float(esr["NE − Vanilla"]) == pytest.approx(errors[1].mean() - errors[0].mean(), abs=0.051)
    assert (l2["n"], l2["AvgSR"]) == ("0 of 1", "missing")
    assert [row["Memory"] for row in tables["table2"]] == ["4", "10"]
    assert [row["Method"] for row in tables["table3"]] == ["PerpR", "PerpR-Rev"]
    assert [row["Method"] for row in tables["table4"]] == ["ESR", "ESR (options.logit_weight=0)"]
    assert {path.stem for path in (page.parent / "figures").iterdir()} == {"matrices", "curves", "figure4"}
    assert "Missing runs: L2" in page.read_text()


def test_the_report_of_an_ordinary_run_shows_names_as_text(tmp_path):
    settings = {
        "benchmark.domains": 0,
        "benchmark.val": ["r2r/val_unseen"],
        "benchmark.name": "<b>mine</b>",
        "train.evaluate_every": 1,
    }
    results = waykeep.run("cvln-houses", out=tmp_path, settings=QUICK | settings)
    page = waykeep.report(tmp_path).read_text()
    assert "&lt;b&gt;mine" in page
    assert "<b>" not in page
    assert rows(tmp_path / "tables/scores.csv")[0]["NE"] == f"{results.splits['val_unseen']['ne']:.1f}"


def test_imports_scores_and_reports_without_pictures_need_no_torch(tmp_path, houses):
    episodes = houses / "R2R/R2R_train.json"
    write(tmp_path / "few.json", read(episodes)[:4])
    split = [str(tmp_path / "few.json")]
    settings = {"benchmark.train": split, "benchmark.val": split, "train.updates": 1, "start.word_encoder": ""}
    waykeep.run("r2r-captions", houses, tmp_path / "run", settings | {"features.path": "in-sight", "features.width": 0})
    (tmp_path / "views.tsv").write_text(tsv_row("line", "0", np.random.default_rng(0).random((36, 8), np.float32)))
    program = f"""
import sys, waykeep
assert waykeep.score("run/predictions/few.json", "few.json", {str(houses)!r})["episodes"] == 12
waykeep.report("run")
assert waykeep.import_features("views.tsv", "store").record().width == 8
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_keeps_lead_is_measured_against_the_better_joint(tmp_path):
    designs = [("vanilla", False, 20), ("joint", False, 30), ("joint", True, 40), ("keep", True, 35)]
    for method, average, success in designs:
        out, given = tmp_path / f"{method}{average}", {"train.average": True} if average and method != "keep" else {}
        waykeep.run("cvln-houses", out=out, settings=QUICK | given | {"method": method, "train.updates": 1})
        results, each = read(out / "results.json"), read(out / "scores/val.json")
        results["average"]["sr"], each["scores"]["sr"] = success, [success] * len(each["ids"])
        write(out / "results.json", results)
        write(out / "scores/val.json", each)
    lead = rows(waykeep.report(tmp_path).parent / "tables/lead.csv")
    assert [float(row["Gap closed (%)"]) for row in lead] == [0, 50, 100, 75]
    assert [row["Keep's lead"] for row in lead] == ["+15.0", "+5.0", "-5.0", ""]


def test_one_seed_has_no_spread():
    assert [mean_and_spread(values) for values in ([], [2], [1, 2, 3])] == ["n/a", "2.0", "2.0 ± 1.0"]


def test_paired_intervals():
    domains, groups = ["a"] * 100 + ["b"] * 300, [str(index) for index in range(400)]
    assert paired_interval(np.array([[1.0] * 100 + [3.0] * 300]), domains, groups) == pytest.approx((2, 2, 2))
    assert paired_interval(np.array([[0.0] * 400, [1.0] * 400]), domains, groups) == pytest.approx((0.5, 0, 1))
    noise = np.resize([1.0, 1, 1, 1, -1, -1, -1, -1], (1, 400))
    assert paired_interval(noise, ["a"] * 400, groups) == pytest.approx((0, -1.96 / 20, 1.96 / 20), abs=0.01)
    by_path = [str(index // 4) for index in range(400)]
    assert paired_interval(noise, ["a"] * 400, by_path) == pytest.approx((0, -1.96 / 10, 1.96 / 10), abs=0.021)


def test_cells_stay_text_in_every_format():
    table = Table("t", "T", ["Method", "SR", "Gain"], [[r"=a_b|\x&", "1.0 ± 0.5", "-1.0 [-2.0, +0.5]"]])
    assert as_csv(table).splitlines() == [
        "Method,SR,SR sd,Gain,Gain low,Gain high",
        r"'=a_b|\x&,1.0,0.5,-1.0,-2.0,+0.5",
    ]
    assert r"=a\_b\textbar{}\textbackslash{}x\& & 1.0 $\pm$ 0.5" in as_latex(table)
    assert r"| =a_b\|\\x\& |" in as_markdown(table)
