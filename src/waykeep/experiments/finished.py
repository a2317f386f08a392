"""Finished runs put to work, alone or as an ensemble."""

from collections.abc import Sequence
from pathlib import Path

import torch

from waykeep.agents.agent import Agent, Follower
from waykeep.agents.catalogue import load_agents
from waykeep.agents.ensemble import Ensemble
from waykeep.data.episodes import Episode
from waykeep.errors import InputError
from waykeep.evaluation.evaluate import Evaluation, evaluate
from waykeep.experiments.folder import RunFolder
from waykeep.experiments.machine import wants_bfloat16
from waykeep.experiments.setting import Setting
from waykeep.experiments.start import check_limits
from waykeep.files import PathLike, as_paths
from waykeep.progress import note
from waykeep.world.features import FeatureStore
from waykeep.world.graph import Graph
from waykeep.world.simulator import JoinedWorld, World


class Finished:
    """Several runs vote on each action. The first one's limits and data apply."""

    def __init__(
        self,
        runs: PathLike | Sequence[PathLike],
        data: PathLike | None = None,
        device: str = "auto",
        buildings: Sequence[PathLike] = (),
    ) -> None:
        self.folders = [RunFolder(path) for path in as_paths(runs)]
        configs = [folder.finished().read_config() for folder in self.folders]
        for config in configs:
            added = (str(Path(building).resolve()) for building in buildings)
            config.benchmark.buildings = list(dict.fromkeys([*config.benchmark.buildings, *added]))
        self._settings = [Setting(config, data, device) for config in configs]
        self.setting, self.config = self._settings[0], configs[0]
        self._deployed = [load_agents(folder.agent, self.setting.device) for folder in self.folders]
        self._stores = [self._checked(*own) for own in zip(self.folders, self._settings, self._deployed, strict=True)]

    def _checked(self, folder: RunFolder, setting: Setting, agents: list[Follower]) -> FeatureStore:
        store = setting.originals()
        if agents[0].features != (width := store.record().width):
            raise InputError(f"{folder.path}: its features were {agents[0].features} wide, and these are {width}.")
        if store.record().sha256 != folder.read_provenance().inputs["features"] and not setting.buildings:
            note(f"{store.folder}: these are not exactly the features that {folder.path} was trained on.")
        check_limits(agents[0], self.config.train.steps)
        if len(agents) > 1 and len(self.folders) > 1:
            raise InputError(f"{folder.path}: it chooses among whole walks, so it cannot vote in an ensemble.")
        return store

    def evaluate(self, graph: Graph, episodes: Sequence[Episode]) -> Evaluation:
        pairs = zip(self._stores, self._settings, strict=True)
        worlds = [World(graph, store, blind=setting.config.features.blind) for store, setting in pairs]
        agents: Sequence[Agent] = self._deployed[0]
        world = worlds[0]
        if len(worlds) > 1:
            world = JoinedWorld(worlds)
            agents = [Ensemble([own[0] for own in self._deployed], world.channels)]
        bfloat16 = all(wants_bfloat16(self.config.precision, own[0]) for own in self._deployed)
        with torch.autocast(graph.device.type, torch.bfloat16, enabled=bfloat16):
            return evaluate(agents, world, episodes, self.config.train.steps)
