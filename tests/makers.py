"""Small things for tests to work with."""

import base64
import gzip
import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from waykeep.agents.catalogue import agent_config, build_agent
from waykeep.data.episodes import Episode
from waykeep.data.tokenizers import TextConfig, Tokenizer
from waykeep.imagery.imagery import Imagery
from waykeep.training.config import TrainConfig
from waykeep.training.learner import Learner
from waykeep.world.features import FeatureStore, Panorama, write_variant
from waykeep.world.graph import Graph
from waykeep.world.scans import Scan
from waykeep.world.simulator import World

COMMAND = str(Path(sys.executable).with_name("waykeep"))
_SMALL = {"width": 32, "critic_width": 8, "heads": 2, "feed_forward": 48, "positions": 100}
_HAMT = _SMALL | {"kind": "hamt", "text_layers": 1, "cross_layers": 2, "panorama_layers": 1, "history_positions": 40}
AGENTS = {
    "envdrop": _SMALL | {"kind": "envdrop", "word_width": 16, "action_width": 8, "angle_repeats": 2},
    "envdrop-bert": _SMALL | {"kind": "envdrop", "text_layers": 1, "action_width": 8, "angle_repeats": 2},
    "scout": _SMALL | {"kind": "scout", "word_width": 16, "action_width": 8, "angle_repeats": 2},
    "oscar": _SMALL | {"kind": "vlnbert", "form": "oscar", "text_layers": 2, "angle_repeats": 2, "lift": 24},
    "prevalent": _SMALL
    | {"kind": "vlnbert", "form": "prevalent", "text_layers": 1, "cross_layers": 2, "angle_repeats": 2},
    "hamt-updated": _HAMT | {"text_mode": "updated"},
    "hamt-static": _HAMT | {"text_mode": "static"},
    "hamt-candidates": _HAMT | {"text_mode": "static", "other_views": False, "panorama_layers": 0},
}
QUICK = {"benchmark.houses": 3, "benchmark.domains": 3, "benchmark.held_out": 3, "train.updates": 3, "train.batch": 4}
QUICK |= {"train.steps": 8, "memory.size": 10, "agent.width": 16}

# Editors, pictures and training small enough for a run to take a second or two.
TINY_EDITS = {
    "benchmark": {"houses": 1},
    "features": {"camera": {"width": 16, "height": 12}, "width": 0},
    "style": {"updates": 3, "size": 24, "width": 2, "blocks": 1, "style_width": 4, "batch": 2},
    "spade": {"updates": 3, "size": 16, "doublings": 2, "width": 2, "norm_width": 4, "style_width": 4, "batch": 2},
    "speaker": {"updates": 3, "batch": 4, "width": 8, "word_width": 8},
    "agent": {"width": 16},
    "train": {"updates": 2, "batch": 4, "steps": 4},
}


def small_agent(name, episodes, features, dropout=True, **changes):
    table = AGENTS[name] | changes
    if not dropout:
        table |= {"dropout": 0, "attention_dropout": 0, "feature_dropout": 0}
        table |= {"lstm_dropout": 0} if table["kind"] in ("envdrop", "scout") else {}
    tokenizer = Tokenizer.build(TextConfig(min_count=1), [episode.instruction for episode in episodes])
    return build_agent(agent_config(table, name), tokenizer, features)


def small_learner(world, episodes, agent="envdrop", dropout=True, **train):
    config = TrainConfig(**{"batch": 4, "steps": 8, "learning_rate": 3e-3} | train)
    return Learner(small_agent(agent, episodes, world.width, dropout), world, config, seed=0)


def fewer_viewpoints(stride):
    every = Imagery.viewpoints
    return patch.object(Imagery, "viewpoints", lambda self, scans=(): every(self, scans)[::stride])


def line_scan(count=6, spacing=2.0):
    """A corridor running north, with viewpoints named 0, 1, 2 and so on."""
    positions = np.array([[0, spacing * index, 1.5] for index in range(count)])
    edges = np.abs(np.subtract.outer(*[np.arange(count)] * 2)) == 1
    return Scan("line", [str(i) for i in range(count)], positions, edges, np.array([np.eye(3)] * count))


def line_episode(path, goals=None, name="e"):
    names = tuple(map(str, path))
    return Episode(name, "r2r", "line", "go", 0.0, names, tuple(map(str, goals or path[-1:])), name)


def random_world(folder, graph, width=8):
    random = np.random.default_rng(0)
    write_variant(
        folder, (Panorama("", *key, random.normal(size=(36, width))) for key in graph.viewpoints), "random", {}
    )
    return World(graph, FeatureStore(folder))


def line_world(folder, **shape):
    return random_world(folder, Graph([line_scan(**shape)]))


def tsv_row(scan, viewpoint, views):
    return "\t".join([scan, viewpoint, "640", "480", "60", base64.b64encode(views.tobytes()).decode()]) + "\n"


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = (
        "".join(json.dumps(v, ensure_ascii=False) + "\n" for v in value)
        if ".jsonl" in path.suffixes
        else json.dumps(value)
    )
    path.write_bytes(gzip.compress(text.encode(), 1) if path.suffix == ".gz" else text.encode())
    return path


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())


def as_rxr(episodes, labelled=True):
    return [
        {
            "instruction_id": number,
            "scan": e.scan,
            "heading": e.heading,
            "instruction": e.instruction,
            "language": "en-US",
        }
        | ({"path_id": int(e.id.partition("_")[0]), "path": e.path} if labelled else {"path": e.path[:1]})
        for number, e in enumerate(episodes)
    ]


def as_ndh(episodes, labelled=True):
    return [
        {
            "inst_idx": number,
            "scan": e.scan,
            "target": "plant",
            "start_pano": {"pano": e.path[0], "heading": e.heading, "elevation": 17.5},
            "dialog_history": [{"role": "oracle", "message": e.instruction, "nav_idx": 0}],
        }
        | (
            {"game_idx": number, "end_panos": e.path[-2:], "planner_path": e.path[:3], "player_path": e.path}
            if labelled
            else {}
        )
        for number, e in enumerate(episodes)
    ]


def same_weights(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
