"""The CVLN paper's tables, and the scores of ordinary runs."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from waykeep.continual.measures import measures
from waykeep.evaluation.results import Results
from waykeep.reports.runs import NAMES, Row, Section
from waykeep.reports.statistics import difference, mean_and_spread

TRADE_OFF_STAGE = 10  # where the paper's Figure 4 looks
METRICS = {
    "tl": "TL",
    "ne": "NE",
    "osr": "OSR",
    "sr": "SR",
    "spl": "SPL",
    "ndtw": "nDTW",
    "sdtw": "sDTW",
    "cls": "CLS",
    "gp": "GP",
}
_MEASURES = {
    "stability": "Stability",
    "plasticity": "Plasticity",
    "trade_off": "Harmonic mean",
    "forgetting": "Forgetting",
    "backward_transfer": "Backward transfer",
    "forward_transfer": "Forward transfer",
}
_INTERVALS = "Differences are paired, with 95% bootstrap intervals over curricula and held-out paths or dialogues."


class Table(NamedTuple):
    name: str
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: int = 1  # the first so many are never figures, whatever they look like


def tables(section: Section) -> Iterator[Table]:
    """Yield the tables, some of which may be empty. Their intervals take time, and a summary reads only the first."""
    example = section.example
    if not (example and example.matrix):
        yield _ordinary(section)
        return
    metric, rows, plain = example.headline, section.main_rows, section.plain
    resized = [row for row in section.rows if row.is_resized]
    resized += [row for method in dict.fromkeys(row.method for row in resized) if (row := plain(method))]
    reversal = [row for row in (plain("perpr"), plain("perpr-rev")) if row] if plain("perpr-rev") else []
    ablations = [row for row in section.rows if row.is_ablation]
    ablations = ablations and [*filter(None, [plain("esr")]), *ablations]
    yield _added(rows, metric)
    yield _comparison("table1", "Table 1. Methods", rows, plain("vanilla"), metric)
    yield _memory_sizes(resized, plain("vanilla"), metric)
    yield _comparison("table3", "Table 3. Reversing PerpR's memory", reversal, plain("perpr"), metric)
    yield _comparison("table4", "Table 4. ESR's losses", ablations, plain("esr"), metric)
    yield _lead(rows, plain("keep"), plain("vanilla"), metric)
    yield _forgetting(rows, metric)
    yield _costs(rows)
    yield _selection(rows, metric)


def trade_off(results: Results, measure: str) -> float | None:
    """Return a measure of the headline metric at the stage that Figure 4 shows."""
    stage = min(TRADE_OFF_STAGE, len(results.domains))
    return measures(*results.table(results.headline), results.headline, stage).get(measure)


def cell(row: Row, read: Callable[[Results], float | None]) -> str:
    return mean_and_spread(row.values(read)) if row.results else "missing"


def count(row: Row) -> str:
    done, planned = len(row.results), len(row.runs)
    return str(done) if done == planned else f"{done} of {planned}"


def versus(row: Row, baseline: Row, metric: str, split: str = "val") -> str:
    if row is baseline:
        return ""
    found = difference(row, baseline, metric, split)
    return "{:+.1f} [{:+.1f}, {:+.1f}]".format(*found) if found else "missing"


def _comparison(name: str, title: str, rows: Sequence[Row], baseline: Row | None, headline: str) -> Table:
    metrics = ["gp"] if headline == "gp" else ["spl", "sr", "ne"]
    header = ["Method", "n", *(f"Avg{METRICS[metric]}" for metric in metrics)]
    cells = [[row.label, count(row), *(cell(row, lambda r: r.average[m]) for m in metrics)] for row in rows]
    note = "Mean ± standard deviation over n curricula."
    if baseline:
        header += [f"{METRICS[metric]} − {baseline.label}" for metric in metrics]
        for line, row in zip(cells, rows, strict=True):
            line.extend(versus(row, baseline, metric) for metric in metrics)
    return Table(name, title, header, cells, f"{note} {_INTERVALS}" if baseline else note)


def _lead(rows: Sequence[Row], keep: Row | None, vanilla: Row | None, metric: str) -> Table:
    """Return Keep against each other row, and how far each goes from Vanilla to the best Joint."""

    def score(row: Row) -> float:
        return fmean(row.values(lambda results: results.average[metric]))

    done = [row for row in rows if row.results]
    upper = max((score(row) for row in done if row.method == "joint"), default=-math.inf)
    lower = score(vanilla) if vanilla and vanilla.results else math.inf
    cells = [
        [
            row.label,
            cell(row, lambda results: results.average[metric]),
            versus(keep, row, metric),
            f"{100 * (score(row) - lower) / (upper - lower):.0f}" if upper > lower else "n/a",
        ]
        for row in done
        if keep and len(done) > 1
    ]
    header = ["Method", f"Avg{METRICS[metric]}", "Keep's lead", "Gap closed (%)"]
    return Table("lead", "Keep's lead", header, cells, f"The gap is from Vanilla to the best Joint. {_INTERVALS}")


def _added(rows: Sequence[Row], metric: str) -> Table:
    """Return what learning one more building gained in it and cost elsewhere."""
    cells = []
    for row in rows:
        for results in (results for results in row.results if results.added):
            before, after = results.table(metric)[0][-2:]
            for name, part in (f"{results.domains[-1]} (new)", slice(-1, None)), ("Earlier domains", slice(-1)):
                was, now = before[part].mean(), after[part].mean()
                cells.append([row.label, name, f"{was:.1f}", f"{now:.1f}", f"{now - was:+.1f}"])
    header = ["Method", "Where", f"{METRICS[metric]} before", "After", "Change"]
    note = "On held-out episodes. In the new building, a speaker may have written them."
    return Table("added", "Gained and forgotten", header, cells, note, 2)


def _memory_sizes(rows: Sequence[Row], baseline: Row | None, headline: str) -> Table:
    def size(row: Row) -> int:
        return row.settings.get("memory.size") or next((results.memory_size for results in row.results), 0)

    rows = sorted(rows, key=lambda row: (row.method, size(row)))
    table = _comparison("table2", "Table 2. Memory size", rows, baseline, headline)
    cells = [
        [NAMES.get(row.method, row.method), str(size(row)), *line[1:]]
        for row, line in zip(rows, table.rows, strict=True)
    ]
    return table._replace(header=["Method", "Memory", *table.header[1:]], rows=cells)


def _forgetting(rows: Sequence[Row], metric: str) -> Table:
    cells = [[row.label, *(cell(row, lambda r: r.measures[metric].get(m)) for m in _MEASURES)] for row in rows]
    title = f"Forgetting and transfer in {METRICS[metric]}, after the last domain"
    return Table("forgetting", title, ["Method", *_MEASURES.values()], cells)


def _costs(rows: Sequence[Row]) -> Table:
    costs: dict[str, Callable[[Results], float]] = {
        "Kept (kB)": lambda results: results.memory_bytes / 1000,
        "Steps learnt from (thousands)": lambda results: results.decisions / 1000,
        "Learning time (s)": lambda results: results.seconds,
    }
    cells = [
        [row.label, *(f"{fmean(row.values(c)):,.0f}" if row.results else "missing" for c in costs.values())]
        for row in rows
    ]
    return Table(
        "costs", "Memory and compute", ["Method", *costs], cells, "Means over curricula. Time leaves out evaluation."
    )


def _selection(rows: Sequence[Row], metric: str) -> Table:
    cells = [
        [row.label, cell(row, lambda r: r.selection.get("accuracy")), cell(row, lambda r: r.selection.get(metric))]
        for row in rows
        if any(results.selection for results in row.results)
    ]
    header = ["Method", "Own adapter chosen (%)", f"Avg{METRICS[metric]} if told the domain"]
    return Table(
        "selection", "Choosing an adapter", header, cells, "One trial walk for each adapter is not a single run."
    )


def _ordinary(section: Section) -> Table:
    splits = dict.fromkeys(split for row in section.rows for results in row.results for split in results.splits)
    cells = [
        [row.label, split, count(row), *(cell(row, lambda r: (r.splits.get(split) or {}).get(m)) for m in METRICS)]
        for row in section.rows
        for split in splits or [""]
    ]
    note = "Mean ± standard deviation over n seeds, from the last checkpoint."
    return Table("scores", "Scores", ["Method", "Split", "n", *METRICS.values()], cells, note)
