"""Kill jobs at random moments, and check that the same command then ends where an unbroken job does.

    python tests/kills.py KILLS [SEED] [JOB...]

Each attempt is the command's own `main` in a forked process, so that the kills land in work and not in imports.
"""

import json
import os
import random
import resource
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from makers import QUICK, TINY_EDITS

import waykeep
from waykeep.cli.main import main
from waykeep.continual.catalogue import METHODS
from waykeep.files import flatten
from waykeep.imagery.house_data import house_data
from waykeep.states import load_state

FULL_DISK = "full disk"  # a limit on the size of files stands in for it
BLOWS = [signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT, FULL_DISK]
KILLS_PER_JOB = 12


def options(*tables):
    merged = {key: value for table in tables for key, value in flatten(table)} | {"train.checkpoint_seconds": 0}
    return [f"--set={key}={json.dumps(value)}" for key, value in merged.items()]


LONGER = {"style.updates": 30, "spade.updates": 20, "speaker.updates": 30}
SPOKEN = {"speaker.updates": 30, "speaker.width": 8, "speaker.batch": 8}
SPOKEN |= {"back_translation.updates": 12, "back_translation.count": 50}
FEATURES = ["features", "houses", "--config=envedit-houses", "--scan=house1000"]
JOBS = {
    **{name: ["run", "cvln-houses", *options(QUICK, {"method": name, "train.a2c": 0.5})] for name in METHODS},
    "back-translation": [
        "run",
        "cvln-houses",
        *options(QUICK, SPOKEN, {"benchmark.domains": 0, "back_translation.temperature": 1}),
    ],
    "style": [*FEATURES, "--edit=st", *options(TINY_EDITS, LONGER)],
    "spade": [*FEATURES, "--edit=is1-m", *options(TINY_EDITS, LONGER)],
    "frequency": [*FEATURES, "--edit=frequency", "--pictures=out/pictures", *options(TINY_EDITS)],
    "views": ["views", "houses", "--size=16x12", "--scan=house000"],
}


def attempt(job, folder, blow=None, after=0.0):
    """Return whether the command finished. It must leave no traceback, however it ends."""
    if not (child := os.fork()):
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # until the command takes it over, or it would end the trial too
        os.chdir(folder)
        os.environ["WAYKEEP_CACHE"], sys.argv = str(folder / "cache"), ["waykeep", *JOBS[job], "--out=out"]
        sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
        if blow == FULL_DISK:
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(after),) * 2)
        try:
            main()
        except SystemExit as ending:
            os._exit(bool(ending.code))
        except BaseException as error:
            os.write(2, f"{job}, {blow}: {error!r}\n".encode())
        os._exit(99)
    if blow not in (None, FULL_DISK):
        time.sleep(0.01 + after)
        os.kill(child, blow)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status != 99, "it ended in a traceback"
    return status == 0


def outcome(folder):
    """Return everything that a job wrote, and the networks that it trained, apart from the time that it took."""
    found = {}
    for path in [*(folder / "out").rglob("*"), *(folder / "cache").glob("*/*.safetensors")]:
        if path.is_file():
            content = path.read_bytes()
            if path.suffix == ".safetensors":
                state = load_state(path)
                state.get("results", {}).pop("seconds", None)
                content = json.loads(json.dumps(state, default=lambda tensor: tensor.numpy().tobytes().hex()))
            found[path.relative_to(folder)] = (
                json.loads(content) | {"seconds": 0} if path.name == "results.json" else content
            )
    return found


def trial(kills, seed, jobs):
    luck, landed, unbroken = random.Random(seed), Counter(), {}
    with TemporaryDirectory() as scratch:
        start, folder = Path(scratch) / "start", Path(scratch) / "job"
        os.environ["WAYKEEP_CACHE"] = str(start / "cache")
        (
            house_data(1),
            house_data(3),
            waykeep.run,
            waykeep.image_features,
            waykeep.report,
            torch.optim.AdamW([torch.ones(1)]),
        )

        def fresh():
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(start, folder)

        while landed.total() < kills or len(unbroken) < len(jobs):
            for job in jobs:
                if job not in unbroken:
                    fresh()
                    started = time.monotonic()
                    assert attempt(job, folder), f"{job} fails unbroken"
                    unbroken[job] = outcome(folder), time.monotonic() - started
                fresh()
                expected, seconds = unbroken[job]
                for blow in luck.choices(BLOWS, k=KILLS_PER_JOB):
                    after = 10 ** luck.uniform(2.5, 5) if blow == FULL_DISK else luck.uniform(0, 0.35) * seconds
                    if attempt(job, folder, blow, after):
                        break
                    landed[getattr(blow, "name", blow)] += 1
                assert attempt(job, folder), f"{job} does not carry on"
                found = outcome(folder)
                assert found == expected, (
                    f"{job}: {[str(p) for p in found | expected if found.get(p) != expected.get(p)]} differ"
                )
    return landed


if __name__ == "__main__":
    torch.set_num_threads(1)
    landed = trial(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0, sys.argv[3:] or list(JOBS))
    print(f"{landed.total()} kills, and every job ended as an unbroken one does: {dict(landed)}")
