"""Where a sweep's runs happen: in processes on this machine, in this process, or as Slurm jobs."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import torch

from waykeep.errors import InputError, missing_extra
from waykeep.experiments.folder import RunFolder
from waykeep.experiments.run import run
from waykeep.files import PathLike, read_json, write_json

OUTPUT = "output.log"

_POLL_SECONDS = 1.0
_SLURM_DEFAULTS = {"timeout_min": 720}
_MOST_REQUEUES = 1000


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


class _Resumable:
    """submitit calls `checkpoint` when a job is pre-empted or out of time. A run resumes by the very same call."""

    def __call__(self, *job: Any) -> None:
        run(*job)

    def checkpoint(self, *job: Any) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *job)


def on_slurm(jobs: Sequence[Job], folder: Path, parameters: Mapping[str, Any], most: int | None) -> Outcomes:
    """Submit the runs as one array, and wait. Those that an earlier call left in the queue are waited for again."""
    with missing_extra("submitit", "A sweep on Slurm"):
        import submitit

    given = _SLURM_DEFAULTS | dict(parameters) | ({"slurm_array_parallelism": most} if most else {})
    cluster, logs, record = given.pop("cluster", "slurm"), folder.resolve() / "slurm", folder / "slurm" / "jobs.json"
    if cluster == "slurm" and submitit.SlurmExecutor.affinity() < 0:
        raise InputError(
            "Slurm's commands are not on the PATH. Run this on a cluster's login node, or without --slurm."
        )
    executor = submitit.AutoExecutor(
        logs, cluster, slurm_max_num_timeout=_MOST_REQUEUES, local_max_num_timeout=_MOST_REQUEUES
    )
    try:
        executor.update_parameters(name="waykeep", **given)
    except (NameError, ValueError, AssertionError) as error:
        raise InputError(f"[slurm]: {error}") from error
    earlier = read_json(record, dict[str, str]) if record.exists() and cluster == "slurm" else {}
    queued = {job.out: submitit.SlurmJob(logs, earlier[str(job.out)]) for job in jobs if str(job.out) in earlier}
    waiting = {out: job for out, job in queued.items() if job.state != "UNKNOWN" and not job.done()}
    if fresh := [job for job in jobs if job.out not in waiting]:
        try:
            waiting |= zip(
                (job.out for job in fresh), executor.map_array(_Resumable(), *zip(*fresh, strict=True)), strict=True
            )
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from error
        write_json(record, earlier | {str(out): job.job_id for out, job in waiting.items()})
    while waiting:
        time.sleep(_POLL_SECONDS)
        for out in [out for out, job in waiting.items() if job.done()]:
            job = waiting.pop(out)
            yield out, None if RunFolder(out).results.exists() else f"job {job.job_id} ended; see {job.paths.stderr}"
