"""Where a sweep's runs happen: in processes of their own on this machine, or in this one."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import torch

from waykeep.errors import InputError
from waykeep.experiments.run import run
from waykeep.files import PathLike

OUTPUT = "output.log"


class Job(NamedTuple):
    preset: PathLike
    data: PathLike | None
    out: Path
    settings: dict[str, Any]


Outcomes = Iterator[tuple[Path, str | None]]  # each run's folder as it ends, and why it failed if it did


def in_this_process(jobs: Sequence[Job]) -> Outcomes:
    for job in jobs:
        try:
            run(*job)
            yield job.out, None
        except InputError as error:
            yield job.out, str(error)


def in_processes(jobs: Sequence[Job], count: int | None, use_gpus: bool) -> Outcomes:
    free, children = SimpleQueue[dict[str, str]](), list[subprocess.Popen[bytes]]()
    for worker in (workers := _workers(count, use_gpus)):
        free.put(worker)

    def attempt(job: Job) -> tuple[Path, str | None]:
        command = [sys.executable, "-m", "waykeep", "run", str(job.preset), "--out", str(job.out)]
        command += ["--data", str(job.data)] if job.data else []
        command += [f"--set={key}={json.dumps(v, ensure_ascii=False, default=str)}" for key, v in job.settings.items()]
        worker = free.get()
        try:
            job.out.mkdir(parents=True, exist_ok=True)
            with (job.out / OUTPUT).open("a") as output:
                children.append(
                    child := subprocess.Popen(command, env=os.environ | worker, stdout=output, stderr=output)
                )
                status = child.wait()
        finally:
            free.put(worker)
        said = (job.out / OUTPUT).read_text(errors="replace").strip().splitlines()[-1:]
        return job.out, f"exit status {status}: {''.join(said)} (see {OUTPUT})" if status else None

    pool = ThreadPoolExecutor(len(workers))
    try:
        yield from (future.result() for future in as_completed([pool.submit(attempt, job) for job in jobs]))
    finally:  # if the sweep is stopped, so are its runs
        pool.shutdown(wait=False, cancel_futures=True)
        for child in children:
            child.terminate()


def _workers(count: int | None, use_gpus: bool) -> list[dict[str, str]]:
    """Return each worker's share of the machine, as environment variables."""
    cores, gpus = torch.get_num_threads(), torch.cuda.device_count() * use_gpus
    count = count or gpus or cores
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    # Threads follow the number of workers, not of runs left, since a run's exact result depends on them.
    shared = {"OMP_NUM_THREADS": str(max(1, cores // count))}
    return [shared | ({"CUDA_VISIBLE_DEVICES": names[i % gpus]} if gpus else {}) for i in range(count)]
