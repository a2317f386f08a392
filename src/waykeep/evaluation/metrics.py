"""The field's navigation metrics, for all episodes at once."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from waykeep.data.episodes import Episode, locate
from waykeep.errors import InputError
from waykeep.world.atlas import Atlas
from waykeep.world.paths import SUCCESS_RADIUS, Paths, distance_to_nearest, running_ndtw

# SPL's ideal length. HAMT's evaluator takes the reference path's; the others take the shortest distance.
SplLength = Literal["shortest", "reference"]
_PAIRS_PER_CHUNK = 4_000_000


def why_unscored(episodes: Sequence[Episode]) -> str | None:
    """Return the reason that these episodes cannot be scored, if there is one."""
    for episode in episodes:
        if not episode.goals:
            return (
                f"{episode.place}: it has no goal, as in a test split, so walks cannot be scored here. "
                "Only the leaderboard knows the goals; score a validation split instead."
            )
    return None


def episode_scores(
    atlas: Atlas, episodes: Sequence[Episode], walks: Paths, spl_length: SplLength = "shortest"
) -> dict[str, np.ndarray]:
    """Return each metric for each episode. Rates run from 0 to 100, and distances are metres."""
    if reason := why_unscored(episodes):
        raise InputError(reason)
    reference = locate(atlas, episodes, [episode.path for episode in episodes])
    paths = (walks, reference, locate(atlas, episodes, [episode.goals for episode in episodes]))
    size = max(1, _PAIRS_PER_CHUNK // (walks.nodes.shape[1] * max(p.nodes.shape[1] for p in paths[1:])))
    chunks = [
        _scores(
            atlas, spl_length, *(Paths(p.nodes[first : first + size], p.sizes[first : first + size]) for p in paths)
        )
        for first in range(0, len(episodes), size)
    ]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _scores(atlas: Atlas, spl_length: SplLength, walks: Paths, reference: Paths, goals: Paths) -> dict[str, np.ndarray]:
    to_end = atlas.distance(walks.nodes, reference.nodes[:, -1:])
    walked, planned = walks.metres(atlas), reference.metres(atlas)
    success = 100.0 * (to_end[:, -1] < SUCCESS_RADIUS)
    ideal = to_end[:, 0] if spl_length == "shortest" else planned
    # An episode that starts at its goal is efficient only if the agent stays, as in the NDH evaluator.
    efficiency = np.where(ideal > 0, ideal / np.maximum(ideal, walked).clip(0.01), walked == 0)
    ndtw = running_ndtw(atlas, walks.nodes, reference)[np.arange(len(walked)), walks.sizes - 1]
    closeness = np.exp(-distance_to_nearest(atlas, reference.nodes, walks) / SUCCESS_RADIUS)
    coverage = (closeness * reference.real).sum(1) / reference.sizes
    expected = coverage * planned
    stretched = expected + abs(expected - walked)
    to_goal = distance_to_nearest(atlas, walks.nodes[:, [0, -1]], goals)
    return {
        "tl": walked,
        "ne": to_end[:, -1],
        "osr": 100.0 * (to_end.min(1) < SUCCESS_RADIUS),
        "sr": success,
        "spl": success * efficiency,
        "ndtw": 100 * ndtw,
        "sdtw": success * ndtw,
        "cls": 100 * coverage * np.divide(expected, stretched, out=np.ones_like(expected), where=stretched > 0),
        "gp": to_goal[:, 0] - to_goal[:, 1],
    }


def mean_scores(scores: dict[str, np.ndarray]) -> dict[str, float]:
    return {name: values.mean().item() for name, values in scores.items()} | {"episodes": len(scores["sr"])}
