"""Headings, elevations and the 36 views.

Heading is 0 along +y and grows clockwise; elevation grows upward. View i faces heading 30°·(i mod 12) and elevation
30°·(i // 12 − 1), so views 0 to 11 look down.
"""

import math

import torch
from torch import Tensor

from waykeep.world.viewpoints import HEADINGS

TURN = math.pi / 6


def direction(offset: Tensor) -> tuple[Tensor, Tensor]:
    """Return the heading and elevation of offsets [..., 3]."""
    x, y, z = offset.unbind(-1)
    return torch.atan2(x, y), torch.atan2(z, torch.hypot(x, y))


def wrap(angle: Tensor) -> Tensor:
    """Return the same angle between −π and π."""
    return (angle + math.pi) % math.tau - math.pi


def view_heading(view: Tensor) -> Tensor:
    return (view % HEADINGS).double() * TURN


def view_elevation(view: Tensor) -> Tensor:
    return (view // HEADINGS - 1).double() * TURN


def nearest_view(heading: Tensor, elevation: Tensor | None = None) -> Tensor:
    """Return the view closest to a direction, level by default. A heading half-way between two rounds up."""
    column = (heading % math.tau / TURN + 0.5).floor().long() % HEADINGS
    row = 1 if elevation is None else (elevation / TURN).round().clamp(-1, 1).long() + 1
    return row * HEADINGS + column


def angle_feature(heading: Tensor, elevation: Tensor) -> Tensor:
    """Return (sin h, cos h, sin e, cos e) as [..., 4], in the order that the field's checkpoints expect."""
    heading, elevation = torch.broadcast_tensors(heading, elevation)
    return torch.stack([heading.sin(), heading.cos(), elevation.sin(), elevation.cos()], -1).float()
