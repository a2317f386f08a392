"""How a run is named, in reports and on disk."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from waykeep.evaluation.results import Identity
from waykeep.experiments.config import Config, Settings
from waykeep.files import PathLike, flatten

_LONGEST_NAME = 80
_SHAPES_A_TABLE = ("benchmark.", "agent.", "features.")


def _key(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted", enc_hook=str)).hexdigest()[:12]


def identify(source: PathLike, settings: Settings, config: Config) -> Identity:
    table = msgspec.to_builtins(config)
    changed = {key: value for key, value in flatten(settings) if key not in ("method", "seed", "device")}
    setting = [f"{key}={value}" for key, value in changed.items() if key.startswith(_SHAPES_A_TABLE)]
    return Identity(
        preset=Path(source).stem,
        method=config.method,
        seed=config.seed,
        settings=msgspec.to_builtins(changed, enc_hook=str),
        benchmark=config.benchmark.name,
        benchmark_key=_key([config.benchmark, config.agent, config.features]),
        design_key=_key(table | {"seed": None, "device": None}),
        description=", ".join([f"{table['agent']['kind']} agent", config.features.describe(), *setting]),
        synthetic=config.benchmark.houses > 0,
        edits=tuple(config.train.edits),
        mix=config.train.mix,
        speaker=("plain" if config.speaker.style == "none" else "style") if config.back_translation.updates else "",
    )


def ensemble_identity(members: Sequence[Identity]) -> Identity:
    first, edits = members[0], tuple(member.edits for member in members)
    shared = {key: value for key, value in first.settings.items() if all(m.settings.get(key) == value for m in members)}
    return msgspec.structs.replace(
        first,
        settings=shared | {"ensemble": len(members)},
        design_key=_key([member.design_key for member in members]),
        edits=(),
        members=edits,
    )


def folder_name(settings: Settings, *first: str) -> str:
    """Return a readable folder name that differs whenever the settings do."""
    name = ",".join([*first, *(f"{key}={_plain(value)}" for key, value in sorted(flatten(settings)))])
    safe = re.sub(r"[^\w.,=+-]+", "_", name)
    return name if safe == name and len(name) <= _LONGEST_NAME else f"{safe[:_LONGEST_NAME]}-{_key(name)[:8]}"


def _plain(value: object) -> str:
    return "+".join(map(str, value)) if isinstance(value, list) else str(value)


def default_folder(source: PathLike, settings: Settings, suffix: str = "") -> Path:
    return Path("runs") / folder_name(settings, Path(source).stem + suffix)
