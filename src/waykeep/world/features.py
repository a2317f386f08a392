"""The feature store: one memory-mapped [viewpoint, 36, D] table for each named variant.

A store is a folder. `<variant>.f32` holds the table as raw little-endian float32, and `<variant>.json` says what
the rows are and how they were made. The record is written last, so a variant is either whole or absent.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from waykeep.errors import InputError, some
from waykeep.files import cache_entry, digest, read_versioned, replacing, sole_writer, write_json
from waykeep.world.viewpoints import VIEWS, Key

FORMAT = 1
ORIGINAL = "original"


class Panorama(NamedTuple):
    place: str  # where it came from, for messages
    scan: str
    viewpoint: str
    views: np.ndarray  # [36, D]


class Record(msgspec.Struct):
    format: int
    width: int
    encoder: str  # variants of one store must agree on this and on the width
    recipe: dict[str, Any]
    sha256: str  # of the table
    viewpoints: list[Key]  # of each row


class FeatureStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.records = _read_records(folder)
        self._tables = {variant: folder / f"{variant}.f32" for variant in self.records}
        if not self.records:
            raise InputError(
                f"{folder}: there is no feature store here. Make one from a TSV or HDF5 file with "
                f"`waykeep data import FILE --out {folder}`, or point features.path at yours."
            )

    def check_like(self, other: "FeatureStore") -> None:
        ours, theirs = self.record(), other.record()
        if (ours.encoder, ours.width) != (theirs.encoder, theirs.width):
            raise InputError(
                f"{other.folder}: its features ({theirs.encoder}; {theirs.width} wide) are unlike those of "
                f"{self.folder} ({ours.encoder}; {ours.width} wide), so one agent cannot use both. Make them alike."
            )

    def borrow(self, variant: str, other: "FeatureStore") -> None:
        """Treat another store's original as a variant of this one. Nothing on disk changes."""
        self.check_like(other)
        self.records[variant], self._tables[variant] = other.record(), other._tables[ORIGINAL]

    def record(self, variant: str = ORIGINAL) -> Record:
        if variant not in self.records:
            raise InputError(f"{self.folder}: no variant is named {variant!r}. It has {some(self.records, 20)}.")
        return self.records[variant]

    def table(self, variant: str = ORIGINAL) -> np.ndarray:
        """Return the variant's [viewpoint, 36, D] table, read-only and still on disk."""
        record, path = self.record(variant), self._tables[variant]
        shape = (len(record.viewpoints), VIEWS, record.width)
        if not path.exists() or path.stat().st_size != 4 * np.prod(shape):
            raise InputError(
                f"{path}: missing, or not the {shape} float32 table that its record describes. Copy it again."
            )
        return np.asarray(np.memmap(path, "<f4", "r", shape=shape))

    def verify(self) -> None:
        """Read every table, which opening the store does not, and compare it with its record."""
        for variant, path in self._tables.items():
            if digest(path) != self.record(variant).sha256:
                raise InputError(f"{path}: it is not the table that its record describes. Copy it again.")

    def rows(self, viewpoints: Sequence[Key], variant: str = ORIGINAL, whole: bool = True) -> list[int]:
        """Return the table's row for each (scan, viewpoint). Unless `whole`, one that is absent is off the table."""
        row = {key: i for i, key in enumerate(self.record(variant).viewpoints)}
        if missing := whole and ["/".join(key) for key in viewpoints if key not in row]:
            raise InputError(
                f"{self.folder}, variant {variant}: no features for {some(missing, 3)}. "
                "The file they came from may be cut short; import a whole one."
            )
        return [row.get(key, len(row)) for key in viewpoints]


def has_variant(folder: Path, variant: str = ORIGINAL) -> bool:
    return (folder / f"{variant}.json").exists()


def joined_store(stores: Sequence[FeatureStore], variants: Sequence[str]) -> FeatureStore:
    """Return one store, in the cache, with the viewpoints of several. One that lacks a variant gives its original."""
    first, *others = stores
    for other in others:
        first.check_like(other)
    parts = {name: [(s, name if name in s.records else ORIGINAL) for s in stores] for name in variants}
    folder = cache_entry("joined", {name: [s.record(v).sha256 for s, v in own] for name, own in parts.items()})
    with sole_writer(folder, patient=True):
        for name, own in parts.items():
            if not has_variant(folder, name):
                rows = (
                    Panorama(str(store.folder), *key, views)
                    for store, variant in own
                    for key, views in zip(store.record(variant).viewpoints, store.table(variant), strict=True)
                )
                write_variant(folder, rows, first.record().encoder, first.record().recipe, name)
    return FeatureStore(folder)


def check_variant(folder: Path, variant: str, encoder: str) -> int:
    """Refuse a variant that cannot be added to the store. Return the store's width, or 0 if it is new."""
    if not re.fullmatch(r"\w[\w.-]*", variant):
        raise InputError(f"{variant!r} cannot name a variant. Use letters, digits, '-', '_' and '.'.")
    if has_variant(folder, variant):
        raise InputError(f"{folder}: it already has the variant {variant!r}. Choose another variant or folder.")
    width = 0
    for name, other in _read_records(folder).items():
        width = other.width
        if other.encoder != encoder:
            raise InputError(
                f"{folder}: variant {name!r} was made by {other.encoder!r} and this one by {encoder!r}. "
                "Unlike features cannot share a store; choose another folder."
            )
    return width


def write_variant(
    folder: Path, panoramas: Iterable[Panorama], encoder: str, recipe: dict[str, Any], variant: str = ORIGINAL
) -> None:
    """Add a variant to a store, holding one panorama in memory at a time. The caller holds the folder's lock."""
    width = check_variant(folder, variant, encoder)
    rows: dict[Key, None] = {}
    content = hashlib.sha256()
    with replacing(folder / f"{variant}.f32") as scratch, scratch.open("wb") as table:
        for panorama in panoramas:
            views = np.ascontiguousarray(panorama.views, "<f4")
            width = width or views.shape[-1]
            if fault := _fault(views, width, repeated=(panorama.scan, panorama.viewpoint) in rows):
                raise InputError(f"{panorama.place}: viewpoint {panorama.scan}/{panorama.viewpoint} {fault}")
            rows[panorama.scan, panorama.viewpoint] = None
            content.update(views.data)
            table.write(views.data)
        if not rows:
            raise InputError(f"{folder}: the source holds no viewpoints, so nothing was stored.")
    write_json(folder / f"{variant}.json", Record(FORMAT, width, encoder, recipe, content.hexdigest(), list(rows)))


def _fault(views: np.ndarray, width: int, repeated: bool) -> str | None:
    if repeated:
        return "appears twice. Keep one of them."
    if views.shape != (VIEWS, width):
        return f"has features of shape {views.shape}, where the store's are {(VIEWS, width)}."
    lowest, highest = views.min(), views.max()
    if not np.isfinite([lowest, highest]).all():
        return "has NaN or infinite features. Extract it again."
    if lowest == highest:
        return "has constant features, as from a failed extraction. Extract it again."
    return None


def _read_records(folder: Path) -> dict[str, Record]:
    names = [path.stem for path in sorted(folder.glob("[!.]*.f32")) if has_variant(folder, path.stem)]
    return {name: read_versioned(folder / f"{name}.json", Record, FORMAT) for name in names}
