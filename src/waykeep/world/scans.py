"""A building's viewpoints and edges, and Matterport's connectivity files."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from waykeep.errors import InputError
from waykeep.files import read_json, write_json
from waykeep.layouts import find, folders

# A scan's name becomes part of file names, so it may not lead out of a folder.
SCAN_NAME = r"^[^./\\\x00][^/\\\x00]*$"
ScanName = Annotated[str, msgspec.Meta(pattern=SCAN_NAME)]
MOST_VIEWPOINTS = 5000  # in a scan; Matterport's largest has 349
MOST_NEIGHBOURS = 100  # Matterport's most is 13

_Finite = Annotated[float, msgspec.Meta(gt=-1e9, lt=1e9)]
_SUFFIX = "_connectivity.json"


@dataclass(frozen=True)
class Scan:
    name: str
    viewpoints: list[str]
    positions: np.ndarray  # [viewpoints, 3], metres, z up
    edges: np.ndarray  # [viewpoints, viewpoints], bool, symmetric
    rotations: np.ndarray  # [viewpoints, 3, 3], from each panorama's axes to the world's


class _Viewpoint(msgspec.Struct, gc=False):
    image_id: str | int
    pose: Annotated[list[_Finite], msgspec.Meta(min_length=16, max_length=16)]
    included: bool
    unobstructed: list[bool]


def level_rotation(heading: float) -> np.ndarray:
    """Return the rotation of a level camera (x right, y down, z forward) that faces this heading."""
    sine, cosine = math.sin(heading), math.cos(heading)
    return np.array([[cosine, 0, sine], [-sine, 0, cosine], [0, -1, 0]])


def connectivity_file(data: Path, scan: str) -> Path:
    return find(data, f"connectivity/{scan}{_SUFFIX}")


def scan_names(data: Path) -> list[str]:
    """Return every scan in a data folder."""
    return sorted(
        {
            path.name.partition(_SUFFIX)[0]
            for folder in folders(data, "connectivity")
            for path in folder.glob(f"[!.]*{_SUFFIX}*")
        }
    )


def read_scans(data: Path, names: Iterable[str], excluded: bool = False) -> list[Scan]:
    """Read scans in order of name. `excluded` keeps the viewpoints that cannot be walked to, which have images too."""
    return [_read_scan(connectivity_file(data, name), name, excluded) for name in sorted(set(names))]


def _read_scan(path: Path, name: str, excluded: bool) -> Scan:
    if not path.exists():
        raise InputError(
            f"{path}: scan {name} has no navigation graph. Point --data at a folder that holds connectivity/, or "
            "download it with `waykeep data get`."
        )
    records = read_json(path, list[_Viewpoint])
    names = [str(record.image_id) for record in records]
    if len(records) > MOST_VIEWPOINTS:
        raise InputError(
            f"{path}: it has {len(records):,} viewpoints, and a scan may have {MOST_VIEWPOINTS:,}. Divide it."
        )
    seen: set[str] = set()
    for viewpoint, record in zip(names, records, strict=True):
        if viewpoint in seen:
            raise InputError(f"{path}, viewpoint {record.image_id}: listed twice. Keep one record for it.")
        seen.add(viewpoint)
        if len(record.unobstructed) != len(records):
            raise InputError(
                f"{path}, viewpoint {record.image_id}: `unobstructed` has {len(record.unobstructed)} flags for "
                f"{len(records)} viewpoints. It needs one for each, excluded viewpoints too."
            )
    kept = [record for record in records if record.included or excluded]
    if not kept:
        raise InputError(f"{path}: no viewpoint is included. Download the file again.")
    flags = np.frombuffer(b"".join(bytes(record.unobstructed) for record in kept), bool).reshape(len(kept), -1)
    edges = flags[:, [record.included or excluded for record in records]] & ~np.eye(len(kept), dtype=bool)
    for here, there in np.argwhere(edges & ~edges.T & (not excluded)):
        raise InputError(
            f"{path}, viewpoint {kept[here].image_id}: its edge to {kept[there].image_id} is not listed in the other "
            "direction. Mark both ends `unobstructed`, or neither."
        )
    if (most := edges.sum(1).max()) > MOST_NEIGHBOURS:
        raise InputError(
            f"{path}: a viewpoint has {most:,} neighbours, and one may have {MOST_NEIGHBOURS}. Remove edges."
        )
    poses = np.array([record.pose for record in kept]).reshape(-1, 4, 4)
    return Scan(name, [str(record.image_id) for record in kept], poses[:, :3, 3], edges, poses[:, :3, :3])


def write_scan(data: Path, scan: Scan) -> None:
    poses = np.tile(np.eye(4), (len(scan.viewpoints), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = scan.rotations, scan.positions
    rows = zip(scan.viewpoints, poses.reshape(-1, 16).tolist(), scan.edges.tolist(), strict=True)
    write_json(connectivity_file(data, scan.name), [_Viewpoint(name, pose, True, edges) for name, pose, edges in rows])
