"""Means with their spread, and paired intervals."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean, stdev

import numpy as np

from waykeep.reports.runs import Row
from waykeep.seeds import stream

RESAMPLES = 4000


def mean_and_spread(values: Sequence[float]) -> str:
    """Return "mean ± sample standard deviation". One value has no spread, and none is "n/a"."""
    if len(values) < 2:
        return f"{values[0]:.1f}" if values else "n/a"
    return f"{fmean(values):.1f} ± {stdev(values):.1f}"


def paired_interval(
    differences: np.ndarray, domains: Sequence[str], groups: Sequence[str]
) -> tuple[float, float, float]:
    """Return the mean over seeds and domains of per-episode differences [seeds, episodes], and its 95% interval.

    The bootstrap resamples the seeds and, within each domain, whole paths or dialogues.
    """
    owner, group, means, draws = np.array(domains), np.array(groups), [], []
    places = [owner == domain for domain in np.unique(owner)]
    memberships = [np.unique(group[own])[:, None] == group[own] for own in places]  # each [groups, episodes]
    seed_counts, *group_counts = _resamples(len(differences), *map(len, memberships))
    for own, members, counts in zip(places, memberships, group_counts, strict=True):
        totals = seed_counts / len(differences) @ (differences[:, own] @ members.T)
        draws.append((totals * counts).sum(1) / (counts @ members.sum(1)))
        means.append(differences[:, own].mean())
    low, high = np.percentile(np.mean(draws, 0), [2.5, 97.5])
    return float(np.mean(means)), float(low), float(high)


@lru_cache(maxsize=2)
def _resamples(*sizes: int) -> list[np.ndarray]:
    """Return how often each member is drawn, as [resamples, size] for each size. A table's cells all share these."""
    random = stream("bootstrap")
    return [random.multinomial(size, np.full(size, 1 / size), RESAMPLES).astype(float) for size in sizes]


def difference(row: Row, baseline: Row, metric: str, split: str) -> tuple[float, float, float] | None:
    """Return `paired_interval` over the seeds that both rows finished, or None if they share no seed and episodes."""
    theirs = {run.identity.seed: run.episodes(split) for run in baseline.finished}
    pairs = [(run.episodes(split), theirs[run.identity.seed]) for run in row.finished if run.identity.seed in theirs]
    if not pairs or any(sorted(side.ids) != sorted(pairs[0][0].ids) for pair in pairs for side in pair):
        return None
    by_id = [[np.array(side.scores[metric])[np.argsort(side.ids)] for side in pair] for pair in pairs]
    first = pairs[0][0]
    domains, groups = ([column[index] for index in np.argsort(first.ids)] for column in (first.domains, first.groups))
    return paired_interval(np.array([ours - other for ours, other in by_id]), domains, groups)
