"""From a skybox or an equirectangular panorama to the 36 views.

A panorama's rotation takes its camera's axes (x right, y down, z forward) to the world's. Forward is the middle of
skybox face 3, or of an equirectangular image.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated

import msgspec
import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.imagery.pictures import Size, as_bytes, resize
from waykeep.world import geometry
from waykeep.world.viewpoints import VIEWS

_Pixels = Annotated[int, msgspec.Meta(ge=8, le=4096)]
_RAYS_AT_ONCE = {"cpu": 400_000}  # so that its cache holds them; a GPU takes many more
_FACES = [2, 4, 0, 5, 1, 3]  # those that −x, +x, −y, +y, −z and +z point at


class Camera(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    width: _Pixels = 640
    height: _Pixels = 480
    vfov: Annotated[float, msgspec.Meta(gt=0, lt=180)] = 60.0  # degrees

    @property
    def size(self) -> Size:
        return self.height, self.width

    @property
    def focal(self) -> float:
        return self.height / 2 / math.tan(math.radians(self.vfov) / 2)


def from_skybox(faces: Tensor, rotation: Tensor, camera: Camera) -> Tensor:
    """Return views [36, 3, height, width] from faces [6, 3, side, side] in Matterport's order."""
    if faces.shape[2] > 4 * camera.focal:  # over twice the detail needed, which point samples would alias
        faces = resize(faces, (round(3 * camera.focal),) * 2)
    side, strip = faces.shape[2], faces[_FACES].permute(1, 2, 0, 3).flatten(2).float()
    views = []
    for x, y, z in _rays(rotation.to(strip), camera):
        across, up, ahead = x.abs(), y.abs(), z.abs()
        largest = torch.maximum(torch.maximum(across, up), ahead)
        # Each is ±1 where its axis is the largest, and else 0. Arithmetic on them is quicker than choosing.
        on_x = (x / largest).trunc_()
        on_y = (y / largest).trunc_() * (1 - on_x.abs())
        is_y = on_y.abs()
        is_z = 1 - on_x.abs() - is_y
        on_z = z.sign() * is_z
        right, down = x * (on_z - is_y) - z * on_x, y * (1 - is_y) + z * on_y
        # Clamping to the middle of the outer pixels keeps each sample on its own face.
        u, v = ((part / largest).clamp_(1 / side - 1, 1 - 1 / side) for part in (right, down))
        middle = on_x + on_y + on_z + 4 * is_y + 8 * is_z - 4  # of the face, from −5 to 5 along the strip
        views.append(_sample(strip, torch.stack([(u + middle) / 6, v], -1), "bilinear"))
    return torch.cat(views)


def from_equirectangular(image: Tensor, rotation: Tensor, camera: Camera, labels: bool = False) -> Tensor:
    """Return views [36, channels, height, width] of a panorama that spans 360° by 180°. Labels are never blended."""
    if not labels and image.shape[1] > 2 * math.pi * camera.focal:
        height = round(1.5 * math.pi * camera.focal)
        image = resize(image[None], (height, 2 * height))[0]
    width, wrapped = image.shape[2], torch.cat([image[..., -1:], image, image[..., :1]], 2).float()
    grids = _equirectangular_grids(tuple(rotation.flatten().tolist()), camera, image.device)
    inset = wrapped.new_tensor([width / (width + 2), 1])
    return torch.cat([_sample(wrapped, grid * inset, "nearest" if labels else "bilinear") for grid in grids])


@lru_cache(maxsize=1)
def _equirectangular_grids(rotation: tuple[float, ...], camera: Camera, device: torch.device) -> list[Tensor]:
    rays = _rays(torch.tensor(rotation, device=device).view(3, 3), camera)
    return [torch.stack([x.atan2(z) / math.pi, y.atan2(x.hypot(z)) * (2 / math.pi)], -1) for x, y, z in rays]


def _rays(rotation: Tensor, camera: Camera) -> Iterator[Tensor]:
    """Yield the direction of each pixel in the panorama's axes, as [3, some views, height, width]."""
    view = torch.arange(VIEWS)
    heading, elevation = geometry.view_heading(view), geometry.view_elevation(view)
    forward = torch.stack([heading.sin() * elevation.cos(), heading.cos() * elevation.cos(), elevation.sin()], 1)
    right = torch.stack([heading.cos(), -heading.sin(), torch.zeros_like(heading)], 1)
    axes = torch.stack([right, forward.cross(right, 1), forward], 1).to(rotation) @ rotation
    y, x = torch.meshgrid(*(torch.arange(n, device=rotation.device) + 0.5 - n / 2 for n in camera.size), indexing="ij")
    pixels = torch.stack([x, y, torch.full_like(x, camera.focal)]).flatten(1)
    for part in axes.split(max(1, _RAYS_AT_ONCE.get(rotation.device.type, 2**24) // x.numel())):
        yield (part.permute(2, 0, 1) @ pixels).unflatten(2, camera.size)


def _sample(image: Tensor, grid: Tensor, mode: str) -> Tensor:
    rows = grid.flatten(0, 1)[:, None]  # a CPU's threads share out only the batch, and one view fills `grid`
    sampled = F.grid_sample(image.expand(len(rows), -1, -1, -1), rows, mode, "border", align_corners=False)
    return as_bytes(sampled).view(*grid.shape[:2], len(image), -1).transpose(1, 2)
