"""Writing walks in the leaderboards' formats."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch

from waykeep.data.episodes import Episode
from waykeep.files import write_bytes
from waykeep.world.geometry import view_elevation, view_heading
from waykeep.world.graph import Graph
from waykeep.world.viewpoints import VIEWS


def submission_suffix(episodes: Sequence[Episode]) -> str:
    return ".jsonl" if all(episode.task == "rxr" for episode in episodes) else ".json"


def submission(
    graph: Graph, episodes: Sequence[Episode], nodes: Sequence[list[int]], views: Sequence[list[int]]
) -> list[dict[str, Any]]:
    """Return the walks in the format of their task's leaderboard. A mixture of tasks takes R2R's."""
    every_view, tasks = torch.arange(VIEWS), {episode.task for episode in episodes}
    angles = torch.stack([view_heading(every_view), view_elevation(every_view)], 1).tolist()
    entries: list[dict[str, Any]] = []
    for episode, walk, faced in zip(episodes, nodes, views, strict=True):
        viewpoints = [graph.viewpoints[node][1] for node in walk]
        trajectory = [[viewpoint, *angles[view]] for viewpoint, view in zip(viewpoints, faced, strict=True)]
        number = int(episode.id) if episode.id.isdecimal() and str(int(episode.id)) == episode.id else episode.id
        if tasks == {"rxr"}:
            entries.append({"instruction_id": number, "path": viewpoints})
        elif tasks == {"ndh"}:
            entries.append({"inst_idx": number, "trajectory": trajectory})
        else:
            entries.append({"instr_id": episode.id, "trajectory": trajectory})
    return entries


def submission_text(entries: list[dict[str, Any]]) -> str:
    """Return JSON Lines for RxR, and a JSON list for the others."""
    if "instruction_id" in entries[0]:
        return msgspec.json.Encoder().encode_lines(entries).decode()
    return msgspec.json.encode(entries).decode() + "\n"


def write_submission(path: Path, entries: list[dict[str, Any]]) -> None:
    write_bytes(path, submission_text(entries).encode())
