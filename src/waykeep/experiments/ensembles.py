"""A sweep's ensembles, each scored into a folder that reports read as they read a run's."""

from collections.abc import Sequence
from pathlib import Path

from waykeep.evaluation.results import FORMAT, Identity, Provenance, Results
from waykeep.experiments.examiner import record_split
from waykeep.experiments.finished import Finished
from waykeep.experiments.folder import RunFolder, versions
from waykeep.files import PathLike, digest, sole_writer, write_json


def score_ensemble(members: Sequence[Path], identity: Identity, out: Path, data: PathLike | None) -> None:
    finished, folder = Finished(members, data), RunFolder(out)
    setting = finished.setting
    results = Results(headline=setting.benchmark.headline)
    with sole_writer(out):
        inputs = {f"member {number}": digest(member.agent) for number, member in enumerate(finished.folders, 1)}
        write_json(folder.provenance, Provenance(FORMAT, identity, versions(), inputs), indent=2)
        for name, episodes in setting.benchmark.splits.items():
            results.splits[name] = record_split(setting, folder, name, finished.evaluate(setting.graph, episodes))
        write_json(folder.results, results, indent=1)
