"""Everything that a config names, loaded when first needed: episodes, graphs and features."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import msgspec

from waykeep.data.episodes import Episode, check_episodes
from waykeep.data.readers import split_file
from waykeep.experiments.benchmarks import Benchmark, load_benchmark
from waykeep.experiments.config import Config
from waykeep.experiments.machine import prepare_device
from waykeep.experiments.studio import Studio
from waykeep.files import PathLike, digest
from waykeep.imagery.house_data import house_data
from waykeep.layouts import data_folder, in_data
from waykeep.world.features import ORIGINAL, FeatureStore, joined_store
from waykeep.world.graph import Graph
from waykeep.world.scans import connectivity_file, read_scans, scan_names
from waykeep.world.simulator import World

BUILDING_FEATURES = "features"  # the store in a building's folder


def data_for(config: Config, data: PathLike | None) -> Path:
    return house_data(config.benchmark.houses) if config.benchmark.houses else data_folder(data)


class Setting:
    def __init__(self, config: Config, data: PathLike | None = None, device: str | None = None) -> None:
        self.config, self.data, self.device = config, data_for(config, data), prepare_device(device or config.device)
        self.buildings = [in_data(self.data, name) for name in config.benchmark.buildings]
        self._homes = {scan: building for building in self.buildings for scan in scan_names(building)}

    @cached_property
    def benchmark(self) -> Benchmark:
        return load_benchmark(self.config.benchmark, self.data, self.config.seed)

    @cached_property
    def graph(self) -> Graph:
        return self.graph_for(self.benchmark.episodes)

    @cached_property
    def studio(self) -> Studio:
        """Editors learn in the first domain alone, so that they leak neither a later one nor a held-out scan."""
        first = self.benchmark.domains[0].scans
        others = sorted({episode.scan for episode in self.benchmark.episodes} - set(first))
        return Studio(self.config, self.data, self.device, first, others)

    @cached_property
    def edited_scans(self) -> list[str]:
        return sorted(scan for domain in self.benchmark.domains for scan in domain.scans if scan not in self._homes)

    @cached_property
    def store(self) -> FeatureStore:
        store, edits = self.studio.features(self.config.train.edits, self.edited_scans), self.config.train.edits
        for name in edits:
            store.rows([(scan, viewpoint) for scan in self.edited_scans for viewpoint in self.graph.nodes[scan]], name)
        return self._with_buildings(store, edits)

    @cached_property
    def world(self) -> World:
        return World(self.graph, self.store, self.config.train.edits, self.config.features.blind)

    @cached_property
    def styles(self) -> FeatureStore | None:
        """Return the style vectors of a style-aware speaker."""
        aware = self.config.speaker.style != "none"
        return self.studio.styles(self.config.train.edits, self.edited_scans) if aware else None

    def home(self, scan: str) -> Path:
        """Return the data folder that holds a scan."""
        return self._homes.get(scan, self.data)

    def graph_of(self, scans: Iterable[str]) -> Graph:
        return Graph([read for scan in sorted(set(scans)) for read in read_scans(self.home(scan), [scan])], self.device)

    def graph_for(self, episodes: Sequence[Episode]) -> Graph:
        graph = self.graph_of(episode.scan for episode in episodes)
        check_episodes(graph, episodes)
        return graph

    def originals(self) -> FeatureStore:
        """Return the unedited features, without reading any episodes."""
        return self._with_buildings(Studio(self.config, self.data, self.device).features(), ())

    def _with_buildings(self, store: FeatureStore, edits: Sequence[str]) -> FeatureStore:
        others = [FeatureStore(building / BUILDING_FEATURES) for building in self.buildings]
        return joined_store([store, *others], [ORIGINAL, *edits]) if others else store

    def inputs(self) -> dict[str, str]:
        """Return the SHA-256 of each thing that a run reads."""
        config, translating = self.config, self.config.back_translation.updates
        named = [config.start.file, config.text.vocabulary, config.start.run and f"{config.start.run}/results.json"]
        named += [config.speaker.checkpoint] if translating else []
        files = self.benchmark.files | {name: in_data(self.data, name) for name in named if name}
        if translating and config.back_translation.paths:
            files["unlabelled paths"] = split_file(self.data, config.back_translation.paths)
        graphs = "".join(digest(connectivity_file(self.home(scan), scan)) for scan in self.graph.nodes)
        variants = {f"features {name}".removesuffix(f" {ORIGINAL}"): name for name in self.world.variants}
        styles = self.styles.records if translating and self.styles else {}
        return (
            {name: digest(path) for name, path in files.items()}
            | {name: content_digest(episodes) for name, episodes in self.benchmark.supplied.items()}
            | {"connectivity": hashlib.sha256(graphs.encode()).hexdigest()}
            | {label: self.store.record(name).sha256 for label, name in variants.items()}
            | {f"styles {name}": record.sha256 for name, record in styles.items() if name in self.world.variants}
        )


def content_digest(episodes: Iterable[Episode]) -> str:
    """Return a digest of episodes that ignores where their file is."""
    return hashlib.sha256(msgspec.msgpack.encode([msgspec.structs.replace(e, file="") for e in episodes])).hexdigest()
