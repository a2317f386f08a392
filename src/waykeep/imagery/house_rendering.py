"""Ray-casting generated houses into panoramas, and those into RGB and semantic views."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from waykeep.imagery.house_materials import PATTERNS
from waykeep.imagery.house_scenes import Scene, build_scene
from waykeep.imagery.houses import RECIPE, generate_house
from waykeep.imagery.imagery import Imagery
from waykeep.imagery.pictures import as_bytes
from waykeep.imagery.projection import Camera, from_equirectangular
from waykeep.world.scans import level_rotation
from waykeep.world.viewpoints import Key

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
        image, labels = render(self._scene(key[0]), eye, round(1.25 * math.pi * self.camera.focal))
        return image.to(self.device), labels[None].to(self.device)

    def load_views(self, key: Key) -> Tensor:
        return from_equirectangular(self.panorama(key)[0], torch.tensor(level_rotation(0.0)), self.camera)

    def load_labels(self, key: Key) -> Tensor:
        return from_equirectangular(self.panorama(key)[1], torch.tensor(level_rotation(0.0)), self.camera, True)[:, 0]

    def fingerprint(self, scans: Sequence[str]) -> object:
        return {"camera": self.camera, "houses": sorted(scans or self.scans), "recipe": RECIPE}


def render(scene: Scene, eye: Tensor, height: int) -> tuple[Tensor, Tensor]:
    """Return the equirectangular image [3, height, 2 · height] that faces north from the eye, and its labels."""
    heading = (torch.arange(2 * height) + 0.5) * math.pi / height - math.pi
    slopes = torch.tan(math.pi / 2 - (torch.arange(height) + 0.5) * math.pi / height) + 1e-7
    images, labels = [], []
    for way in (torch.stack([heading.sin(), heading.cos()]) + 1e-7).split(max(1, _PIXELS_AT_ONCE // height), 1):
        distance, box = _cast(scene, eye, way[..., None], slopes)
        offset = torch.cat([distance * way[..., None], (distance * slopes)[None]])
        images.append(_shade(scene, offset.flatten(1) + eye[:, None], box.flatten()))
        labels.append(scene.labels.take(box))
    return torch.cat(images, 1).view(3, 2 * height, height).mT, torch.cat(labels).mT


def _cast(scene: Scene, eye: Tensor, way: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ground distance and box that each pixel of some columns [columns, height] meets first.

    A column's rays share one line on the floor plan, so only the few boxes on it before a wall are tested in height.
    """
    low, high = scene.low - eye[:, None], scene.high - eye[:, None]
    near, far = low[:2, None] / way, high[:2, None] / way  # [x and y, columns, boxes]
    enter, leave = torch.maximum(*torch.minimum(near, far)).clamp_(min=0), torch.minimum(*torch.maximum(near, far))
    crossed, walls = enter < leave, ((scene.low[2] <= 0) & (scene.high[2] >= scene.height - 1e-4)).nonzero()[:, 0]
    first_wall = enter[:, walls].where(crossed[:, walls], _FAR).amin(1, keepdim=True)
    column, box = (crossed & (enter <= first_wall)).nonzero().unbind(1)
    near, far = low[2, box, None] / slopes, high[2, box, None] / slopes
    met = torch.minimum(near, far).clamp_(min=enter[column, box, None])
    met.masked_fill_(met > torch.maximum(near, far).clamp_(max=leave[column, box, None] + 1e-4), _FAR)
    # With the box's number in the low bits, one minimum (quickest on floats) gives both the distance and the box.
    ranked = met.mul_(2**14).floor_().mul_(2**_BOX_BITS).double().add_(box[:, None].double())
    first = ranked.new_zeros(way.shape[1], len(slopes))
    first = first.scatter_reduce_(0, column[:, None].expand_as(ranked), ranked, "amin", include_self=False).long()
    return (first >> _BOX_BITS) / 2**14, first & (2**_BOX_BITS - 1)


def _shade(scene: Scene, place: Tensor, box: Tensor) -> Tensor:
    """Return the colours [3, pixels] of places on boxes."""
    low, high, first, second, pattern, scale, shines, lamp = (
        field.gather(-1, box.expand(*field.shape[:-1], -1)) for field in (scene.low, scene.high, *scene[3:9])
    )
    to_edges = torch.minimum((place - low).abs_(), (high - place).abs_())
    nearest = to_edges.amin(0)
    beyond_x = to_edges[0] > nearest
    beyond_y = beyond_x & (to_edges[1] > nearest)
    axis = (beyond_x.long() + beyond_y)[None]  # of the face that was hit
    x, y, z = place / scale
    u, v, share = x.where(beyond_x, y), y.where(beyond_y, z), torch.empty_like(x)
    for number, paint in enumerate(PATTERNS.values()):
        chosen = (pattern == number).nonzero()[:, 0]
        share.scatter_(0, chosen, paint(u.gather(0, chosen), v.gather(0, chosen)))
    to_lamp = lamp - place
    squared = to_lamp.square().sum(0)
    facing = ((to_lamp * (place - (low + high) / 2).sign_()).gather(0, axis) * squared.rsqrt()).clamp_(min=0)
    edge = to_edges.sum(0) - nearest - to_edges.amax(0)
    lit = (scene.ambient + scene.light * (0.25 + 0.75 * facing) / (1 + squared / 14)) * (1 - 0.2 / (1 + 40 * edge))
    return as_bytes(first.lerp_(second, share) * lit.masked_fill_(shines, 1.0))
