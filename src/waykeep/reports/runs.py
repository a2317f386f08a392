"""Finding runs, and grouping those that belong in one row or one table."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from waykeep.errors import InputError
from waykeep.evaluation.results import FORMAT, EpisodeScores, Identity, Plan, Provenance, Results
from waykeep.files import read_json, read_versioned

NAMES = {
    "vanilla": "Vanilla",
    "joint": "Joint",
    "l2": "L2",
    "ewc": "EWC",
    "adaptercl": "AdapterCL",
    "agem": "A-GEM",
    "randr": "RandR",
    "perpr": "PerpR",
    "perpr-rev": "PerpR-Rev",
    "esr": "ESR",
    "keep": "Keep",
}


@dataclass(frozen=True)
class Run:
    folder: Path
    identity: Identity
    results: Results | None  # None until it finishes
    _episodes: dict[str, EpisodeScores] = field(default_factory=dict, init=False, compare=False)

    def episodes(self, split: str) -> EpisodeScores:
        if split not in self._episodes:
            self._episodes[split] = read_json(self.folder / "scores" / f"{split}.json", EpisodeScores)
        return self._episodes[split]


@dataclass(frozen=True)
class Row:
    """Runs that differ only in their seed."""

    method: str
    settings: dict[str, Any]  # what sets it apart from others in its section
    runs: list[Run]

    @property
    def label(self) -> str:
        plain = {k: "+".join(map(str, v)) or "none" if isinstance(v, list) else v for k, v in self.settings.items()}
        apart = ", ".join(f"{key}={value}" for key, value in plain.items())
        return NAMES.get(self.method, self.method) + (f" ({apart})" if apart else "")

    @property
    def identity(self) -> Identity:
        return self.runs[0].identity

    @property
    def is_resized(self) -> bool:
        return list(self.settings) == ["memory.size"]

    @property
    def is_ablation(self) -> bool:
        return self.method == "esr" and self.settings in ({"options.replay_weight": 0}, {"options.logit_weight": 0})

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.results]

    @property
    def results(self) -> list[Results]:
        return [run.results for run in self.runs if run.results]

    def values(self, read: Callable[[Results], float | None]) -> list[float]:
        return [value for results in self.results if (value := read(results)) is not None]


@dataclass(frozen=True)
class Section:
    """The runs of one benchmark, agent and kind of features."""

    identity: Identity
    rows: list[Row]

    @property
    def title(self) -> str:
        return f"{self.identity.benchmark}: {self.identity.description}" + " (synthetic)" * self.identity.synthetic

    @property
    def example(self) -> Results | None:
        return next((results for row in self.rows for results in row.results), None)

    @property
    def split(self) -> str:
        """Return the split that ordinary runs are compared on: the last that has scores."""
        ordinary = self.example.splits if self.example and not self.example.matrix else {}
        return next((name for name, scores in reversed(ordinary.items()) if scores), "")

    @property
    def main_rows(self) -> list[Row]:
        """Return the rows that are not one of the paper's variations on another row."""
        plain = {row.method for row in self.rows if not row.settings}
        return [row for row in self.rows if not (row.method in plain and (row.is_resized or row.is_ablation))]

    def plain(self, method: str) -> Row | None:
        return next((row for row in self.rows if row.method == method and not row.settings), None)


def find_runs(paths: Sequence[Path]) -> list[Run]:
    """Return the runs in and under these folders, with those that a sweep plans but has not finished."""
    identities: dict[Path, Identity] = {}
    for path in paths:
        planned = {
            (plan.parent / name).resolve(): identity
            for plan in sorted(path.rglob("sweep.json"))
            for name, identity in read_versioned(plan, Plan, FORMAT).runs.items()
        }
        started = {
            file.parent.resolve(): read_versioned(file, Provenance, FORMAT).identity
            for file in sorted(path.rglob("run.json"))
        }
        if not (planned or started):
            raise InputError(f"{path}: there is no run or sweep here. Give the --out folder of one.")
        identities |= planned | started
    return [
        Run(
            folder,
            identity,
            read_versioned(file, Results, FORMAT) if (file := folder / "results.json").exists() else None,
        )
        for folder, identity in identities.items()
    ]


def sections(runs: Sequence[Run]) -> list[Section]:
    grouped: dict[str, dict[str, dict[int, Run]]] = defaultdict(lambda: defaultdict(dict))
    for run in runs:
        seeds = grouped[run.identity.benchmark_key][run.identity.design_key]
        if run.identity.seed not in seeds or not seeds[run.identity.seed].results:  # a repeated seed counts once
            seeds[run.identity.seed] = run
    return [
        _section([[seeds[seed] for seed in sorted(seeds)] for seeds in designs.values()])
        for designs in grouped.values()
    ]


def _section(designs: list[list[Run]]) -> Section:
    identities = [runs[0].identity for runs in designs]
    apart = [
        {key: value for key, value in own.settings.items() if not _is_usual(key, value, identities)}
        for own in identities
    ]
    alike = Counter((own.method, str(settings)) for own, settings in zip(identities, apart, strict=True))
    rows = []
    for own, settings, runs in zip(identities, apart, designs, strict=True):
        if alike[own.method, str(settings)] > 1:  # they differ in their files
            settings = settings | {"config": f"{own.preset} {own.design_key[:4]}"}
        rows.append(Row(own.method, settings, runs))
    order = {name: index for index, name in enumerate(NAMES)}
    return Section(identities[0], sorted(rows, key=lambda row: (order.get(row.method, len(order)), len(row.settings))))


def _is_usual(key: str, value: Any, identities: list[Identity]) -> bool:
    """Return whether every design sets this key, and most of them to this value. Such a setting names no row."""
    given = [own.settings[key] for own in identities if key in own.settings]
    return len(given) == len(identities) and 2 * given.count(value) > len(given)
