"""A run's settings, and how presets, files and --set combine into them."""

import tomllib
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from waykeep.agents.catalogue import agent_config
from waykeep.continual.catalogue import METHODS
from waykeep.data.tokenizers import TextConfig
from waykeep.editing.spade_training import SpadeConfig
from waykeep.editing.style_training import StyleConfig
from waykeep.errors import InputError
from waykeep.experiments.benchmarks import BenchmarkConfig
from waykeep.experiments.features import FeaturesConfig
from waykeep.experiments.start import StartConfig
from waykeep.files import PathLike, flatten, read_text
from waykeep.settings import Count, Options, convert
from waykeep.speaker.back_translation import BackTranslationConfig
from waykeep.speaker.training import SpeakerConfig
from waykeep.training.config import TrainConfig

PRESETS = Path(__file__).parent / "presets"
SWEEP_TABLES = ("sweep", "ensemble", "slurm")  # a single run ignores them
CONTINUAL_METHOD = "keep"  # for a continual run that names none

Settings = Mapping[str, Any]  # dotted keys, as --set takes them
Table = dict[str, Any]


class MemoryConfig(msgspec.Struct, forbid_unknown_fields=True):
    size: Count | Literal["share"] = "share"  # episodes
    share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.03  # of the stream's training episodes


class Machine(Options, kw_only=True):
    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"


class Config(Machine, kw_only=True):
    seed: int = 0
    method: str = "vanilla"
    options: Table = {}  # the method's own
    memory: MemoryConfig = msgspec.field(default_factory=MemoryConfig)
    benchmark: BenchmarkConfig = msgspec.field(default_factory=BenchmarkConfig)
    features: FeaturesConfig = msgspec.field(default_factory=FeaturesConfig)
    text: TextConfig = msgspec.field(default_factory=TextConfig)
    agent: Any = {}  # a table, until `as_config` knows its kind
    start: StartConfig = msgspec.field(default_factory=StartConfig)
    train: TrainConfig = msgspec.field(default_factory=TrainConfig)
    edits: dict[str, Table] = {}  # a `kind` and its options, for each name in train.edits that needs them
    style: StyleConfig = msgspec.field(default_factory=StyleConfig)
    spade: SpadeConfig = msgspec.field(default_factory=SpadeConfig)
    speaker: SpeakerConfig = msgspec.field(default_factory=SpeakerConfig)
    back_translation: BackTranslationConfig = msgspec.field(default_factory=BackTranslationConfig)

    def __post_init__(self) -> None:
        if self.back_translation.updates and self.train.mix == "stages":
            raise ValueError("back translation mixes edits within a batch, so train.mix cannot be stages")
        if self.start.run and not self.benchmark.buildings:
            raise ValueError("start.run is for learning one more building; use `waykeep learn`")


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def read_table(source: PathLike, beside: Path = Path(), within: tuple[Path, ...] = ()) -> Table:
    """Return a preset's or a TOML file's table, laid over the one that it `extends`."""
    path = PRESETS / f"{source}.toml" if str(source) in preset_names() else beside / source
    if not path.is_file():
        raise InputError(f"{path}: no such preset or file. The presets are {', '.join(preset_names())}.")
    if path.resolve() in within:
        raise InputError(f"{path}: it extends itself. Remove one `extends`.")
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}.") from error
    convert(table.get("tuned", {}), dict[str, Table], path, "tuned")
    if not table:
        raise InputError(f'{path}: it has no settings. Start it with a line such as: extends = "r2r-captions"')
    base = table.pop("extends", None)
    if base is None:
        return table
    inherited = read_table(str(base), path.parent, (*within, path.resolve()))
    # What a file says outright also beats what its base tuned for one method.
    said = dict(flatten(table))
    tuned = {key: value for key, value in flatten(inherited.pop("tuned", {})) if key.partition(".")[2] not in said}
    return _merge(inherited | {"tuned": _nest(tuned)}, table)


def load_config(source: PathLike | None, settings: Settings | None = None) -> Config:
    """Return the method's defaults, under the file's settings, under its `[tuned.<method>]`, under the given ones."""
    table, given = read_table(source) if source else {}, _nest(settings or {})
    for key in SWEEP_TABLES:
        table.pop(key, None)
    tuned, source = table.pop("tuned", {}), source or "settings"
    is_stream = convert(_merge(table, given).get("benchmark", {}), BenchmarkConfig, source, "benchmark").is_stream
    method = str(given.get("method", table.get("method", CONTINUAL_METHOD if is_stream else "vanilla")))
    for name in method, *tuned:
        METHODS.named(name, source)
    defaults = {"method": method, "train": METHODS[method].train_defaults}
    if method != table.get("method", method):  # the file's options and [train] were for the other method
        table = _merge({key: value for key, value in table.items() if key != "options"}, defaults)
    layers = defaults, table, tuned.get(method, {}), given
    config = as_config(reduce(_merge, layers), source)
    config.options = msgspec.to_builtins(convert(config.options, METHODS[method].options_type, source, "options"))
    return config


def as_config(table: Table, source: object) -> Config:
    config = convert(table, Config, source)
    config.agent = agent_config(convert(config.agent, Table, source, "agent"), source)
    return config


def as_table(config: Config) -> Table:
    """Return a config as TOML can hold it, which has no null."""
    return {
        key: {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value
        for key, value in msgspec.to_builtins(config).items()
    }


def _nest(settings: Settings) -> Table:
    table: Table = {}
    for key, value in flatten(settings):
        *parents, last = key.split(".")
        inner = table
        for parent in parents:
            if not isinstance(inner := inner.setdefault(parent, {}), dict):
                raise InputError(f"{key}: {parent} is also set to a single value. Set one or the other.")
        inner[last] = str(value) if isinstance(value, Path) else value
    return table


def _merge(under: Table, over: Table) -> Table:
    merged = dict(under)
    for key, value in over.items():
        merged[key] = _merge(merged[key], value) if _blend(key, merged.get(key), value) else value
    return merged


def _blend(key: str, old: object, new: object) -> bool:
    """Tables blend, unless the new one is of another `kind`, such as another agent's, or is a run's one start."""
    if not (isinstance(old, dict) and isinstance(new, dict)) or key == "start":
        return False
    return len({str(table["kind"]) for table in (old, new) if "kind" in table}) < 2
