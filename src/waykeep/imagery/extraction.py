"""Streaming panoramas through an encoder into a store, resumably and shared among processes."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from waykeep import team
from waykeep.files import read_json, refuse_changes, write_json
from waykeep.progress import track
from waykeep.world.features import FeatureStore, Panorama, check_variant, has_variant, write_variant
from waykeep.world.viewpoints import VIEWS, Key

_PIXELS_AT_ONCE = {"cpu": 2**19, "cuda": 2**24}


def halved(device: torch.device, wanted: bool) -> torch.autocast:
    """Compute in float16, if the device is a GPU. It keeps three more bits of a pixel than bfloat16."""
    return torch.autocast(device.type, torch.float16, enabled=wanted and device.type == "cuda")


def in_batches(function: Callable[..., Tensor], batch: int, *columns: Tensor) -> Tensor:
    """Apply a function to `batch` rows at a time. With 0, the size of the first column's views decides."""
    views = columns[0]
    batch = batch or max(1, _PIXELS_AT_ONCE.get(views.device.type, 2**22) // views[0, 0].numel())
    with torch.no_grad():
        return torch.cat([function(*parts) for parts in zip(*(c.split(batch) for c in columns), strict=True)])


def extract(
    folder: Path,
    variant: str,
    keys: Sequence[Key],
    features: Callable[[Key], Tensor],
    encoder: str,
    recipe: Any,
    what: str = "Features",
    preload: Callable[[Key], object] | None = None,
) -> FeatureStore:
    """Store `features(key)` for each key, unless the store already has this variant from this recipe.

    Rows are appended to one file for each scan, so that a killed job loses a panorama at most, and may carry on with
    another number of processes. `preload` is called with each key while the one before it is worked on.
    """
    recipe, parts = msgspec.json.decode(msgspec.json.encode(recipe)), folder / f".{variant}.parts"
    wanted = {"encoder": encoder} | recipe
    with team.sole_writer(folder, patient=True):
        if team.agreed(has_variant(folder, variant)):
            found = FeatureStore(folder).record(variant)
            refuse_changes(f"{folder}, variant {variant}", {"encoder": found.encoder} | found.recipe, wanted)
        else:
            if team.leads():
                check_variant(folder, variant, encoder)
                if (parts / "recipe.json").exists() and any(parts.glob("*.f32")):
                    refuse_changes(f"{parts}, unfinished", read_json(parts / "recipe.json", dict), wanted)
                write_json(parts / "recipe.json", wanted)
            features = lru_cache(1)(features)  # the first panorama is asked for twice
            width = team.agreed(features(keys[0]).shape[1])
            scans = {parts / f"{scan}.f32": list(own) for scan, own in groupby(keys, lambda key: key[0])}
            waiting = [
                (path, key) for path, own in team.share(list(scans.items())) for key in own[_rows(path, width) :]
            ]
            _append(waiting, features, preload, what)
            team.wait()
            if team.leads():
                write_variant(folder, _joined(scans, width), encoder, recipe, variant)
        if team.leads():
            shutil.rmtree(parts, ignore_errors=True)
    return FeatureStore(folder)


def _append(
    waiting: list[tuple[Path, Key]],
    features: Callable[[Key], Tensor],
    preload: Callable[[Key], object] | None,
    what: str,
) -> None:
    with ThreadPoolExecutor(1) as pool:
        for index, (path, key) in enumerate(track(waiting, what), 1):
            loading = [pool.submit(preload, after) for _, after in waiting[index : index + 1] if preload]
            row = features(key).float().cpu().numpy().astype("<f4")
            with path.open("ab") as file:
                file.write(row.tobytes())
            wait(loading)  # a bad file fails again, aloud, when its turn comes


def _rows(path: Path, width: int) -> int:
    """Return how many whole rows the file has, and cut off any part of one."""
    with path.open("ab") as file:
        rows = file.tell() // (4 * VIEWS * width)
        file.truncate(rows * 4 * VIEWS * width)
    return rows


def _joined(scans: dict[Path, list[Key]], width: int) -> Iterator[Panorama]:
    for path, keys in scans.items():
        for key, views in zip(keys, np.fromfile(path, "<f4").reshape(-1, VIEWS, width), strict=True):
            yield Panorama(str(path), *key, views)
