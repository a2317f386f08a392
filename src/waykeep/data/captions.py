"""`captions/<scan>.json`: for each viewpoint, what is seen at even headings around it."""

from pathlib import Path
from typing import Annotated

import msgspec

from waykeep.files import read_json

_Captions = dict[str, Annotated[list[str], msgspec.Meta(min_length=1)]]


def read_captions(path: Path) -> dict[str, list[str]]:
    return read_json(path, _Captions)
