"""The official R2R (and R4R), RxR guide and NDH files as episodes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from waykeep.data.episodes import LONGEST_WALK, Episode, Task
from waykeep.data.hub import from_hub
from waykeep.errors import InputError, some
from waykeep.files import PathLike, parse_json, read_records
from waykeep.layouts import find, in_data
from waykeep.plugins import Catalogue
from waykeep.world.scans import ScanName

Supervision = Literal["trusted", "planner", "player"]
DATASETS = Catalogue[Callable[[Path, str], Iterable[Episode]]]("dataset", {})  # given the data folder and a split

_Names = tuple[str | int, ...]
_Path = Annotated[_Names, msgspec.Meta(min_length=1, max_length=LONGEST_WALK)]
_Heading = Annotated[float, msgspec.Meta(gt=-1e6, lt=1e6)]  # the bounds keep out NaN and infinity
_LAYOUT = {"r2r": "R2R/R2R_{}.json", "r4r": "R4R/R4R_{}.json", "rxr": "RxR/rxr_{}_guide.jsonl", "ndh": "NDH/{}.json"}


class _R2R(msgspec.Struct):
    path_id: int | str
    scan: ScanName | int
    path: _Path
    heading: _Heading
    instructions: list[str]


class _BarePath(_R2R):
    instructions: list[str] = []


class _RxR(msgspec.Struct):
    instruction_id: int | str
    scan: ScanName | int
    path: _Path
    heading: _Heading
    instruction: str
    language: str
    path_id: int | str | None = None  # absent in the test splits


class _Start(msgspec.Struct):
    pano: str | int
    heading: _Heading


class _Turn(msgspec.Struct):
    role: Literal["navigator", "oracle"]
    message: str


class _NDH(msgspec.Struct):
    inst_idx: int | str
    scan: ScanName | int
    target: str
    start_pano: _Start
    dialog_history: list[_Turn]
    game_idx: int | str | None = None  # this and the rest are absent in the test split
    end_panos: _Names = ()
    planner_path: _Names = ()
    player_path: _Names = ()


class _EncodedNDH(msgspec.Struct):
    """HAMT's copy, which has BERT's token ids for text and the player's whole walk for a path."""

    instr_id: int | str
    scan: ScanName | int
    instr_encoding: list[Annotated[int, msgspec.Meta(ge=0, lt=30_522)]]
    start_pano: str | int
    start_heading: _Heading
    end_panos: _Names = ()
    nav_steps: _Names = ()
    nav_idx: int = 0


def split_name(split: str) -> str:
    """Return the file that a name such as `r2r/val_unseen` or `ndh/train` stands for. Any other name is a path."""
    dataset, _, name = split.partition("/")
    return _LAYOUT[dataset].format(name) if dataset in _LAYOUT and not Path(name).suffix else split


def split_file(data: Path, split: str) -> Path:
    return in_data(data, split) if split_name(split) == split else find(data, split_name(split))


def read_episodes(file: PathLike, supervision: Supervision = "trusted") -> list[Episode]:
    """Read any of the three formats, plain or gzipped. `supervision` picks the reference path of NDH episodes."""
    path = Path(file)
    records = list(read_records(path))
    if not records:
        raise InputError(f"{path}: it holds no episodes.")
    match _task(*records[0]):
        case "r2r":
            episodes = list(_r2r((parse_json(text, _R2R, place) for place, text in records), str(path)))
        case "rxr":
            episodes = [_rxr(parse_json(text, _RxR, place), str(path)) for place, text in records]
        case "ndh" if "instr_encoding" in parse_json(records[0][1], dict[str, msgspec.Raw], path):
            episodes = _encoded_ndh([parse_json(text, _EncodedNDH, place) for place, text in records], str(path))
        case "ndh":
            episodes = _ndh([parse_json(text, _NDH, place) for place, text in records], str(path), supervision)
    if not episodes:
        raise InputError(f"{path}: none of its paths has an instruction.")
    check_unique(episodes)
    return episodes


def read_paths(file: Path) -> list[Episode]:
    """Read an R2R file whose instructions may be absent, as one episode for each path that leads somewhere."""
    records = (parse_json(text, _BarePath, place) for place, text in read_records(file))
    episodes = _r2r((msgspec.structs.replace(record, instructions=[""]) for record in records), str(file))
    return [episode for episode in episodes if episode.goals]


