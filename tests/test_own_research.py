"""Plug-ins, the Gymnasium environment and TensorBoard. The plug-ins are the ones that the manual shows."""

import importlib
import os
import re
import sys
from pathlib import Path

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env
from makers import QUICK, TINY_EDITS, read, write
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import waykeep
import waykeep.gym
from waykeep import InputError
from waykeep.continual.catalogue import METHODS
from waykeep.continual.method import Method
from waykeep.experiments.registration import CATALOGUES

MANUAL = (Path(__file__).parents[1] / "docs/extending.md").read_text()
SOURCES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", MANUAL, re.DOTALL))
SMALL = {"benchmark.houses": 3, "benchmark.domains": 0}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The manual's package, as pip would leave it."""
    site = tmp_path / "site"
    (site / "my_lab-1.0.dist-info").mkdir(parents=True)
    (site / "my_lab-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: my-lab\nVersion: 1.0\n")
    points = re.search(r"```toml\n(\[project.entry.*?)```", MANUAL, re.DOTALL)[1]
    (site / "my_lab-1.0.dist-info/entry_points.txt").write_text(
        points.replace("project.entry-points.", "").replace('"', "")
    )
    for name, source in SOURCES.items():
        (site / f"{name}.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])]))
    monkeypatch.syspath_prepend(site)
    yield
    for name in SOURCES:
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def nothing_stays_registered():
    forget_plug_ins()
    yield
    forget_plug_ins()


def forget_plug_ins():
    for catalogue in CATALOGUES.values():
        catalogue.registered.clear()
        vars(catalogue).pop("_offered", None)


def test_a_new_method_takes_under_forty_lines():
    assert len(SOURCES["my_method"].splitlines()) < 40


def test_an_installed_package_gets_sweeps_and_reports(installed, command, tmp_path):
    changes = ["method=longest", "seed=[0]", "agent={kind='bag',width=8}", "train={edits=['grey'],updates=2,batch=4}"]
    changes += [
        "benchmark={houses=2,domains=2,held_out=3,train=['shouted/train']}",
        "features.camera={width=16,height=12}",
    ]
    (tmp_path / "mine.toml").write_text('extends = "demo"\nfeatures.width = 0\n[[sweep]]\nseed = [0]')
    line = ["sweep", "mine.toml", "--out", "swept", *(f"--set={change}" for change in changes)]
    done = command(*line)
    assert done.returncode == 0, done.stderr
    assert re.search(r"\| longest +\| 1 ", done.stdout)
    [run] = tmp_path.glob("swept/*/seed0")
    assert {"shouted/train", "features grey"} <= set(read(run / "run.json")["inputs"])
    assert read(run / "walks/val.json")["tasks"][0]["instruction"].isupper()
    assert waykeep.predict(run, "val") == read(run / "predictions/val.json")
    checked = command("conform", "method", "longest")
    assert (checked.returncode, checked.stdout.count("ok: ")) == (0, 2), checked.stderr


@pytest.mark.parametrize(("kind", "name"), [("agent", "bag"), ("edit", "grey"), ("dataset", "shouted/train")])
def test_the_manuals_plug_ins_conform(kind, name, installed, houses):
    assert waykeep.conform(kind, name, data=houses)


def test_a_class_from_python_gets_sweeps_too(installed, tmp_path):
    waykeep.register("method", "mine", importlib.import_module("my_method").Longest)
    swept = waykeep.sweep(
        "cvln-houses", out=tmp_path / "swept", settings=QUICK | {"method": ["vanilla", "mine"], "seed": 0}
    )
    assert (len(swept.finished), swept.failed) == (2, {})
    METHODS.registered.clear()
    assert waykeep.predict(swept.finished[1], "val")  # a finished run no longer needs its method
    with pytest.raises(InputError, match="its own method named esr"):
        waykeep.register("method", "esr", Method)


def test_conformance_catches_a_method_that_would_resume_wrongly():
    class Forgetful(Method):
        seen = 0

        def losses(self, current):
            self.seen += 1
            return {name: self.seen * loss for name, loss in super().losses(current).items()}

    waykeep.register("method", "forgetful", Forgetful)
    with pytest.raises(InputError, match=r"1 of 2 checks failed.\n  resumes to the same weights"):
        waykeep.conform("method", "forgetful")


@pytest.mark.parametrize("name", METHODS.own)
def test_our_methods_conform(name):
    small = {"agent.width": 16, "train.steps": 2, "train.average": True} | (
        {"options.samples": 4} if name == "ewc" else {}
    )
    assert len(waykeep.conform("method", name, small)) == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("features", [False, True])
def test_gymnasiums_checker_passes(features):
    check_env(
        gymnasium.make("waykeep/Navigation-v0", preset="cvln-houses", settings=SMALL, features=features).unwrapped
    )


def test_an_outside_policy_is_scored_as_its_file_is(data, tmp_path):
    records = [record for record in read(data / "R2R/R2R_val_unseen.json") if record["scan"] == "8194nk5LbLH"]
    write(tmp_path / "few.json", records)
    env = waykeep.gym.NavigationEnv(split=str(tmp_path / "few.json"), data=data)
    captions = read(data / "captions/8194nk5LbLH.json")
    with pytest.raises(InputError, match="has not been walked"):
        env.scores()
    for name, episode in env.episodes.items():
        seen, _ = env.reset(options={"episode": name})
        assert set(seen["captions"][: seen["mask"].sum()]) <= set(captions[episode.path[0]])
        gained = sum(env.step(1)[1] for _ in range(3))
        *_, stopped, timed_out, info = env.step(waykeep.gym.STOP)
        assert (stopped, timed_out, info["scores"]["gp"]) == (True, False, pytest.approx(gained))
    env.save(tmp_path / "walks.json")
    assert waykeep.score(tmp_path / "walks.json", tmp_path / "few.json", data) == env.scores()


def test_tensorboard_has_the_losses_and_scores(tmp_path):
    waykeep.run(
        "envedit-houses", out=tmp_path, settings=TINY_EDITS | {"train.tensorboard": True, "train.evaluate_every": 2}
    )
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("losses/imitation")] == [1, 2]
    assert events.Scalars("val_unseen/sr")[0].value == pytest.approx(
        read(tmp_path / "results.json")["splits"]["val_unseen"]["sr"]
    )
