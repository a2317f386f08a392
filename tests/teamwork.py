"""Jobs for test_survival.py, which runs this alone and under torchrun, and compares what they leave."""

import json
import os
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from makers import QUICK, TINY_EDITS, fewer_viewpoints

import waykeep
from waykeep import team
from waykeep.continual import agem
from waykeep.continual.catalogue import METHODS
from waykeep.editing import spade_training
from waykeep.imagery.viewer import Viewer
from waykeep.training.learner import Learner
from waykeep.training.optimizers import Optimizer

# Dropout masks are each process's own, so equality is shown without them.
EXACT = QUICK | {"agent.lstm_dropout": 0, "agent.feature_dropout": 0, "train.a2c": 1, "train.clip": 0}
EXACT |= {"benchmark.domains": 2, "train.updates": 2, "train.steps": 5, "train.learning_rate": 1e-4}
ORDINARY = {"benchmark.domains": 0, "benchmark.val": ["r2r/val_unseen"]}


def failing_at(call, function):
    calls = []

    def wrapper(*arguments, **options):
        calls.append(None)
        if len(calls) == call:
            raise KeyboardInterrupt
        return function(*arguments, **options)

    return wrapper


def gradients():
    step, project, projections = Optimizer.step, agem.project, []

    def record(optimizer, progress, spoilt):
        weights = [p for group in optimizer._groups for p in group.weights]
        seen.append(torch.cat([p.grad.flatten() for p in weights if p.grad is not None]))
        step(optimizer, progress, spoilt)

    def opposed(gradient, reference):
        """A-GEM must have something to project here, so its reference is turned against the gradient if need be."""
        sign = -agem._dot(gradient, reference).sign()
        projections.append(round(float(agem._dot(gradient, reference)), 2))
        return project(gradient, {key: sign * part for key, part in reference.items()})

    no_dropout = patch.object(torch.nn.Dropout, "forward", lambda self, values: values)  # the critic's
    with patch.object(Optimizer, "step", record), patch.object(agem, "project", opposed), no_dropout:
        for method in METHODS:
            seen = []
            options = {"options.samples": 8} if method == "ewc" else {}
            waykeep.run("cvln-houses", out=method, settings=EXACT | options | {"method": method})
            if team.leads():
                torch.save(seen, f"{method}.pt")
    if team.leads():
        Path("projections.json").write_text(json.dumps(projections))


@fewer_viewpoints(4)
def resumes():
    spoken = QUICK | ORDINARY | {"benchmark.val": [], "speaker": TINY_EDITS["speaker"], "train.checkpoint_seconds": 0}
    spoken |= {"back_translation.updates": 3, "back_translation.count": 20, "speaker.angle_repeats": 2}
    small = TINY_EDITS | {"benchmark.houses": 2, "train.checkpoint_seconds": 0}
    encode, encoded = Viewer.__call__, []

    def store(out):
        waykeep.image_features("houses", out, ["is1", "st"], None, ["house001", "house1000"], "envedit-houses", small)

    os.environ["WAYKEEP_CACHE"] = str(Path("cache-whole").resolve())
    with patch.object(Viewer, "__call__", lambda *given, **options: encoded.append(None) or encode(*given, **options)):
        store("store-whole")
    Path(f"encoded{team.rank()}.json").write_text(str(len(encoded)))
    if team.size() == 1:
        return
    waykeep.run("cvln-houses", out="run-whole", settings=spoken)

    os.environ["WAYKEEP_CACHE"] = str(Path("cache-broken").resolve())
    with pytest.raises(KeyboardInterrupt), patch.object(Learner, "update", failing_at(5, Learner.update)):
        waykeep.run("cvln-houses", out="run-broken", settings=spoken)
    waykeep.run("cvln-houses", out="run-broken", settings=spoken)
    for owner, name, call in (spade_training, "descend", 4), (Viewer, "__call__", 14):
        with pytest.raises(KeyboardInterrupt), patch.object(owner, name, failing_at(call, getattr(owner, name))):
            store("store-broken")
    store("store-broken")


if __name__ == "__main__":
    waykeep.run("cvln-houses", out="ordinary", settings=QUICK | ORDINARY | {"train.updates": 0})
    gradients()
    resumes()
