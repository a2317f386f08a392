"""Ray-casting generated houses into panoramas, and those into RGB and semantic views."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from waykeep.imagery.house_materials import PATTERNS
from waykeep.imagery.house_scenes import Scene, build_scene
from waykeep.imagery.houses import RECIPE, generate_house
from waykeep.imagery.imagery import Imagery, Key
from waykeep.imagery.pictures import as_bytes
from waykeep.imagery.projection import Camera, from_equirectangular
from waykeep.world.scans import level_rotation

_PIXELS_AT_ONCE = 2**16
_FAR = 1000.0
_BOX_BITS = 16


class HouseImagery(Imagery):
    """The pictures of generated houses, rendered when asked for."""

    def __init__(
        self, numbers: Iterable[int], camera: Camera | None = None, device: torch.device | str = "cpu"
    ) -> None:
        self._houses = {house.name: house for house in map(generate_house, numbers)}
        keys = [(name, viewpoint) for name, house in self._houses.items() for viewpoint in house.scan.viewpoints]
        super().__init__("generated houses", keys, camera or Camera(), device)
        self._scene = lru_cache(64)(lambda name: build_scene(self._houses[name]))
        self.panorama = lru_cache(1)(self._render)

    def _render(self, key: Key) -> tuple[Tensor, Tensor]:
        scan = self._houses[key[0]].scan
        eye = torch.tensor(scan.positions[scan.viewpoints.index(key[1])]).float()
        image, labels = render(self._scene(key[0]), eye[None], round(1.25 * math.pi * self.camera.focal))
        return image[0].to(self.device), labels.to(self.device)

    def load_views(self, key: Key) -> Tensor:
        return from_equirectangular(self.panorama(key)[0], torch.tensor(level_rotation(0.0)), self.camera)

    def load_labels(self, key: Key) -> Tensor:
        return from_equirectangular(self.panorama(key)[1], torch.tensor(level_rotation(0.0)), self.camera, True)[:, 0]

    def fingerprint(self, scans: Sequence[str]) -> object:
        return {"camera": self.camera, "houses": sorted(scans or self.scans), "recipe": RECIPE}


def render(scene: Scene, eyes: Tensor, height: int) -> tuple[Tensor, Tensor]:
    """Return equirectangular images [eyes, 3, height, 2 · height] that face north, and their labels."""
    heading = (torch.arange(2 * height) + 0.5) * math.pi / height - math.pi
    slopes = torch.tan(math.pi / 2 - (torch.arange(height) + 0.5) * math.pi / height) + 1e-7
    ways = torch.stack([heading.sin(), heading.cos()], 1).repeat(len(eyes), 1) + 1e-7
    images, labels, columns = [], [], max(1, _PIXELS_AT_ONCE // height)
    for eye, way in zip(eyes.repeat_interleave(2 * height, 0).split(columns), ways.split(columns), strict=True):
        distance, box = _cast(scene, eye, way, slopes)
        rays = torch.cat([way[:, None].expand(-1, height, -1), slopes[:, None].expand(len(way), -1, -1)], 2)
        images.append(_shade(scene, (eye[:, None] + distance[..., None] * rays).flatten(0, 1), box.flatten()))
        labels.append(scene.labels[box])
    shape = (len(eyes), 2 * height, height)
    return torch.cat(images).view(*shape, 3).permute(0, 3, 2, 1), torch.cat(labels).view(shape).mT


def _cast(scene: Scene, eye: Tensor, way: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ground distance and box that each pixel of some columns [columns, height] meets first.

    A column's rays share one line on the floor plan, so only the few boxes on it before a wall are tested in height.
    """
    near, far = ((corner[:, :2] - eye[:, None, :2]) / way[:, None] for corner in (scene.low, scene.high))
    enter, leave = torch.minimum(near, far).amax(2).clamp(min=0), torch.maximum(near, far).amin(2)
    crossed, is_wall = enter < leave, (scene.low[:, 2] <= 0) & (scene.high[:, 2] >= scene.height - 1e-4)
    column, box = (crossed & (enter <= enter.where(crossed & is_wall, _FAR).amin(1, keepdim=True))).nonzero().unbind(1)
    near, far = ((corner[box, 2] - eye[column, 2])[:, None] / slopes for corner in (scene.low, scene.high))
    met = torch.minimum(near, far).clamp_(min=enter[column, box, None])
    met.masked_fill_(met > torch.maximum(near, far).clamp_(max=leave[column, box, None] + 1e-4), _FAR)
    # With the box's number in the low bits, one minimum gives both the distance and the box.
    ranked = (met * 2**14).long() << _BOX_BITS | box[:, None]
    first = ranked.new_zeros(len(eye), len(slopes))
    first.scatter_reduce_(0, column[:, None].expand_as(ranked), ranked, "amin", include_self=False)
    return (first >> _BOX_BITS) / 2**14, first & (2**_BOX_BITS - 1)


def _shade(scene: Scene, place: Tensor, box: Tensor) -> Tensor:
    low, high, first, second, pattern, scale, shines, lamp = (
        field.index_select(0, box) for field in (scene.low, scene.high, *scene[3:9])
    )
    to_edges = torch.minimum((place - low).abs(), (high - place).abs())
    nearest, axis = to_edges.min(1, keepdim=True)  # the face that was hit
    x, y, z = (place / scale[:, None]).unbind(1)
    u, v, share = y.where(axis[:, 0] == 0, x), y.where(axis[:, 0] == 2, z), torch.empty_like(x)
    for number, paint in enumerate(PATTERNS.values()):
        chosen = (pattern == number).nonzero()[:, 0]
        share[chosen] = paint(u[chosen], v[chosen])
    to_lamp = lamp - place
    squared = to_lamp.square().sum(1, keepdim=True)
    facing = (to_lamp.gather(1, axis) * (place - (low + high) / 2).gather(1, axis).sign() * squared.rsqrt()).clamp(
        min=0
    )
    edge = to_edges.sum(1, keepdim=True) - nearest - to_edges.amax(1, keepdim=True)
    lit = (scene.ambient + scene.light * (0.25 + 0.75 * facing) / (1 + squared / 14)) * (1 - 0.2 / (1 + 40 * edge))
    return as_bytes(first.lerp(second, share[:, None]) * lit.masked_fill_(shines[:, None], 1.0))