def check_unique(episodes: list[Episode]) -> None:
    counts = Counter(episode.id for episode in episodes)
    if repeated := [episode for episode in episodes if counts[episode.id] > 1]:
        files, ids = dict.fromkeys(e.file for e in repeated), dict.fromkeys(e.id for e in repeated)
        raise InputError(f"{some(files)}: episode {some(ids)} appears more than once. Give each episode its own id.")


def _task(place: str, text: str | msgspec.Raw) -> Task:
    fields = parse_json(text, dict[str, msgspec.Raw], place)
    telling: dict[str, Task] = {
        "instructions": "r2r",
        "instruction": "rxr",
        "dialog_history": "ndh",
        "start_heading": "ndh",
    }
    for field, task in telling.items():
        if field in fields:
            return task
    raise InputError(f"{place}: not an R2R, RxR or NDH episode, as it has none of the fields {some(telling)}.")


def _without_turns(viewpoints: Iterable[str | int]) -> tuple[str, ...]:
    return tuple(viewpoint for viewpoint, _ in groupby(map(str, viewpoints)))


def _r2r(records: Iterable[_R2R], file: str) -> Iterator[Episode]:
    for record in records:
        path, group = _without_turns(record.path), f"r2r-{record.path_id}"
        goals = path[-1:] if len(record.path) > 1 else ()
        for j, text in enumerate(record.instructions):
            yield Episode(
                f"{record.path_id}_{j}", "r2r", str(record.scan), text, record.heading, path, goals, group, file
            )


def _rxr(record: _RxR, file: str) -> Episode:
    path, name = _without_turns(record.path), str(record.instruction_id)
    goals = path[-1:] if record.path_id is not None or len(path) > 1 else ()
    group = name if record.path_id is None else f"rxr-{record.path_id}"
    return Episode(
        name, "rxr", str(record.scan), record.instruction, record.heading, path, goals, group, file, record.language
    )


def _ndh(records: list[_NDH], file: str, supervision: Supervision) -> list[Episode]:
    episodes = []
    for record, human_walk in zip(records, _human_walks(records), strict=True):
        if record.end_panos and not (record.planner_path and record.player_path):
            raise InputError(f"{file}, episode {record.inst_idx}: it has end_panos but no planner or player path.")
        start = record.start_pano
        # The player is trusted if they reached the end of the planner's hint.
        trusted = bool(record.planner_path) and record.planner_path[-1] in record.player_path[1:]
        follow_player = supervision == "player" or (supervision == "trusted" and trusted)
        path = _without_turns([start.pano, *(record.player_path if follow_player else record.planner_path)])
        # The target comes last because long dialogues keep their tail.
        text = " ".join(
            [*(f"{turn.role}: {turn.message}" for turn in record.dialog_history), f"target: {record.target}"]
        )
        name, scan, goals = str(record.inst_idx), str(record.scan), tuple(map(str, record.end_panos))
        group = name if record.game_idx is None else f"ndh-{record.game_idx}"
        episodes.append(Episode(name, "ndh", scan, text, start.heading, path, goals, group, file, "en", human_walk))
    return episodes


def _encoded_ndh(records: list[_EncodedNDH], file: str) -> list[Episode]:
    decode, episodes = from_hub("AutoTokenizer", "google-bert/bert-base-uncased").backend_tokenizer.decode, []
    for record in records:
        name, text = str(record.instr_id), decode(record.instr_encoding[1:-1], skip_special_tokens=False)
        walk = _without_turns([record.start_pano, *record.nav_steps[record.nav_idx :]])
        group = " ".join(map(str, record.nav_steps)) or name  # the episodes of one game share its walk
        scan, goals = str(record.scan), tuple(map(str, record.end_panos))
        episodes.append(Episode(name, "ndh", scan, text, record.start_heading, walk, goals, group, file, "en", walk))
    return episodes


def _human_walks(records: list[_NDH]) -> list[tuple[str, ...]]:
    """Return each episode's walk to the end of its game. An episode holds only the part up to the next question."""
    rest_of_game: dict[int | str | None, tuple[str, ...]] = defaultdict(tuple)
    walks: list[tuple[str, ...]] = [()] * len(records)
    for index, record in sorted(enumerate(records), key=lambda item: -len(item[1].dialog_history)):
        walk, rest = _without_turns([record.start_pano.pano, *record.player_path]), rest_of_game[record.game_idx]
        continues = record.game_idx is not None and rest[:1] == walk[-1:]
        walks[index] = rest_of_game[record.game_idx] = _without_turns(walk + rest if continues else walk)
    return walks
