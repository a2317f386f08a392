"""A strip of each viewpoint's level views, for the browser."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path

import torch

from waykeep.errors import InputError
from waykeep.evaluation.journal import Sights
from waykeep.files import PathLike, cache_entry, write_bytes
from waykeep.imagery.folders import FolderImagery
from waykeep.imagery.house_rendering import HouseImagery
from waykeep.imagery.houses import house_number
from waykeep.imagery.imagery import Imagery
from waykeep.imagery.pictures import as_picture
from waykeep.imagery.projection import Camera
from waykeep.layouts import PANORAMAS
from waykeep.progress import note, track
from waykeep.world.viewpoints import HEADINGS, Key

MOST_PICTURES = 1200  # viewpoints; each adds about 12 kB to the page

_CAMERA = Camera(96, 72)


def pictures_of(sights: Sights, keys: Iterable[Key], data: PathLike | None) -> dict[Key, str]:
    """Return a base64 JPEG of the 12 level views, side by side, for each viewpoint whose images are within reach."""
    wanted, pictures = list(dict.fromkeys(keys))[:MOST_PICTURES], {}
    for imagery in _sources(sights, {scan for scan, _ in wanted}, data):
        own = sorted(set(wanted) & set(imagery.viewpoints()))
        folders = {scan: cache_entry("strips", imagery.fingerprint([scan])) for scan in {scan for scan, _ in own}}
        for key in track(own, "Pictures for the browser"):
            file = folders[key[0]] / f"{cache_entry('of', key).name}.jpg"
            if not file.exists():
                strip = io.BytesIO()
                as_picture(torch.cat(list(imagery.views(key)[HEADINGS : 2 * HEADINGS]), 2)).save(
                    strip, "JPEG", quality=65
                )
                write_bytes(file, strip.getvalue())
            pictures[key] = base64.b64encode(file.read_bytes()).decode()
    return pictures


def _sources(sights: Sights, scans: set[str], data: PathLike | None) -> list[Imagery]:
    numbers = [number for scan in scans if sights.houses and (number := house_number(scan)) is not None]
    sources: list[Imagery] = [HouseImagery(numbers, _CAMERA)] if numbers else []
    folders = [(Path(sights.images), Path(data or sights.data))] if sights.images else []
    for images, graphs in [*folders, *((Path(each) / PANORAMAS, Path(each)) for each in sights.buildings)]:
        try:
            sources.append(FolderImagery(images, graphs, _CAMERA))
        except InputError as error:
            note(f"The browser goes without pictures. {error}")
    return sources
