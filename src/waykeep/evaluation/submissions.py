"""Walks in the leaderboards' formats: writing ours, and checking anyone's."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import torch

from waykeep.data.episodes import Episode, check_edges, locate
from waykeep.errors import InputError, some
from waykeep.files import parse_json, read_records, write_bytes
from waykeep.world.geometry import VIEWS, view_elevation, view_heading
from waykeep.world.graph import Graph
from waykeep.world.paths import Paths

Prediction = tuple[str, list[str]]  # an episode's id and the viewpoints walked


class _Visit(msgspec.Struct, array_like=True, gc=False):
    viewpoint: str | int  # its heading and elevation follow, and no metric reads them


class _Entry(msgspec.Struct):
    instr_id: str | int | None = None
    inst_idx: str | int | None = None
    instruction_id: str | int | None = None
    trajectory: list[_Visit] | None = None
    path: list[str | int] | None = None


def read_predictions(path: Path) -> list[Prediction]:
    """Read a submission in the R2R, NDH or RxR format."""
    predictions = []
    for place, text in read_records(path):
        entry = parse_json(text, _Entry, place)
        name = next((n for n in (entry.instr_id, entry.inst_idx, entry.instruction_id) if n is not None), None)
        walk = entry.path if entry.trajectory is None else [visit.viewpoint for visit in entry.trajectory]
        if name is None or walk is None:
            raise InputError(f"{place}: it needs an instr_id, inst_idx or instruction_id, and a trajectory or path.")
        predictions.append((str(name), [*map(str, walk)]))
    return predictions


def checked_walks(graph: Graph, episodes: Sequence[Episode], predictions: Sequence[Prediction], file: object) -> Paths:
    """Return one walk for each episode, with turns merged, or refuse the predictions for their first fault."""
    walks, known = dict(predictions), {episode.id for episode in episodes}
    if len(walks) < len(predictions):
        repeated = [name for name, count in Counter(name for name, _ in predictions).items() if count > 1]
        raise InputError(f"{file}: episode {some(repeated)} is predicted more than once. Keep one walk for each.")
    if unknown := [name for name in walks if name not in known]:
        raise InputError(f"{file}: episode {some(unknown)} is not in {episodes[0].file}. Is it the right split?")
    if missing := [episode.id for episode in episodes if episode.id not in walks]:
        raise InputError(f"{file}: episode {some(missing)} has no prediction. Every episode of the split needs one.")
    predicted = [msgspec.structs.replace(episode, file=str(file)) for episode in episodes]  # so faults name this file
    for episode in predicted:
        if walks[episode.id][:1] != [episode.path[0]]:
            raise InputError(
                f"{episode.place}: the walk starts at {some(walks[episode.id][:1]) or 'no viewpoint'}, but the "
                f"episode starts at {episode.path[0]}. A walk includes its start."
            )
    paths = locate(graph, predicted, [[viewpoint for viewpoint, _ in groupby(walks[e.id])] for e in episodes])
    check_edges(graph, predicted, paths)
    return paths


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
