"""Scoring a predictions file."""

from pathlib import Path

from waykeep.data.episodes import Episode, check_episodes
from waykeep.data.readers import Supervision, read_episodes
from waykeep.errors import InputError
from waykeep.evaluation.metrics import SplLength, episode_scores, mean_scores, why_unscored
from waykeep.evaluation.predictions import checked_walks, read_predictions
from waykeep.files import PathLike
from waykeep.layouts import data_folder
from waykeep.world.atlas import Atlas
from waykeep.world.paths import Paths
from waykeep.world.scans import read_scans


def score(
    predictions: PathLike,
    episodes: PathLike,
    data: PathLike | None = None,
    supervision: Supervision = "trusted",
    spl_length: SplLength = "shortest",
) -> dict[str, float]:
    """Check a submission against an episodes file, and return its mean scores."""
    atlas, split, paths = read_walks(Atlas, predictions, episodes, data, supervision)
    if reason := why_unscored(split):
        raise InputError(f"{predictions}: all {len(split):,} walks are valid, but there are no scores. {reason}")
    return mean_scores(episode_scores(atlas, split, paths, spl_length))


def read_walks[Kind: Atlas](
    kind: type[Kind],
    predictions: PathLike,
    episodes: PathLike,
    data: PathLike | None,
    supervision: Supervision = "trusted",
) -> tuple[Kind, list[Episode], Paths]:
    """Return a split's atlas (or graph) and episodes, and a submission's checked walk for each."""
    split, walks = read_episodes(episodes, supervision), read_predictions(Path(predictions))
    atlas = kind(read_scans(data_folder(data), (episode.scan for episode in split)))
    check_episodes(atlas, split)
    return atlas, split, checked_walks(atlas, split, walks, predictions)
