"""The kinds of edit, and the names that the paper's environments go by."""

from collections.abc import Mapping
from typing import Any

from waykeep.editing.edit import Edit
from waykeep.editing.frequency import FrequencyEdit
from waykeep.editing.style import StyleEdit
from waykeep.editing.synthesis import SynthesisEdit
from waykeep.plugins import Catalogue

EDITS = Catalogue[type[Edit]]("edit", {"frequency": FrequencyEdit, "style": StyleEdit, "synthesis": SynthesisEdit})

NAMED: dict[str, dict[str, Any]] = {
    "st": {"kind": "style"},
    "st2": {"kind": "style", "seed": 1},
    "st-view": {"kind": "style", "scope": "view"},
    "st-scan": {"kind": "style", "scope": "scan"},
    **{
        name + ending: {"kind": "synthesis", "style": style, "masked": masked}
        for name, style in [("is1", "own"), ("is2", "fixed")]
        for masked, ending in enumerate(["", "-m", "-m2", "-m3", "-m4"])
    },
}


def edit_table(name: str, defined: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Return an edit's `kind` and options, given a config's [edits]. Any other name is taken for a kind."""
    given = defined.get(name, {})
    return dict(given) if "kind" in given else NAMED.get(name, {"kind": name}) | given
