"""Result matrices, learning curves, and the paper's Figure 4."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import msgspec
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from waykeep.files import parse_json, read_lines
from waykeep.reports.runs import Row, Run, Section
from waykeep.reports.tables import METRICS, TRADE_OFF_STAGE, trade_off

_CURVE_POINTS = 100


class Plot(NamedTuple):
    name: str
    title: str
    figure: Figure


class _Logged(msgspec.Struct):
    update: int
    losses: dict[str, float]
    scores: dict[str, dict[str, float]] = {}


def plots(section: Section) -> Iterator[Plot]:
    example, rows = section.example, [row for row in section.main_rows if row.results and not row.identity.members]
    if example and example.matrix:
        metric, name = example.headline, METRICS[example.headline]
        yield Plot(
            "matrices",
            f"Result matrices: {name} on each domain after each stage, mean over curricula",
            _matrices(rows, metric),
        )
        yield Plot("curves", f"Learning curves: {name} over the domains learnt so far", _curves(rows, metric))
        if staged := [row for row in rows if row.values(partial(trade_off, measure="stability"))]:
            stage = min(TRADE_OFF_STAGE, len(example.domains))
            yield Plot(
                "figure4",
                f"Figure 4. Stability and plasticity in {name} after {stage} domains",
                _trade_offs(staged, name),
            )
    elif example and rows:
        yield Plot(
            "curves",
            "Learning curves",
            _training([run for row in rows for run in row.finished], rows, example.headline),
        )


def _label(row: Row) -> str:
    return row.label.replace("$", r"\$")  # or matplotlib reads it as mathematics


def _mean_matrix(row: Row, metric: str) -> np.ndarray:
    return np.mean([results.table(metric)[0] for results in row.results], 0)


def _matrices(rows: Sequence[Row], metric: str) -> Figure:
    matrices, across = [_mean_matrix(row, metric) for row in rows], min(len(rows), 4)
    down = -(-len(rows) // across)
    figure = Figure((3.1 * across + 1, 3.1 * down), layout="constrained")
    low, high = min(map(np.nanmin, matrices)), max(map(np.nanmax, matrices))
    for index, (row, matrix) in enumerate(zip(rows, matrices, strict=True)):
        axes, (stages, domains) = figure.add_subplot(down, across, index + 1), matrix.shape
        image = axes.imshow(matrix, vmin=low, vmax=high, extent=(0.5, domains + 0.5, stages + 0.5, 0.5))
        axes.set_title(_label(row), fontsize=10, wrap=True)
        axes.set(xlabel="domain, in the order learnt", ylabel="after stage")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        for stage, domain in np.argwhere(np.isfinite(matrix) & (domains <= 8)).tolist():
            value = matrix[stage, domain]
            colour = "black" if value > (low + high) / 2 else "white"
            axes.text(domain + 1, stage + 1, f"{value:.0f}", ha="center", va="center", color=colour, fontsize=9)
    figure.colorbar(image, ax=figure.axes, label=METRICS[metric], shrink=0.8)
    return figure


def _curves(rows: Sequence[Row], metric: str) -> Figure:
    figure = Figure((8, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="domains learnt", ylabel=METRICS[metric])
    for index, row in enumerate(rows):
        matrix = _mean_matrix(row, metric)
        learnt = range(matrix.shape[1] - len(matrix) + 1, matrix.shape[1] + 1)
        means = [scores[:count].mean() for scores, count in zip(matrix, learnt, strict=True)]
        axes.plot(
            learnt, means, marker="os^"[index // 10 % 3], markersize=3 if len(means) > 1 else 8, label=_label(row)
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _trade_offs(rows: Sequence[Row], metric: str) -> Figure:
    figure = Figure((8, 3.8), layout="constrained")
    axes, places = figure.add_subplot(ylabel=metric), np.arange(len(rows))
    bars = {"stability": "Stability", "plasticity": "Plasticity", "trade_off": "Harmonic mean"}
    for offset, (measure, label) in enumerate(bars.items(), -1):
        heights = [fmean(row.values(partial(trade_off, measure=measure)) or [np.nan]) for row in rows]
        axes.bar(places + offset * 0.27, heights, 0.27, label=label)
    axes.set_xticks(places, [_label(row) for row in rows], rotation=20, ha="right")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _training(runs: Sequence[Run], rows: Sequence[Row], metric: str) -> Figure:
    logs = {
        run.folder: [parse_json(text, _Logged, place) for place, text in read_lines(run.folder / "log.jsonl")]
        for run in runs
    }
    scored = any(line.scores for log in logs.values() for line in log)
    figure = Figure((8, 3.5 * (1 + scored)), layout="constrained")
    loss_axes = figure.add_subplot(1 + scored, 1, 1, xlabel="updates", ylabel="training loss")
    score_axes = figure.add_subplot(2, 1, 2, xlabel="updates", ylabel=METRICS[metric]) if scored else loss_axes
    for row in rows:
        for run in row.finished if len(rows) < 4 else row.finished[:1]:
            log, label = logs[run.folder], f"{_label(row)}, seed {run.identity.seed}"
            points = np.array([(line.update, sum(line.losses.values())) for line in log]).reshape(-1, 2)
            smoothed = np.array([part.mean(0) for part in np.array_split(points, _CURVE_POINTS) if len(part)]).reshape(
                -1, 2
            )
            loss_axes.plot(*smoothed.T, label=label)
            for split in next((line.scores for line in log if line.scores), {}):
                curve = [(line.update, line.scores[split][metric]) for line in log if line.scores]
                score_axes.plot(*zip(*curve, strict=True), marker="o", markersize=3, label=f"{label}, {split}")
    for axes in figure.axes:
        axes.legend(frameon=False, fontsize=8)
    return figure
