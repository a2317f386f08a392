"""Vision-and-Language Navigation agents that keep learning new buildings.

Each command has a Python call of the same name here. They load on first use, so that importing waykeep is instant.
"""

import gc
import sys
from importlib import import_module
from typing import Any

_HOMES = {
    "InputError": "errors",
    "bench": "experiments.bench",
    "building": "experiments.buildings",
    "caption_features": "imagery.captions",
    "check_data": "experiments.inventory",
    "conform": "conformance.checks",
    "demo": "showcase",
    "draw_map": "reports.maps",
    "edit": "experiments.imaging",
    "get_data": "experiments.inventory",
    "image_features": "experiments.imaging",
    "import_checkpoint": "agents.importing.checkpoints",
    "import_features": "world.feature_import",
    "import_spade": "editing.saving",
    "import_speaker": "speaker.saving",
    "import_style": "editing.saving",
    "learn": "experiments.buildings",
    "load": "navigator",
    "predict": "experiments.predict",
    "register": "experiments.registration",
    "report": "reports.report",
    "run": "experiments.run",
    "score": "evaluation.score",
    "speak": "experiments.speak",
    "sweep": "experiments.sweep",
    "views": "experiments.imaging",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'waykeep' has no attribute {name!r}")
    collecting, is_first = gc.isenabled(), "torch" not in sys.modules
    gc.disable()  # importing torch makes many objects and no garbage
    try:
        return getattr(import_module(f"waykeep.{_HOMES[name]}"), name)
    finally:
        if is_first and not gc.get_freeze_count():  # count those objects as old, or the next collections search them
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
