"""Random crops for training the editors, from views, from a folder of pictures, or of made-up paintings."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.errors import InputError
from waykeep.imagery.imagery import Imagery
from waykeep.imagery.labels import resize_labels
from waykeep.imagery.pictures import as_bytes, covering, read_image, resize
from waykeep.layouts import PICTURE_SUFFIXES
from waykeep.seeds import stream
from waykeep.world.viewpoints import VIEWS

Draw = Callable[[np.random.Generator], Tensor]  # one uint8 [channels, size, size]

_MARGIN = 286 / 256  # SPADE's


def crop(image: Tensor, size: int, random: np.random.Generator, labels: Tensor | None = None) -> Tensor:
    """Resize to a little over `size`, crop a square and flip it half the time. Labels become a fourth channel."""
    larger = covering(image.shape[1:], round(size * _MARGIN))
    layers = resize(image[None], larger)[0]
    layers = layers if labels is None else torch.cat([layers, resize_labels(labels[None], larger)])
    top, left = (random.integers(side - size + 1) for side in larger)
    layers = layers[:, top : top + size, left : left + size]
    return layers.flip(2) if random.random() < 0.5 else layers


def view_crops(imagery: Imagery, scans: Sequence[str], size: int, labelled: bool = False) -> Draw:
    keys = imagery.viewpoints(scans)

    def draw(random: np.random.Generator) -> Tensor:
        key, index = keys[random.integers(len(keys))], int(random.integers(VIEWS))
        return crop(imagery.view(key, index), size, random, imagery.view_labels(key, index) if labelled else None)

    return draw


def picture_files(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in PICTURE_SUFFIXES)
    if not files:
        raise InputError(f"{folder}: there is no PNG or JPEG in or under it.")
    return files


def folder_crops(folder: Path, size: int) -> Draw:
    files = picture_files(folder)
    return lambda random: crop(read_image(files[random.integers(len(files))]), size, random)


def painting_crops(size: int) -> Draw:
    return lambda random: crop(_painting(int(random.integers(1000)), size), size, random)


@lru_cache(maxsize=1000)
def _painting(number: int, size: int) -> Tensor:
    """Return brush strokes of a few colours: stretched noise, read through a palette from dark to light."""
    random = stream("painting", number)

    def strokes(fewest: int, most: int) -> Tensor:
        noise = torch.tensor(random.normal(size=(1, 1, *random.integers(fewest, most, 2)))).float()
        return F.interpolate(noise, (size, size), mode="bicubic")[0, 0]

    count = int(random.integers(3, 7))
    palette = torch.tensor(0.5 * np.sort(random.uniform(0, 255, (count, 1)), 0) + random.uniform(0, 127, (count, 3)))
    palette = palette.float() + torch.tensor(random.normal(0, 25, 3)).float()
    place = ((strokes(3, 9) + random.uniform(0, 0.6) * strokes(6, max(8, size // 2))).tanh() + 1) / 2 * (count - 1.001)
    blend = ((place % 1 - 0.5) * random.uniform(1, 6) + 0.5).clamp(0, 1)[..., None]
    return as_bytes(palette[place.long()].lerp(palette[place.long() + 1], blend)).permute(2, 0, 1)
