"""Generated houses as a data folder, laid out like a real one."""

from itertools import chain
from pathlib import Path

from waykeep.files import cache_entry, sole_writer, write_json
from waykeep.imagery.house_episodes import house_paths
from waykeep.imagery.house_features import house_panoramas
from waykeep.imagery.houses import RECIPE, generate_house
from waykeep.world.features import has_variant, write_variant
from waykeep.world.scans import write_scan

_PATHS = 100
UNSEEN = range(1000, 1004)


def house_data(count: int) -> Path:
    """Return a cached folder with `count` houses in the split `r2r/train`, and four others in `r2r/val_unseen`."""
    folder = cache_entry("houses", count, RECIPE)
    with sole_writer(folder, patient=True):
        if not has_variant(folder / "in-sight"):
            houses = {number: generate_house(number) for number in [*range(count), *UNSEEN]}
            for house in houses.values():
                write_scan(folder, house.scan)
            for split, numbers in ("train", range(count)), ("val_unseen", UNSEEN):
                paths = [path for number in numbers for path in house_paths(houses[number], _PATHS, number * _PATHS)]
                write_json(folder / "R2R" / f"R2R_{split}.json", paths)
            panoramas = chain.from_iterable(map(house_panoramas, houses.values()))
            write_variant(folder / "in-sight", panoramas, "generated houses", {"recipe": RECIPE})
    return folder
