"""The field's feature files (TSV and HDF5) as variants of a store."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pybase64 import b64decode

from waykeep.errors import InputError, missing_extra
from waykeep.files import PathLike, read_lines, sole_writer
from waykeep.progress import note
from waykeep.world.features import ORIGINAL, FeatureStore, Panorama, write_variant
from waykeep.world.viewpoints import VIEWS, Key

_WIDEST = 65_536
_CLASS_LOGITS = 1000
_ENCODER_WIDTHS = {384, 512, 640, 768, 1024, 2048}
_ENVEDIT_FILES = {
    "-st-samefilter": "st",
    "-st-sameenv": "st-scan",
    "-st": "st-view",
    "-spade-original": "is1",
    "-spade-random": "is2",
    "-spade-mask-original": "is1-m",
    "-spade-mask-random": "is2-m",
}


def import_features(
    file: PathLike, out: PathLike, variant: str | None = None, encoder: str = "unnamed", width: int | None = None
) -> FeatureStore:
    """Convert a TSV or HDF5 feature file into a variant of the store `out`, one viewpoint at a time.

    EnvEdit's edited files get their variant's name from their own.
    `width` is D. It is needed only for HDF5 rows that end in class logits after an unusual number of features.
    """
    source, folder = Path(file), Path(out)
    if not source.is_file():
        raise InputError(f"{source}: no such file.")
    stem = source.name.partition(".")[0]
    variant = variant or next((name for ending, name in _ENVEDIT_FILES.items() if stem.endswith(ending)), ORIGINAL)
    with sole_writer(folder):
        write_imported(source, folder, variant, encoder, width)
    return FeatureStore(folder)


def write_imported(
    source: Path, folder: Path, variant: str = ORIGINAL, encoder: str = "unnamed", width: int | None = None
) -> None:
    """Do the conversion. The caller holds the folder's lock."""
    note(f"Importing {source} into {folder}")
    read = _read_hdf5 if source.suffix in (".hdf5", ".h5") else _read_style_tsv if _is_by_view(source) else _read_tsv
    write_variant(folder, read(source, width), encoder, {"imported_from": source.name}, variant)
    record = FeatureStore(folder).record(variant)
    note(
        f"Stored {len(record.viewpoints):,} viewpoints × {VIEWS} views × {record.width} features as {variant!r}. "
        "Views 0 to 11 look down, 12 to 23 are level and 24 to 35 look up."
    )


def _fields(line: str, most_splits: int = -1) -> Iterator[str]:
    return (field.strip('" ') for field in line.strip().split("\t", most_splits))


def _read_tsv(path: Path, width: int | None) -> Iterator[Panorama]:
    for place, line in read_lines(path):
        fields = list(_fields(line, 5))  # the last is too long to split
        if fields[0] == "scanId":
            continue
        if len(fields) != 6 or "\t" in fields[-1]:
            found = line.strip().count("\t") + 1
            raise InputError(
                f"{place}: expected 6 tab-separated fields (scan, viewpoint, image width, image height, vfov, "
                f"features) and found {found}. If the file was downloaded, download it again."
            )
        scan, viewpoint, *_, encoded = fields
        try:
            raw = b64decode(encoded[: len(encoded) // 4 * 4], validate=True)
        except ValueError as error:
            raise InputError(f"{place}: the features are not base64 ({error}). Download the file again.") from error
        values = np.frombuffer(raw, "<f4", len(raw) // 4)
        width = width or max(1, -(-len(values) // VIEWS))
        if len(values) < VIEWS * width:
            raise InputError(
                f"{place}: the row ends after {len(values):,} of {VIEWS * width:,} values. "
                "The file looks cut short; download it again."
            )
        if len(values) > VIEWS * width:
            raise InputError(f"{place}: the row has {len(values):,} values, where {VIEWS} × {width} were expected.")
        if _holds_float16(values):
            raise InputError(f"{place}: the values look like float16. Write the file again as float32.")
        yield Panorama(place, scan, viewpoint, values.reshape(VIEWS, width))


def _is_by_view(path: Path) -> bool:
    return next((line.count("\t") == 3 for _, line in read_lines(path)), False)


def _read_style_tsv(path: Path, width: int | None) -> Iterator[Panorama]:
    """Read EnvEdit's style vectors, which have a row for each view: scan, viewpoint, view and base64."""
    unfinished: dict[Key, dict[int, np.ndarray]] = {}
    for place, line in read_lines(path):
        try:
            scan, viewpoint, view, encoded = _fields(line)
            if scan == "scanId":
                continue
            views = unfinished.setdefault((scan, viewpoint), {})
            views[range(VIEWS).index(int(view))] = np.frombuffer(b64decode(encoded, validate=True), "<f4")
            if len(views) == VIEWS:
                yield Panorama(place, scan, viewpoint, np.stack([views[index] for index in range(VIEWS)]))
                del unfinished[scan, viewpoint]
        except ValueError as error:
            raise InputError(
                f"{place}: expected a scan, a viewpoint, a view from 0 to 35 and a whole base64 vector ({error})."
            ) from error
    for key, views in unfinished.items():
        raise InputError(f"{path}: viewpoint {'/'.join(key)} has {len(views)} of its 36 views. Download it again.")


def _holds_float16(values: np.ndarray) -> bool:
    """Tell float16 pairs from float32: only then is the low half of each word a plausible feature too.

    A float32's low half is either zero or noise, and as float16 a quarter of that noise is beyond ±256.
    """
    low_halves = values.view("<u4").astype(np.uint16)
    is_used = low_halves & 0x1FFF != 0  # float32 widened from float16 has these 13 bits clear
    is_large = is_used & (low_halves & 0x7FFF >= 0x5C00)
    if 100 * np.count_nonzero(is_large) >= np.count_nonzero(is_used):
        return False
    return len(np.unique(low_halves[is_used][:512])) > 64


def _read_hdf5(path: Path, width: int | None) -> Iterator[Panorama]:
    with missing_extra("h5py", f"{path}: reading HDF5"):
        import h5py
    try:
        with h5py.File(path, "r") as file:
            for key, dataset in file.items():
                place = f"{path}, dataset {key}"
                scan, _, viewpoint = key.rpartition("_")
                if (
                    not scan
                    or getattr(dataset, "ndim", None) != 2
                    or len(dataset) != VIEWS
                    or dataset.shape[1] > _WIDEST
                ):
                    raise InputError(f"{place}: expected a [36, D] dataset named <scan>_<viewpoint>.")
                stored = dataset.shape[1]
                if not width:
                    width = stored - _CLASS_LOGITS if stored - _CLASS_LOGITS in _ENCODER_WIDTHS else stored
                    note(f"{path}: rows are {stored} wide; keeping the first {width} columns (--width changes this).")
                if stored not in (width, width + _CLASS_LOGITS):
                    raise InputError(
                        f"{place}: rows are {stored} wide, not {width} with or without 1,000 class logits."
                    )
                yield Panorama(place, scan, viewpoint, dataset[:, :width])
    except OSError as error:
        raise InputError(f"{path}: not a whole HDF5 file ({error}). Download it again.") from error
