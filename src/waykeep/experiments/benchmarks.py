"""The [benchmark] table: which episodes a run learns from, in what domains, and which it is scored on."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec

from waykeep.data import domains as domain
from waykeep.data.domains import Domain
from waykeep.data.episodes import Episode
from waykeep.data.readers import DATASETS, Supervision, check_unique, read_episodes, split_file
from waykeep.errors import InputError, some
from waykeep.evaluation.metrics import SplLength
from waykeep.layouts import in_data
from waykeep.progress import note
from waykeep.settings import Count, Options

# The paper does not list its scans, so whole data need not give its counts. Validation counts vary most by scan.
_LEAST_SHARES = 0.9, 0.6
_BUILDING_HELD_OUT = 0.2


class BenchmarkConfig(Options, kw_only=True):
    name: str = "r2r"
    train: Annotated[list[str], msgspec.Meta(min_length=1)] = msgspec.field(default_factory=lambda: ["r2r/train"])
    val: list[str] = []
    extra: list[str] = []  # instruction files that take every second update
    languages: list[str] = []  # such as "en" or "hi-IN"; all if empty
    supervision: Supervision = "trusted"
    spl_length: SplLength = "shortest"
    houses: Count = 0  # above 0, this many generated houses stand in for the data folder

    # Any of these makes the run continual. The first that is set decides the domains.
    manifest: str = ""
    groups: dict[str, Annotated[list[str], msgspec.Meta(min_length=1)]] = {}
    domains: Count = 0

    scans: list[str] = []  # one domain each in a continual run; else the only scans trained in
    pool_scans: bool = False  # deal all scans into the domains, rather than take the largest
    held_out: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 20  # paths or dialogues per domain, if `val` is empty
    buildings: list[str] = []  # folders from `waykeep building`, each a domain that is learnt after the others
    published: list[int] = []  # the paper's training and validation counts
    whole: dict[str, int] = {}  # how many episodes the official file of a split has

    @property
    def continual(self) -> bool:
        return self.is_stream or bool(self.buildings)

    @property
    def is_stream(self) -> bool:
        return bool(self.manifest or self.groups or self.domains)

    def __post_init__(self) -> None:
        if self.continual and self.extra:
            raise ValueError("`extra` is for ordinary runs; to add instructions to a stream, list them in `train`")
        if len(self.published) not in (0, 2):
            raise ValueError("`published` takes two counts, or none")


@dataclass(frozen=True)
class Benchmark:
    domains: list[Domain]  # in the order learnt; an ordinary run has one
    splits: dict[str, list[Episode]]  # scored at the end
    extra: list[Episode]
    files: dict[str, Path]
    supplied: dict[str, list[Episode]]  # the splits that plug-ins read

    @property
    def headline(self) -> str:
        return "gp" if self.domains[0].train[0].task == "ndh" else "sr"

    @property
    def train(self) -> list[Episode]:
        return [episode for domain in self.domains for episode in domain.train]

    @property
    def episodes(self) -> list[Episode]:
        return [*self.train, *self.extra, *(episode for split in self.splits.values() for episode in split)]


def read_split(config: BenchmarkConfig, data: Path, split: str) -> list[Episode]:
    dataset, _, name = split.partition("/")
    if dataset in DATASETS:
        episodes = [msgspec.structs.replace(e, file=e.file or split) for e in DATASETS[dataset](data, name)]
        if not episodes:
            raise InputError(f"{split}: the data set {dataset} gave no episodes.")
        check_unique(episodes)
        return episodes
    path = split_file(data, split)
    if not path.exists():
        without = ", or train without it: --set benchmark.extra=[]" if split in config.extra else "."
        raise InputError(f"{path}: no such file. Point --data at its folder, or try `waykeep data get`{without}")
    episodes = read_episodes(path, config.supervision)
    if len(episodes) < config.whole.get(split, 0):
        raise InputError(
            f"{path}: it has {len(episodes):,} episodes and the official file {config.whole[split]:,}, so this would "
            f"not be {config.name}. Download the whole file."
        )
    wanted = set(config.languages)
    kept = [e for e in episodes if not wanted or wanted & {e.language, e.language.partition("-")[0]}]
    if not kept:
        raise InputError(f"{path}: no episode is in {some(config.languages)}. Change benchmark.languages.")
    return kept


def load_benchmark(config: BenchmarkConfig, data: Path, seed: int) -> Benchmark:
    benchmark = _published(config, data, seed)
    for name in config.buildings:
        benchmark = _with_building(benchmark, in_data(data, name))
    return benchmark


def _with_building(benchmark: Benchmark, folder: Path) -> Benchmark:
    """Add a last domain. An ordinary run becomes the first of two, scored on all its splits that have goals."""
    file, known = split_file(folder, "r2r/train"), benchmark.domains
    if not file.exists():
        raise InputError(f"{file}: no such file. Have a run's speaker write it: waykeep building ... --run RUN")
    episodes = [
        msgspec.structs.replace(e, id=f"{e.scan}-{e.id}", group=f"{e.scan}-{e.group}") for e in read_episodes(file)
    ]
    scans = tuple(sorted({episode.scan for episode in episodes}))
    if taken := set(scans) & {episode.scan for episode in benchmark.episodes}:
        raise InputError(f"{folder}: the run already has a scan named {some(taken)}. Give the building another --name.")
    if not known[0].val:
        known = [replace(known[0], val=tuple(e for split in benchmark.splits.values() for e in split if e.goals))]
        if not known[0].val:
            raise InputError("The run has no benchmark.val to measure forgetting on, so it cannot learn a building.")
    train, val = domain.hold_out(episodes, _BUILDING_HELD_OUT)
    domains = [*known, Domain("+".join(scans), scans, tuple(train), tuple(val))]
    splits, files = {"val": [e for each in domains for e in each.val]}, benchmark.files | {domains[-1].name: file}
    return replace(benchmark, domains=domains, splits=splits, files=files)


def _published(config: BenchmarkConfig, data: Path, seed: int) -> Benchmark:
    read = {split: read_split(config, data, split) for split in config.train + config.val + config.extra}
    supplied = {split: episodes for split, episodes in read.items() if split.partition("/")[0] in DATASETS}
    files = {split: split_file(data, split) for split in read if split not in supplied}
    train, val, extra = (
        [e for split in names for e in read[split]] for names in (config.train, config.val, config.extra)
    )
    for episode in train + extra + (val if config.is_stream else []):
        if not episode.goals:
            raise InputError(f"{episode.place}: it has no goal, as in a test split, so it cannot be learnt or scored.")

    if not config.is_stream:
        if unknown := set(config.scans) - {episode.scan for episode in train}:
            raise InputError(f"Scan {some(sorted(unknown))} of benchmark.scans has no training episodes.")
        train, extra = ([e for e in part if not config.scans or e.scan in config.scans] for part in (train, extra))
        whole = Domain(config.name, tuple(sorted({episode.scan for episode in train + extra})), tuple(train))
        return Benchmark(
            [whole], {split_label(split, config.val): read[split] for split in config.val}, extra, files, supplied
        )

    check_unique(train + val)
    if config.manifest:
        files["manifest"] = in_data(data, config.manifest)
        domains = domain.read_manifest(files["manifest"], train + val)
    else:
        groups = _groups(config, train, val)
        domains = domain.curriculum(domain.make_domains(groups, train, val, config.held_out), seed)
    benchmark = Benchmark(domains, {"val": [episode for each in domains for episode in each.val]}, [], files, supplied)
    _compare_counts(config, benchmark)
    return benchmark


def split_label(split: str, among: list[str]) -> str:
    """Return a split's name in results: `val_seen` for `r2r/val_seen`, or `r2r_val_seen` if others share the ending."""
    short = [Path(name).name.partition(".")[0] for name in (split, *among)]
    return short[0] if short[1:].count(short[0]) <= 1 else split.strip("./").replace("/", "_")


