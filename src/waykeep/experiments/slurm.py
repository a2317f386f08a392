"""The [slurm] table, and a sweep's runs as Slurm jobs."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from waykeep.errors import InputError, missing_extra
from waykeep.experiments.folder import RunFolder
from waykeep.experiments.launchers import Job, Outcomes
from waykeep.experiments.run import run
from waykeep.files import read_json, write_json
from waykeep.settings import Count, Options, Positive

_POLL_SECONDS = 1.0
_MOST_TIMEOUTS = 1000

_Word = Annotated[str, msgspec.Meta(pattern=r"\A[\w.,:&|-]*\Z")]  # it goes into a shell script


class SlurmConfig(Options, kw_only=True):
    """An empty or zero value leaves the choice to the cluster."""

    cluster: Literal["slurm", "local"] = "slurm"  # the latter is submitit's stand-in, which starts every job at once
    timeout_min: Positive = 720
    cpus_per_task: Count = 0
    gpus_per_node: Count = 0
    mem_gb: Count = 0
    partition: _Word = ""
    account: _Word = ""
    qos: _Word = ""
    constraint: _Word = ""


class _Resumable:
    """submitit calls `checkpoint` when a job is pre-empted or out of time. A run resumes by the very same call."""

    def __call__(self, *job: Any) -> None:
        run(*job)

    def checkpoint(self, *job: Any) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *job)


def on_slurm(jobs: Sequence[Job], folder: Path, config: SlurmConfig, most: int | None) -> Outcomes:
    """Submit the runs as one array, and wait. Those that an earlier call left in the queue are waited for again."""
    with missing_extra("submitit", "A sweep on Slurm"):
        import submitit

    logs, record = folder.resolve() / "slurm", folder / "slurm" / "jobs.json"
    if config.cluster == "slurm" and submitit.SlurmExecutor.affinity() < 0:
        raise InputError("Slurm's commands are not on the PATH. Run this on a login node, or without --slurm.")
    given = {key: value for key, value in msgspec.structs.asdict(config).items() if value and key != "cluster"}
    parameters = {f"slurm_{key}" if isinstance(value, str) else key: value for key, value in given.items()}
    executor = submitit.AutoExecutor(logs, config.cluster, slurm_max_num_timeout=_MOST_TIMEOUTS)
    executor.update_parameters(name="waykeep", **parameters, **({"slurm_array_parallelism": most} if most else {}))
    earlier = read_json(record, dict[str, str]) if record.exists() and config.cluster == "slurm" else {}
    queued = {job.out: submitit.SlurmJob(logs, earlier[str(job.out)]) for job in jobs if str(job.out) in earlier}
    waiting = {out: job for out, job in queued.items() if job.state != "UNKNOWN" and not job.done()}
    if fresh := [job for job in jobs if job.out not in waiting]:
        try:
            submitted = executor.map_array(_Resumable(), *zip(*fresh, strict=True))
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from error
        waiting |= zip((job.out for job in fresh), submitted, strict=True)
        write_json(record, earlier | {str(out): job.job_id for out, job in waiting.items()})
    while waiting:
        time.sleep(_POLL_SECONDS)
        for out in [out for out, job in waiting.items() if job.done()]:
            job = waiting.pop(out)
            yield out, None if RunFolder(out).results.exists() else f"job {job.job_id} ended; see {job.paths.stderr}"
