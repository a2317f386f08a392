"""What a file's [[sweep]] and [[ensemble]] tables ask for."""

from itertools import product
from typing import Annotated, Any

import msgspec

from waykeep.errors import InputError
from waykeep.experiments.config import Settings, read_table
from waykeep.files import PathLike, flatten
from waykeep.settings import Options, convert


class _Ensemble(Options):
    members: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=2)]  # the settings of each, without the seed


def grid(preset: PathLike, settings: Settings) -> list[dict[str, Any]]:
    """Return the settings of each run: every combination of the lists in each [[sweep]] table.

    A given setting applies to every run. If it names an axis, it replaces that axis, and may be a list of values.
    """
    tables = read_table(preset).get("sweep")
    if not tables:
        raise InputError(f"{preset}: it has no [[sweep]] table. Add one, such as: [[sweep]] seed = [0, 1, 2]")
    runs = []
    for table in convert([tables] if isinstance(tables, dict) else tables, list[dict[str, Any]], preset, "sweep"):
        axes = dict(flatten(table))
        for key, value in flatten(settings):
            is_axis = key in axes or key in ("method", "seed")
            is_list_valued = key in axes and isinstance(axes[key], list) and any(isinstance(v, list) for v in axes[key])
            several = (
                is_axis and isinstance(value, list) and (not is_list_valued or all(isinstance(v, list) for v in value))
            )
            axes[key] = value if several else [value]
        values = (value if isinstance(value, list) else [value] for value in axes.values())
        runs += [dict(zip(axes, combination, strict=True)) for combination in product(*values)]
    return runs


def ensembles(preset: PathLike, settings: Settings) -> list[list[dict[str, Any]]]:
    """Return each ensemble's members, as their settings over the given ones."""
    tables = convert(read_table(preset).get("ensemble", []), list[_Ensemble], preset, "ensemble")
    given = {key: value for key, value in flatten(settings) if key != "seed"}
    return [[given | dict(flatten(member)) for member in table.members] for table in tables]
