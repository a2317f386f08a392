"""A folder of pictures, with a folder for each scan, in any of the layouts that docs/imagery.md lists."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from waykeep.errors import InputError, some
from waykeep.files import digest_all
from waykeep.imagery.imagery import Imagery
from waykeep.imagery.labels import read_labels, resize_labels
from waykeep.imagery.pictures import read_image, read_images, resize
from waykeep.imagery.projection import Camera, from_equirectangular, from_skybox
from waykeep.layouts import PICTURE_SUFFIXES
from waykeep.world.scans import connectivity_file, level_rotation, read_scans
from waykeep.world.viewpoints import VIEWS, Key

RGB, LABELS = "_rgb", "_labels"  # endings of names

SKYBOXES = "matterport_skybox_images"
_SKYBOX_FILE = re.compile(r"(.+)_skybox(?:([0-5])_sami|_small)")


class _Files(NamedTuple):
    layout: Literal["skybox", "photo", "views"]
    paths: list[Path]


class FolderImagery(Imagery):
    """`data` supplies each panorama's rotation. Without a camera, ready-made views keep their own size."""

    def __init__(
        self,
        folder: Path,
        data: Path,
        camera: Camera | None = None,
        labels: Path | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self._data, self._images, self._labels = data, dict(_find(folder)), {}
        for scan, name in list(self._images):
            if name.endswith(LABELS):
                self._labels[scan, name.removesuffix(LABELS)] = self._images.pop((scan, name))
            elif name.endswith(RGB):  # EnvDrop's layout, where the plain name is the semantic views'
                key = scan, name.removesuffix(RGB)
                self._labels |= {key: self._images[key]} if key in self._images else {}
                self._images[key] = self._images.pop((scan, name))
        self._labels |= dict(_find(labels)) if labels else {}
        if camera is None and (first := next(iter(self._images.values()))).layout == "views":
            camera = Camera(*reversed(read_image(first.paths[0]).shape[1:]))
        super().__init__(str(folder), self._images, camera or Camera(), device)
        self._rotations = cache(self._read_rotations)

    def load_views(self, key: Key) -> Tensor:
        layout, paths = self._images[key]
        if layout == "views":
            return torch.stack([self._fitted(image) for image in read_images(paths)])
        images = [image.to(self.device) for image in read_images(paths)]
        if layout == "photo":
            return from_equirectangular(_spanning(paths[0], images[0], 2), self._rotation(key), self.camera)
        if len(images) == 1:
            images = list(_spanning(paths[0], images[0], 6).chunk(6, 2))
        for path, image in zip(paths, images, strict=False):
            if image.shape[1:] != (images[0].shape[1],) * 2:
                raise InputError(f"{path}: a skybox's six faces must be squares of one size. Download it again.")
        return from_skybox(torch.stack(images), self._rotation(key), self.camera)

    def load_labels(self, key: Key) -> Tensor:
        layout, paths = self._label_files(key)
        if layout == "views":
            return torch.stack([self.view_labels(key, index) for index in range(VIEWS)])
        panorama = _spanning(paths[0], read_labels(paths[0])[None].to(self.device), 2)
        return from_equirectangular(panorama, self._rotation(key), self.camera, labels=True)[:, 0]

    def view(self, key: Key, index: int) -> Tensor:
        layout, paths = self._images[key]
        if layout != "views":
            return super().view(key, index)
        return self._fitted(read_image(paths[index]))

    def view_labels(self, key: Key, index: int) -> Tensor:
        layout, paths = self._label_files(key)
        if layout != "views":
            return super().view_labels(key, index)
        return resize_labels(read_labels(paths[index])[None], self.camera.size)[0].to(self.device)

    def has_labels(self, key: Key) -> bool:
        return key in self._labels and self._labels[key].layout != "skybox"

    def fingerprint(self, scans: Sequence[str]) -> object:
        found = [files[key] for key in self.viewpoints(scans) for files in (self._images, self._labels) if key in files]
        graphs = [connectivity_file(self._data, scan) for scan in sorted(scans or self.scans)]
        posed = [path for path in graphs if path.exists() and any(files.layout != "views" for files in found)]
        return {"camera": self.camera, "images": digest_all([*(p for files in found for p in files.paths), *posed])}

    def _fitted(self, view: Tensor) -> Tensor:
        return resize(view[None], self.camera.size)[0].to(self.device)

    def _label_files(self, key: Key) -> _Files:
        self.require_labels(key)
        return self._labels[key]

    def _read_rotations(self, scan: str) -> dict[str, Tensor]:
        [read] = read_scans(self._data, [scan], excluded=True)
        return dict(zip(read.viewpoints, torch.tensor(read.rotations), strict=True))

    def _rotation(self, key: Key) -> Tensor:
        scan, viewpoint = key
        graph = connectivity_file(self._data, scan)
        if self._images[key].layout != "skybox" and not graph.exists():
            return torch.tensor(level_rotation(0.0))
        if viewpoint not in self._rotations(scan):
            raise InputError(f"{graph}: it has no pose for {self._images[key].paths[0]}. Remove one or add the other.")
        return self._rotations(scan)[viewpoint]


def pictures_in(folder: Path) -> dict[str, Path]:
    """Return a folder's pictures by their names without endings."""
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in PICTURE_SUFFIXES and found.setdefault(path.stem, path) != path:
            raise InputError(f"{path}: {found[path.stem].name} has the same name. Keep one of them.")
    return found


def _find(folder: Path) -> Iterator[tuple[Key, _Files]]:
    root = folder / "v1" / "scans" if (folder / "v1" / "scans").is_dir() else folder
    found = [((scan.name, name), files) for scan in sorted(root.glob("[!.]*/")) for name, files in _in_scan(scan)]
    if not found:
        raise InputError(
            f"{folder}: no panoramas here. It should hold <scan>/{SKYBOXES}/, <scan>/<viewpoint>.jpg or "
            "<scan>/<viewpoint>/<0 to 35>.png."
        )
    return iter(found)


def _in_scan(scan: Path) -> Iterator[tuple[str, _Files]]:
    skyboxes: dict[str, dict[str | None, Path]] = {}
    for name, path in pictures_in(scan / SKYBOXES).items():
        if match := _SKYBOX_FILE.fullmatch(name):
            skyboxes.setdefault(match[1], {})[match[2]] = path
    for name, faces in skyboxes.items():  # whole faces are sharper than the strip made from them
        in_strip = None in faces and len(faces) < 7
        yield name, _Files("skybox", [faces[None]] if in_strip else _numbered(faces, 6, f"{scan / SKYBOXES / name}"))
    for name, path in pictures_in(scan).items():
        yield name, _Files("photo", [path])
    for folder in sorted(scan.glob("[!.]*/")):
        if views := {str(int(name)): path for name, path in pictures_in(folder).items() if name.isdecimal()}:
            yield folder.name, _Files("views", _numbered(dict(views.items()), VIEWS, str(folder)))


def _numbered(paths: dict[str | None, Path], count: int, place: str) -> list[Path]:
    if missing := [index for index in range(count) if str(index) not in paths]:
        raise InputError(f"{place}: picture {some(missing)} of 0 to {count - 1} is missing. Copy or download it again.")
    return [paths[str(index)] for index in range(count)]


def _spanning(path: Path, image: Tensor, ratio: int) -> Tensor:
    _, height, width = image.shape
    if abs(width - ratio * height) > (ratio == 2) * height / 100:
        raise InputError(f"{path}: it is {width}×{height}, but a whole panorama is {ratio} times as wide as high.")
    return image
