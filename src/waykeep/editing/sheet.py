"""A contact sheet: one row of views for the original, its labels and each edit."""

from collections.abc import Mapping

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from waykeep.editing.edit import Edit
from waykeep.imagery.imagery import Imagery
from waykeep.imagery.labels import label_picture, resize_labels
from waykeep.imagery.pictures import as_picture, resize
from waykeep.world.viewpoints import Key

_SHOWN = slice(13, 24, 2)  # every second level view
_TILE_HEIGHT, _HEADING = 180, 24


def contact_sheet(imagery: Imagery, key: Key, edits: Mapping[str, Edit]) -> Image.Image:
    views = imagery.views(key)
    size = _TILE_HEIGHT, _TILE_HEIGHT * views.shape[3] // views.shape[2]

    def strip(some: Tensor) -> Image.Image:
        return as_picture(torch.cat(list(resize(some[_SHOWN], size)), 2))

    rows = {f"original: {'/'.join(key)}": strip(views)}
    if imagery.has_labels(key):
        rows["labels"] = label_picture(torch.cat(list(resize_labels(imagery.labels(key)[_SHOWN], size)), 1))
    rows |= {name: strip(edit(key, views)) for name, edit in edits.items()}
    sheet = Image.new("RGB", (next(iter(rows.values())).width, len(rows) * (_HEADING + _TILE_HEIGHT)), "white")
    for index, (name, row) in enumerate(rows.items()):
        ImageDraw.Draw(sheet).text((4, index * (_HEADING + _TILE_HEIGHT) + 3), name, "black", font_size=16)
        sheet.paste(row, (0, index * (_HEADING + _TILE_HEIGHT) + _HEADING))
    return sheet
