"""Where a file is in a data folder: in our layout, or in that of the MatterSim, EnvDrop, VLN-BERT or HAMT code."""

import os
from collections.abc import Iterator
from pathlib import Path

PANORAMAS = "panoramas"  # in a building's folder
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")

# For each of our folders, where the others keep the same files. HAMT's are under datasets/.
_ELSEWHERE = {
    "connectivity": ["R2R/connectivity"],
    "R2R": ["tasks/R2R/data", "data", "data/prevalent", "R2R/annotations"],
    "R4R": ["R2R/annotations"],
    "RxR": ["RxR/annotations"],
    "NDH": ["tasks/NDH/data", "CVDN/annotations/ndh"],
    "img_features": ["R2R/features"],
}
_COPIES = ["", "_enc", "_enc_xlmr", "_train_enc"]  # HAMT's add token ids, and an ending to the name


def data_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """Return the user's data folder: the one given, else $WAYKEEP_DATA, else ./data."""
    return Path(given or os.environ.get("WAYKEEP_DATA") or "data")


def folders(data: Path, ours: str) -> list[Path]:
    """Return the places that may stand for one of our folders, the likeliest first."""
    return [root / name for root in (data, data / "datasets") for name in [ours, *_ELSEWHERE.get(ours, [])]]


def find(data: Path, name: str) -> Path:
    """Return a file of the data folder, plain or gzipped, wherever it is; if nowhere, where it should be."""
    return next((path for path in _candidates(data, Path(name)) if path.exists()), data / name)


def in_data(data: Path, name: str) -> Path:
    """Return a path from a config: in the data folder, unless it exists only from the working directory."""
    found = find(data, name)
    return Path(name) if Path(name).exists() and not found.exists() else found


def _candidates(data: Path, name: Path) -> Iterator[Path]:
    yield data / name
    for folder in folders(data, name.parent.as_posix()) if name.name else ():
        for ending in _COPIES if name.suffix in (".json", ".jsonl") else [""]:
            yield from (folder / f"{name.stem}{ending}{name.suffix}{zipped}" for zipped in ("", ".gz"))
