"""`waykeep demo`: the whole idea on generated houses, with no download."""

from dataclasses import replace
from pathlib import Path

from waykeep.editing.frequency import FrequencyEdit, FrequencyOptions
from waykeep.editing.sheet import contact_sheet
from waykeep.editing.style import StyleEdit, StyleOptions
from waykeep.errors import InputError
from waykeep.experiments.config import Settings, load_config
from waykeep.experiments.grid import grid
from waykeep.experiments.setting import Setting
from waykeep.experiments.sweep import sweep
from waykeep.files import PathLike
from waykeep.imagery.house_rendering import HouseImagery
from waykeep.imagery.pictures import write_picture
from waykeep.imagery.projection import Camera
from waykeep.progress import note
from waykeep.reports.report import report

DEMO_FOLDER = Path("runs/demo")


def demo(out: PathLike | None = None, settings: Settings | None = None) -> Path:
    """Learn a stream of houses naively, with Keep, and with Keep on restyled views too. Return the report's path."""
    folder = Path(out or DEMO_FOLDER)
    note("Rendering generated houses, restyling them, and learning them one after another")
    for run, reason in sweep("demo", out=folder, settings=settings).failed.items():
        raise InputError(f"{run}: {reason}")
    studio = Setting(load_config("demo", grid("demo", settings or {})[0])).studio
    imagery = HouseImagery(range(studio.config.benchmark.houses), Camera(160, 120), studio.device)  # larger, to look at
    workshop = replace(studio.workshop, imagery=imagery, scans=imagery.scans[1:], keep_apart=False)
    workshop.style = studio.workshop.style
    edits = {"st": StyleEdit(StyleOptions(), workshop), "frequency": FrequencyEdit(FrequencyOptions(), workshop)}
    write_picture(folder / "edits.png", contact_sheet(imagery, imagery.viewpoints()[0], edits))
    return report(folder, pictures={"One panorama of a generated house, and its edits": folder / "edits.png"})
