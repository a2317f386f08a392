"""`waykeep bench`: timings of fixed work, to set beside the original programs'."""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import torch

from waykeep.errors import InputError, some
from waykeep.experiments.config import Machine, Settings
from waykeep.experiments.image_workload import styled_features
from waykeep.experiments.workloads import Work, Workloads
from waykeep.files import PathLike
from waykeep.layouts import data_folder
from waykeep.progress import note
from waykeep.settings import convert

_WARM_UPS = 2  # the second update is the first that needs memory for both its activations and the optimiser
_AGENTS = {"envdrop": "r2r-envdrop", "vlnbert": "r2r-vlnbert-oscar", "hamt": "r2r-hamt"}
_Rows = dict[str, Callable[[Workloads], Work]]
_USUAL: _Rows = {
    "world.load": Workloads.load,
    "world.steps": Workloads.steps,
    "score": Workloads.score,
    "features.open": Workloads.open,
}
_USUAL |= {
    f"{agent}.{job.__name__}": partial(job, preset=preset)
    for agent, preset in _AGENTS.items()
    for job in (Workloads.teacher, Workloads.eval)
}
ROWS: _Rows = {
    **_USUAL,
    **{f"a2c.{agent}": partial(Workloads.a2c, preset=preset) for agent, preset in _AGENTS.items()},
    **{f"replay.{name}": partial(Workloads.replay, name=name) for name in ("vanilla", "randr", "esr", "keep")},
    "images": styled_features,
}


def bench(
    data: PathLike | None = None, settings: Settings | None = None, only: Sequence[str] = ()
) -> dict[str, dict[str, float]]:
    """Time each row on real R2R episodes, with random weights and random features of the real shape.

    `only` takes row names or their first parts, such as "world". On a CPU, the "a2c", "replay" and "images" rows run
    only if it names them. `settings` takes `device` and `precision`.
    """
    if unknown := [name for name in only if not any(name in _names(row) for row in ROWS)]:
        raise InputError(f"No bench row is named {some(unknown)}. The rows are {', '.join(ROWS)}.")
    timings = {}
    with tempfile.TemporaryDirectory(prefix="waykeep-bench-") as scratch:
        workloads = Workloads(data_folder(data), convert(dict(settings or {}), Machine, "bench"), Path(scratch))
        wanted = set(only or (_USUAL if workloads.device.type == "cpu" else ROWS))
        for row, make in ROWS.items():
            if wanted & _names(row):
                note(f"Timing {row}")
                timings[row] = _time(make(workloads), _repeats(row, workloads.device), workloads.device)
    return timings


def _names(row: str) -> set[str]:
    return {row, row.partition(".")[0]}


def _repeats(row: str, device: torch.device) -> int:
    is_quick = "envdrop" in row or (device.type == "cuda" and any(agent in row for agent in _AGENTS))
    return 21 if is_quick else 5


def _time(work: Work, repeats: int, device: torch.device) -> dict[str, float]:
    seconds = []
    for repeat in range(_WARM_UPS + repeats):
        started = time.perf_counter()
        work(repeat)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - started)
    seconds = seconds[_WARM_UPS:]
    return {"seconds": median(seconds), "fastest": min(seconds), "slowest": max(seconds), "repeats": repeats}
