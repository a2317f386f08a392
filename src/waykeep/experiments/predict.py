"""`waykeep predict`: a finished run's walks on any split, or those of an ensemble of runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from waykeep import team
from waykeep.data.episodes import Episode
from waykeep.evaluation.metrics import mean_scores, why_unscored
from waykeep.evaluation.submissions import write_submission
from waykeep.experiments.benchmarks import read_split, split_label
from waykeep.experiments.finished import Finished
from waykeep.experiments.setting import Setting
from waykeep.files import PathLike
from waykeep.progress import note


def predict(
    runs: PathLike | Sequence[PathLike],
    split: str,
    data: PathLike | None = None,
    out: PathLike | None = None,
    device: str = "auto",
) -> list[dict[str, Any]]:
    """Return the walks in the leaderboard's format, and write them to `out` if given. The first run's limits apply.

    `split` is a split of the run's data set (`val_unseen`, `test`), another's (`rxr/val_seen`), or a file.
    """
    finished = Finished(runs, data, device)
    episodes = episodes_of(finished.setting, split)
    evaluation = finished.evaluate(finished.setting.graph_for(episodes), episodes)
    entries = evaluation.submission()
    if out and team.leads():
        write_submission(Path(out), entries)
    if reason := why_unscored(episodes):
        note(reason)
    else:
        scores = mean_scores(evaluation.scores(finished.config.benchmark.spl_length))
        note("  ".join(f"{name} {round(value, 2)}" for name, value in scores.items()))
    return entries


def episodes_of(setting: Setting, split: str) -> list[Episode]:
    benchmark = setting.config.benchmark
    if split == "val" and benchmark.continual:
        return setting.benchmark.splits["val"]
    known = {split_label(name, benchmark.val): name for name in benchmark.val}
    in_own_set = split if "/" in split or "." in split else f"{benchmark.train[0].partition('/')[0]}/{split}"
    return read_split(benchmark, setting.data, known.get(split, in_own_set))
