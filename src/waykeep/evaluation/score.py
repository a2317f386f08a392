"""Scoring a predictions file."""

from pathlib import Path

from waykeep.data.episodes import Episode, check_episodes
from waykeep.data.readers import Supervision, read_episodes
from waykeep.errors import InputError
from waykeep.evaluation.metrics import SplLength, episode_scores, mean_scores, why_unscored
from waykeep.evaluation.submissions import checked_walks, read_predictions
from waykeep.files import PathLike
from waykeep.layouts import data_folder
from waykeep.world.graph import Graph
from waykeep.world.paths import Paths


def score(
    predictions: PathLike,
    episodes: PathLike,
    data: PathLike | None = None,
    supervision: Supervision = "trusted",
    spl_length: SplLength = "shortest",
) -> dict[str, float]:
    """Check a submission against an episodes file, and return its mean scores."""
    graph, split, paths = read_walks(predictions, episodes, data, supervision)
    if reason := why_unscored(split):
        raise InputError(f"{predictions}: all {len(split):,} walks are valid, but there are no scores. {reason}")
    return mean_scores(episode_scores(graph, split, paths, spl_length))


def read_walks(
    predictions: PathLike, episodes: PathLike, data: PathLike | None, supervision: Supervision = "trusted"
) -> tuple[Graph, list[Episode], Paths]:
    """Return a split's graph and episodes, and a submission's checked walk for each."""
    split, walks = read_episodes(episodes, supervision), read_predictions(Path(predictions))
    graph = Graph.load(data_folder(data), (episode.scan for episode in split))
    check_episodes(graph, split)
    return graph, split, checked_walks(graph, split, walks, predictions)
