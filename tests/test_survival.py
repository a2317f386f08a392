"""Jobs that are killed, shared among processes, or sent to a cluster."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from makers import QUICK, read, same_weights

import waykeep
from waykeep.continual.catalogue import METHODS
from waykeep.states import load_state, save_state
from waykeep.world.features import FeatureStore

pytestmark = pytest.mark.xdist_group(__name__)  # so that only one worker makes the shared fixture

HERE = Path(__file__).parent


def test_a_few_random_kills():
    line = [sys.executable, HERE / "kills.py", "6", "0", "esr", "back-translation", "spade"]
    done = subprocess.run(line, capture_output=True, text=True, check=False, timeout=400)
    assert done.returncode == 0, done.stderr


def test_a_killed_save_leaves_nothing_after_the_next(tmp_path, monkeypatch):
    def killed(tensors, file, header):
        file.with_name(".tmpN39T0T").touch()  # as safetensors names it
        monkeypatch.setattr(shutil, "rmtree", lambda *_: None)  # a killed process tidies nothing
        raise KeyboardInterrupt

    monkeypatch.setattr("waykeep.states.save_file", killed)
    with pytest.raises(KeyboardInterrupt):
        save_state(tmp_path / "checkpoint", {"weight": torch.ones(3)})
    monkeypatch.undo()
    assert list(tmp_path.iterdir())
    save_state(tmp_path / "checkpoint", {"weight": torch.ones(3)})
    assert list(tmp_path.iterdir()) == [tmp_path / "checkpoint"]


def test_a_checkpoint_is_as_readable_as_any_other_file(tmp_path):
    save_state(tmp_path / "checkpoint", {"weight": torch.ones(3)})
    (tmp_path / "other").touch()
    assert (tmp_path / "checkpoint").stat().st_mode == (tmp_path / "other").stat().st_mode


@pytest.fixture(scope="module")
def teams(tmp_path_factory, houses):
    """What tests/teamwork.py leaves, alone and as one of two processes."""
    folders = {size: tmp_path_factory.mktemp(f"team{size}") for size in (1, 2)}
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    for size, launcher in {1: [sys.executable], 2: torchrun}.items():
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            [*launcher, HERE / "teamwork.py"],
            cwd=folders[size],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
            timeout=400,
        )
        assert done.returncode == 0, done.stderr[-3000:]
    return folders


@pytest.mark.parametrize("method", METHODS)
def test_two_processes_have_the_gradient_of_one_on_the_joined_batch(method, teams):
    alone, together = (torch.load(folder / f"{method}.pt", weights_only=True) for folder in teams.values())
    assert len(alone) == 4
    torch.testing.assert_close(together, alone, atol=2e-5, rtol=1e-3)


def test_a_gem_projects_after_averaging(teams):
    assert [read(folder / "projections.json") for folder in teams.values()] == [read(teams[1] / "projections.json")] * 2
    assert any(read(teams[2] / "projections.json"))


def test_a_team_counts_each_episode_once(teams):
    alone, together = (read(folder / "ordinary/scores/val_unseen.json") for folder in teams.values())
    assert together == alone
    assert len(set(together["ids"])) == len(together["ids"]) == 1200


def test_a_team_resumes_to_the_same_weights(teams):
    for name, file in ("run", "checkpoint"), ("run", "speaker"):
        whole, broken = (load_state(teams[2] / f"{name}-{kind}/{file}.safetensors") for kind in ("whole", "broken"))
        assert same_weights(
            *(state["weights"] if file == "speaker" else state["learner"]["agent"] for state in (whole, broken))
        )
    assert FeatureStore(teams[2] / "store-whole").records == FeatureStore(teams[2] / "store-broken").records


def test_a_team_shares_out_feature_extraction(teams):
    alone, together = (FeatureStore(folder / "store-whole") for folder in teams.values())
    assert together.record() == alone.record()
    assert set(together.records) == {"original", "is1", "st"}
    shares = [read(teams[2] / f"encoded{rank}.json") for rank in range(2)]
    assert max(shares) < 0.7 * read(teams[1] / "encoded0.json")


def test_a_preempted_job_is_requeued_and_carries_on(tmp_path, houses):
    settings = QUICK | {"method": "esr", "seed": [0], "train.updates": 25, "train.checkpoint_seconds": 0}
    checkpoint = tmp_path / "swept" / "*" / "seed0" / "checkpoint.safetensors"

    def preempt():
        while not list(tmp_path.glob(str(checkpoint.relative_to(tmp_path)))):
            time.sleep(0.05)
        [job] = read(tmp_path / "swept/slurm/jobs.json").values()
        # Slurm sends this first. A local job's id is that of the process that watches over it.
        subprocess.run(["pkill", "-USR2", "-P", job], check=True)

    threading.Thread(target=preempt, daemon=True).start()
    swept = waykeep.sweep(
        "cvln-houses", out=tmp_path / "swept", settings=settings | {"slurm.cluster": "local"}, slurm=True
    )
    assert swept.failed == {}
    assert "Resuming" in "".join(file.read_text() for file in tmp_path.glob("swept/slurm/*.err"))
    log = (swept.finished[0] / "log.jsonl").read_text().splitlines()
    assert [json.loads(line)["update"] for line in log] == list(range(1, 76))
