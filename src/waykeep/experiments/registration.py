"""Adding a method, agent, edit or data set from Python."""

from typing import Any, Literal

from waykeep.agents.catalogue import AGENTS
from waykeep.continual.catalogue import METHODS
from waykeep.data.readers import DATASETS
from waykeep.editing.catalogue import EDITS
from waykeep.errors import InputError
from waykeep.plugins import Catalogue

Kind = Literal["method", "agent", "edit", "dataset"]

CATALOGUES: dict[str, Catalogue[Any]] = {each.kind: each for each in (METHODS, AGENTS, EDITS, DATASETS)}


def register(kind: Kind, name: str, thing: Any) -> None:
    """Let configs in this process name a class of your own, or for a data set a function."""
    if kind not in CATALOGUES:
        raise InputError(f"A {kind} cannot be registered. The kinds are {', '.join(CATALOGUES)}.")
    CATALOGUES[kind].register(name, thing)


def anything_registered() -> bool:
    return any(catalogue.registered for catalogue in CATALOGUES.values())
