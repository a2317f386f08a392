"""Writing a panorama's views as numbered PNG files."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import torch
from PIL.Image import Image
from torch import Tensor

from waykeep.imagery.folders import LABELS
from waykeep.imagery.labels import label_picture
from waykeep.imagery.pictures import as_picture
from waykeep.world.viewpoints import Key


def is_written(out: Path, key: Key) -> bool:
    return out.joinpath(*key).exists()


def write_views(out: Path, key: Key, views: Tensor, labels: Tensor | None = None) -> None:
    """Write `<scan>/<viewpoint>/<i>.png`, and before it any labels under `<viewpoint>_labels`."""
    scan, viewpoint = key
    if labels is not None:
        _write_folder(out / scan / (viewpoint + LABELS), map(label_picture, labels))
    _write_folder(out / scan / viewpoint, map(as_picture, views))


def _write_folder(folder: Path, pictures: Iterable[Image]) -> None:
    """The folder gets its name only once it is whole. One that already has it is left alone."""
    if not folder.exists():
        scratch = folder.with_name(f".partial.{folder.name}")
        scratch.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # compressing takes longer than all else
            list(
                pool.map(
                    lambda index, picture: picture.save(scratch / f"{index}.png", compress_level=1), count(), pictures
                )
            )
        scratch.rename(folder)