def _groups(config: BenchmarkConfig, train: list[Episode], val: list[Episode]) -> dict[str, list[str]]:
    if config.groups:
        return config.groups
    if config.scans:
        return {scan: [scan] for scan in config.scans}
    sizes = Counter(episode.scan for episode in val or train)
    eligible = [episode for episode in train if episode.scan in sizes]
    found = {episode.scan for episode in eligible}
    if len(found) < config.domains or (config.pool_scans and len(found) < len(sizes)):
        needed = max(config.domains, len(sizes) * config.pool_scans)
        raise InputError(
            f"{some(config.train)}: {config.name} needs training episodes in {needed} scans, and there are some in "
            f"only {len(found)}. The data looks partial; download the whole files."
        )
    if config.pool_scans:
        return {f"domain{i:02d}": scans for i, scans in enumerate(domain.balanced_groups(sizes, config.domains), 1)}
    return {scan: [scan] for scan in domain.largest_scans(eligible, config.domains)}


def _compare_counts(config: BenchmarkConfig, benchmark: Benchmark) -> None:
    ours = len(benchmark.train), len(benchmark.splits["val"])
    counts = (
        f"{config.name}: {len(benchmark.domains)} domains, {ours[0]:,} training and {ours[1]:,} validation episodes"
    )
    if not config.published:
        return note(counts)
    counts += f" (the paper has {config.published[0]:,} and {config.published[1]:,})"
    if any(count < share * paper for count, share, paper in zip(ours, _LEAST_SHARES, config.published, strict=True)):
        raise InputError(
            f"{counts}. That is only part of the benchmark: check that {some(config.train + config.val)} are the whole "
            "official files. To run on less, give it your own benchmark.name and set benchmark.published=[]."
        )
    return note(counts)
