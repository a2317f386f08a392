"""Reading and checking anyone's walks, in the leaderboards' formats."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import msgspec

from waykeep.data.episodes import Episode, check_edges, locate
from waykeep.errors import InputError, some
from waykeep.files import parse_json, read_records
from waykeep.world.atlas import Atlas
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


def checked_walks(atlas: Atlas, episodes: Sequence[Episode], predictions: Sequence[Prediction], file: object) -> Paths:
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
    paths = locate(atlas, predicted, [[viewpoint for viewpoint, _ in groupby(walks[e.id])] for e in episodes])
    check_edges(atlas, predicted, paths)
    return paths
