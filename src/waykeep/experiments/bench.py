"""`waykeep bench`: timings of fixed work, to set beside the original programs'."""

import random
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from statistics import median

import msgspec
import numpy as np
import torch

from waykeep.agents.agent import select
from waykeep.agents.catalogue import build_agent
from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.data.readers import read_episodes, split_file
from waykeep.data.tokenizers import Tokenizer
from waykeep.errors import InputError, some
from waykeep.evaluation.metrics import episode_scores, mean_scores
from waykeep.evaluation.submissions import checked_walks
from waykeep.experiments.config import Machine, Settings, load_config
from waykeep.experiments.machine import pick_device, wants_bfloat16
from waykeep.files import PathLike
from waykeep.layouts import data_folder
from waykeep.progress import note
from waykeep.rollout.loop import rollout, start_pose
from waykeep.settings import convert
from waykeep.training.learner import Learner
from waykeep.training.objectives import Lesson, imitation_loss
from waykeep.world.features import FeatureStore, Panorama, write_variant
from waykeep.world.geometry import VIEWS
from waykeep.world.graph import Graph
from waykeep.world.scans import scan_names
from waykeep.world.simulator import World

Work = Callable[[int], object]  # given the number of the repeat
_AGENTS = {"envdrop": "r2r-envdrop", "vlnbert": "r2r-vlnbert-oscar", "hamt": "r2r-hamt"}
ROWS = [
    "world.load",
    "world.steps",
    "score",
    "features.open",
    *(f"{a}.{job}" for a in _AGENTS for job in ("teacher", "eval")),
]


def bench(
    data: PathLike | None = None, settings: Settings | None = None, only: Sequence[str] = ()
) -> dict[str, dict[str, float]]:
    """Time each row on real R2R episodes, with random weights and random features of the real shape.

    `only` takes row names or their first parts, such as "world". `settings` takes `device` and `precision`.
    """
    if unknown := [name for name in only if not any(name in (row, row.partition(".")[0]) for row in ROWS)]:
        raise InputError(f"No bench row is named {some(unknown)}. The rows are {', '.join(ROWS)}.")
    timings = {}
    with tempfile.TemporaryDirectory(prefix="waykeep-bench-") as scratch:
        workloads = _Workloads(data_folder(data), convert(dict(settings or {}), Machine, "bench"), Path(scratch))
        for row in ROWS:
            if not only or {row, row.partition(".")[0]} & set(only):
                note(f"Timing {row}")
                timings[row] = _time(
                    workloads.make(row), 3 if row.startswith(("vlnbert", "hamt")) else 5, workloads.device
                )
    return timings


def _time(work: Work, repeats: int, device: torch.device) -> dict[str, float]:
    seconds = []
    for repeat in range(repeats + 1):
        started = time.perf_counter()
        work(repeat)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        seconds.append(time.perf_counter() - started)
    seconds = seconds[1:]  # the first warms the caches
    return {"seconds": median(seconds), "fastest": min(seconds), "slowest": max(seconds), "repeats": repeats}


class _Workloads:
    def __init__(self, data: Path, machine: Machine, scratch: Path) -> None:
        self.data, self.machine, self.scratch, self.device = data, machine, scratch, pick_device(machine.device)
        self.train, self.val = (read_episodes(split_file(data, f"r2r/{split}")) for split in ("train", "val_unseen"))
        for episodes in self.train, self.val:
            random.Random(0).shuffle(episodes)

    def make(self, row: str) -> Work:
        kind, _, job = row.partition(".")
        if kind in _AGENTS:
            return self.agent(_AGENTS[kind], job)
        return {"world.load": self.load, "world.steps": self.steps, "score": self.score, "features.open": self.open}[
            row
        ]()

    @cached_property
    def graph(self) -> Graph:
        return Graph.load(self.data, {*scan_names(self.data), *(e.scan for e in self.train + self.val)}, self.device)

    def store(self, width: int) -> Path:
        folder = self.scratch / str(width)
        if not folder.exists():
            views = np.random.default_rng(0).standard_normal((64, VIEWS, width), np.float32)
            rows = (Panorama("", *key, views[index % len(views)]) for index, key in enumerate(self.graph.viewpoints))
            write_variant(folder, rows, "random", {})
        return folder

    def load(self) -> Work:
        return lambda _: Graph.load(self.data, self.graph.nodes, self.device)

    def open(self) -> Work:
        folder, batch = self.store(2048), _batch(self.train, 0, 64)

        def first_batch(_: int) -> None:
            world = World(self.graph, FeatureStore(folder))
            world.observe(start_pose(world.graph, batch))

        return first_batch

    def steps(self) -> Work:
        world, graph = World(self.graph, FeatureStore(self.store(512))), self.graph

        def walk(batch: Batch) -> None:
            pose, goal = start_pose(world.graph, batch), batch.paths(graph).nodes[:, -1]
            while len(goal):
                world.observe(pose)
                moved = world.step(pose, graph.action_to(pose.node, graph.toward(pose.node, goal)))
                going = (moved.node != pose.node).nonzero()[:, 0]
                pose, goal = select((moved, goal), going)

        return lambda _: [walk(_batch(self.train, index, 64)) for index in range(20)]  # type: ignore[func-returns-value]

    def score(self) -> Work:
        # Any valid walks cost about the same; these follow the reference path and take one step back.
        graph, walks = self.graph, [(episode.id, [*episode.path, episode.path[-2]]) for episode in self.val]
        return lambda _: mean_scores(episode_scores(graph, self.val, checked_walks(graph, self.val, walks, "bench")))

    def agent(self, preset: str, job: str) -> Work:
        config = load_config(preset)
        train, world = config.train, World(self.graph, FeatureStore(self.store(config.features.width)))
        tokenizer = Tokenizer.build(config.text, (episode.instruction for episode in self.train))
        agent = build_agent(config.agent, tokenizer, world.width).to(self.device)
        learner = Learner(
            agent, world, msgspec.structs.replace(train, a2c=0), 0, wants_bfloat16(self.machine.precision, agent)
        )

        def update(repeat: int) -> None:
            lesson = Lesson(_batch(self.train, repeat, train.batch), "teacher", imitation_loss)
            learner.update(partial(learner.losses, {"imitation": lesson}))

        def follow(repeat: int) -> None:
            with torch.no_grad(), learner.precision():
                batch = _batch(self.val, repeat, train.batch)
                rollout(agent.eval(), world, batch, "teacher", train.steps, teacher=train.teacher, one_pass=False)

        return update if job == "teacher" else follow


def _batch(episodes: Sequence[Episode], index: int, size: int) -> Batch:
    return Batch.of([episodes[place % len(episodes)] for place in range(index * size, (index + 1) * size)])
