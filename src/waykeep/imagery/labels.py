"""Matterport's semantic classes, and label maps: uint8 [height, width] of class ids."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from waykeep.errors import InputError
from waykeep.imagery.pictures import Size, open_picture

_PALETTE = """
    void 808080 wall 0000FF floor 00FF00 chair 00FFFF door FF00FF table FF8000 picture 00FF80 cabinet 8000FF
    cushion 80FF00 window 0080FF sofa FF0080 bed 800000 curtain 008000 chest_of_drawers 000080 plant 808000
    sink 008080 stairs 800080 ceiling B20000 toilet 00B200 stool 0000B2 towel B2B200 mirror 00B2B2 tv_monitor B200B2
    shower B24C00 column 00B24C bathtub 4C00B2 counter 4CB200 fireplace 004CB2 lighting B2004C beam 4C0000
    railing 004C00 shelving 00004C blinds 4C4C00 gym_equipment 004C4C seating 4C004C board_panel FF4C4C
    furniture 4CFF4C appliances 4C4CFF clothes FFFF4C objects 4CFFFF misc FF4CFF unlabeled 000000
""".split()
CLASSES = _PALETTE[::2]
MASK = len(CLASSES)  # the label of a class that has been masked out

_OFF_PALETTE = 255


@cache
def _class_of_colour() -> np.ndarray:
    table = np.full(2**24, _OFF_PALETTE, np.uint8)
    table[[int(colour, 16) for colour in _PALETTE[1::2]]] = range(len(CLASSES))
    return table


def read_labels(path: Path) -> Tensor:
    """Read grey class ids, or the palette's colours. Stray colours, as at the edges of objects, become void."""
    picture = open_picture(path)
    if picture.mode in ("L", "I", "I;16"):
        ids = np.array(picture)
        if ids.max() >= len(CLASSES):
            raise InputError(f"{path}: it has the label {ids.max()}, but Matterport's classes end at {MASK - 1}.")
        return torch.from_numpy(ids.astype(np.uint8))
    colours = np.array(picture.convert("RGBA")).view(">u4")[..., 0] >> 8
    ids = _class_of_colour()[colours]
    strays = ids == _OFF_PALETTE
    if strays.mean() > 0.25:
        found, counts = np.unique(colours[strays], return_counts=True)
        raise InputError(
            f"{path}: {strays.mean():.0%} of it is not in Matterport's palette, such as #{found[counts.argmax()]:06X}. "
            "Give a PNG of the palette's exact colours, or a grey one of class ids."
        )
    return torch.from_numpy(ids * ~strays)


def label_picture(labels: Tensor) -> Image.Image:
    picture = Image.fromarray(labels.cpu().numpy())
    picture.putpalette(bytes.fromhex("".join(_PALETTE[1::2]) + "FFFFFF"))
    return picture


def resize_labels(labels: Tensor, size: Size) -> Tensor:
    """Resize [n, height, width] by picking pixels, so that no label is invented."""
    return F.interpolate(labels[:, None], size, mode="nearest-exact")[:, 0]
