"""The fixed work that `waykeep bench` times: real R2R episodes, random weights, and random features."""

import random
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from waykeep.agents.agent import select
from waykeep.agents.catalogue import build_agent
from waykeep.agents.linear import steady_weights
from waykeep.continual.catalogue import METHODS
from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.data.readers import read_episodes, split_file
from waykeep.data.tokenizers import Tokenizer
from waykeep.evaluation.metrics import episode_scores, mean_scores
from waykeep.evaluation.predictions import checked_walks
from waykeep.experiments.config import Config, Machine, load_config
from waykeep.experiments.machine import prepare_device, wants_bfloat16
from waykeep.imagery.captions import WIDTH
from waykeep.rollout.choices import script
from waykeep.rollout.loop import rollout, start_pose
from waykeep.settings import convert
from waykeep.training.learner import Learner
from waykeep.training.objectives import Lesson, a2c_loss, imitation_loss
from waykeep.world.features import FeatureStore, Panorama, write_variant
from waykeep.world.graph import Graph
from waykeep.world.scans import scan_names
from waykeep.world.simulator import World, move
from waykeep.world.viewpoints import VIEWS

Work = Callable[[int], object]  # given the number of the repeat

_STOP_CHANCE = 0.2  # about an untrained agent's, at each step
_SMALL_UPDATES = 20  # in one repeat


class Workloads:
    def __init__(self, data: Path, machine: Machine, scratch: Path) -> None:
        self.data, self.machine, self.scratch, self.device = data, machine, scratch, prepare_device(machine.device)
        self.train, self.val = (read_episodes(split_file(data, f"r2r/{split}")) for split in ("train", "val_unseen"))
        for episodes in self.train, self.val:
            random.Random(0).shuffle(episodes)

    @cached_property
    def graph(self) -> Graph:
        return Graph.load(self.data, {*scan_names(self.data), *(e.scan for e in self.train + self.val)}, self.device)

    def load(self) -> Work:
        scans = list(self.graph.nodes)
        return lambda _: Graph.load(self.data, scans, self.device)

    def steps(self) -> Work:
        world, graph = World(self.graph, FeatureStore(self._store(512))), self.graph

        def walk(_: int) -> None:
            for batch in (_batch(self.train, index, 64) for index in range(20)):
                pose = start_pose(graph, batch)
                actions = script(graph, batch, "teacher", 15, "shortest").to(self.device)
                while len(actions):
                    world.observe(pose)
                    moved = move(graph, pose, actions[:, 0])
                    pose, actions = select((moved, actions[:, 1:]), (moved.node != pose.node).nonzero()[:, 0])

        return walk

    def score(self) -> Work:
        # Any valid walks cost about the same; these follow the reference path and take one step back.
        graph, walks = self.graph, [(episode.id, [*episode.path, episode.path[-2]]) for episode in self.val]
        return lambda _: mean_scores(episode_scores(graph, self.val, checked_walks(graph, self.val, walks, "bench")))

    def open(self) -> Work:
        folder, batch = self._store(2048), _batch(self.train, 0, 64)
        return lambda _: World(self.graph, FeatureStore(folder)).observe(start_pose(self.graph, batch))

    def teacher(self, preset: str) -> Work:
        learner = self._learner(load_config(preset, {"train.a2c": 0}))

        def update(repeat: int) -> None:
            lesson = Lesson(_batch(self.train, repeat, learner.config.batch), "teacher", imitation_loss)
            learner.update(partial(learner.losses, {"imitation": lesson}))

        return update

    def eval(self, preset: str) -> Work:
        learner = self._learner(load_config(preset))
        agent, train = learner.agent.eval(), learner.config

        def follow(repeat: int) -> None:
            with torch.inference_mode(), learner.precision():
                batch = _batch(self.val, repeat, train.batch)
                rollout(agent, learner.world, batch, "teacher", train.steps, teacher=train.teacher, one_pass=False)

        with steady_weights():  # the repeats are batches of one evaluation, which prepares the weights once
            evaluation = copy_context()
        return lambda repeat: evaluation.run(follow, repeat)

    def a2c(self, preset: str) -> Work:
        """A whole imitation and A2C update. Fixed walks stand in for sampled ones, so that programs can be compared."""
        learner = self._learner(load_config(preset))
        train = learner.config

        def update(repeat: int) -> None:
            taught, tried = (_batch(self.train, 2 * repeat + part, train.batch) for part in range(2))
            graded = partial(a2c_loss, learner.agent, self.graph, tried, train.reward)
            lessons = {
                "imitation": Lesson(taught, "teacher", imitation_loss, train.imitation),
                "a2c": Lesson(tried, self._wandering(tried, train.steps, repeat), graded),
            }
            learner.update(partial(learner.losses, lessons))

        return update

    def replay(self, name: str, preset: str = "cvln-r2r-captions", updates: int = _SMALL_UPDATES) -> Work:
        """Some updates of a continual method, which has learnt a little and filled its memory."""
        config = load_config(preset, {"method": name})
        learner, kind, earlier = self._learner(config), METHODS[name], self.train[: 12 * config.train.batch]
        method = kind(learner, convert(config.options, kind.options_type, preset), len(earlier))
        source = learner.source(earlier, "bench")

        def learn(_: int) -> None:
            for _ in range(updates):
                learner.update(lambda: method.losses(learner.lessons(source)), method.redirect)

        learn(0)
        method.end_domain(earlier)
        return learn

    def _learner(self, config: Config) -> Learner:
        world = World(self.graph, FeatureStore(self._store(config.features.width or WIDTH)))
        tokenizer = Tokenizer.build(config.text, (episode.instruction for episode in self.train))
        torch.manual_seed(0)
        agent = build_agent(config.agent, tokenizer, world.width).to(self.device)
        return Learner(agent, world, config.train, 0, wants_bfloat16(self.machine.precision, agent))

    def _store(self, width: int) -> Path:
        folder = self.scratch / str(width)
        if not folder.exists():
            views = np.random.default_rng(0).standard_normal((64, VIEWS, width), np.float32)
            rows = (Panorama("", *key, views[index % len(views)]) for index, key in enumerate(self.graph.viewpoints))
            write_variant(folder, rows, "random", {})
        return folder

    def _wandering(self, batch: Batch, steps: int, seed: int) -> Tensor:
        """Return actions that take the first candidate for a random number of steps, and then stop.

        Real training has no such work, so it is done in NumPy, where it costs a GPU's update next to nothing.
        """
        first, degree = self._first_moves
        nodes = [np.array([self.graph.nodes[episode.scan][episode.path[0]] for episode in batch.episodes])]
        lengths = np.random.default_rng(seed).geometric(_STOP_CHANCE, len(batch))
        for number in range(1, steps):
            nodes.append(np.where(number < lengths, first[nodes[-1]], nodes[-1]))
        stops = degree[np.stack(nodes, 1)]
        is_over = np.arange(1, steps + 1) >= lengths[:, None]
        return torch.from_numpy(stops * is_over)

    @cached_property
    def _first_moves(self) -> tuple[np.ndarray, np.ndarray]:
        return self.graph.neighbour[:, 0].cpu().numpy(), self.graph.degree.cpu().numpy()


def _batch(episodes: Sequence[Episode], index: int, size: int) -> Batch:
    return Batch.of([episodes[place % len(episodes)] for place in range(index * size, (index + 1) * size)])
