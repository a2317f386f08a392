"""`waykeep sweep`: a grid of runs, and then their ensembles."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from waykeep.errors import InputError
from waykeep.evaluation.results import FORMAT, Identity, Plan
from waykeep.experiments.config import Settings, load_config, read_table
from waykeep.experiments.ensembles import score_ensemble
from waykeep.experiments.folder import RunFolder
from waykeep.experiments.grid import ensembles, grid
from waykeep.experiments.identity import default_folder, ensemble_identity, folder_name, identify
from waykeep.experiments.launchers import Job, in_processes, in_this_process
from waykeep.experiments.registration import anything_registered
from waykeep.experiments.slurm import SlurmConfig, on_slurm
from waykeep.files import PathLike, flatten, read_versioned, sole_writer, write_json
from waykeep.progress import note
from waykeep.settings import convert

_SLURM = "slurm."


@dataclass(frozen=True)
class Sweep:
    folder: Path
    finished: list[Path]
    failed: dict[Path, str]  # why


def sweep(
    preset: PathLike,
    data: PathLike | None = None,
    out: PathLike | None = None,
    settings: Settings | None = None,
    jobs: int | None = None,
    slurm: bool = False,
) -> Sweep:
    """Run a file's grid, `jobs` at a time: by default one for each GPU, or else for each core, or all on Slurm.

    Finished runs are skipped and broken ones resume. One that fails does not stop the others.
    """
    given = dict(flatten(settings or {}))
    cluster = convert(read_table(preset).get("slurm", {}), dict, preset, "slurm")
    cluster |= {key.removeprefix(_SLURM): given.pop(key) for key in list(given) if key.startswith(_SLURM)}
    folder = Path(out) if out else default_folder(preset, given, "-sweep")
    runs, identities, devices = {}, {}, set()
    for own in grid(preset, given):
        config = load_config(preset, own)  # so that a mistake in any run's settings shows before the first starts
        rest = {key: value for key, value in own.items() if key not in ("method", "seed", "device")}
        name = f"{folder_name(rest, config.method)}/seed{config.seed}"
        if (existing := RunFolder(folder / name)).provenance.exists():
            existing.check_same(config)
        runs[name], identities[name] = own, identify(preset, own, config)
        devices.add(config.device)
    voters = _voters(preset, given, identities)
    identities |= {name: ensemble_identity([identities[m] for m in members]) for name, members in voters.items()}
    with sole_writer(folder):
        plan = folder / "sweep.json"
        earlier = read_versioned(plan, Plan, FORMAT).runs if plan.exists() else {}
        write_json(plan, Plan(FORMAT, earlier | identities), indent=1)
        waiting = [Job(preset, data, folder / name, own) for name, own in runs.items() if not _is_done(folder / name)]
        note(f"{len(runs)} runs in {folder}, {len(runs) - len(waiting)} already finished")
        if slurm:
            outcomes = on_slurm(waiting, folder, convert(cluster, SlurmConfig, preset, "slurm"), jobs)
        else:  # what was registered from Python exists only here
            outcomes = (
                in_this_process(waiting) if anything_registered() else in_processes(waiting, jobs, devices != {"cpu"})
            )
        failed: dict[Path, str] = {}
        for done, (path, reason) in enumerate(outcomes, 1):
            failed |= {path: reason} if reason else {}
            note(f"[{done}/{len(waiting)}] {path}: {f'FAILED, {reason}' if reason else 'finished'}")
        for name, members in voters.items():
            if not _is_done(folder / name) and all(_is_done(folder / member) for member in members):
                score_ensemble([folder / member for member in members], identities[name], folder / name, data)
    return Sweep(folder, [folder / name for name in identities if _is_done(folder / name)], failed)


def _is_done(folder: Path) -> bool:
    return RunFolder(folder).results.exists()


def _voters(preset: PathLike, settings: dict[str, Any], runs: dict[str, Identity]) -> dict[str, list[str]]:
    """Return the folder of each ensemble, with its members', for each seed at which the sweep has them all."""
    names, found = {(run.design_key, run.seed): name for name, run in runs.items()}, {}
    single = {key: value for key, value in settings.items() if key != "method" or not isinstance(value, list)}
    for members in ensembles(preset, single):
        configs = [load_config(preset, own) for own in members]
        if any(config.benchmark.continual for config in configs):
            raise InputError(f"{preset}: [[ensemble]] is for ordinary runs. Give continual ones to `waykeep predict`.")
        designs = [identify(preset, own, config) for own, config in zip(members, configs, strict=True)]
        for seed in sorted({run.seed for run in runs.values()}):
            if all((design.design_key, seed) in names for design in designs):
                name = f"ensemble-{ensemble_identity(designs).design_key[:8]}/seed{seed}"
                found[name] = [names[design.design_key, seed] for design in designs]
    if not found and ensembles(preset, single):
        note("No ensemble has all of its members in this sweep.")
    return found
