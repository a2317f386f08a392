"""The materials of generated houses: two colours and a pattern that mixes them, all drawn anew for each house."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from waykeep.seeds import stream


def _hash(u: Tensor, v: Tensor) -> Tensor:
    return (torch.sin(u.floor() * 12.9898 + v.floor() * 78.233) * 437.585) % 1


def _joints(u: Tensor, v: Tensor, width: float = 0.1) -> Tensor:
    return ((u % 1 < width) | (v % 1 < width)).float()


# Each gives the share of the second colour at a place on a surface, in units of the material's scale.
PATTERNS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "speckle": _hash,
    "grid": _joints,
    "chequer": lambda u, v: (u.floor() + v.floor()) % 2,
    "stripes": lambda u, v: 0.5 + 0.5 * torch.sin(6.283 * u),
    "planks": lambda u, v: 0.7 * _hash(u, v / 8 + u.floor() * 0.37) + 0.3 * (u % 1 < 0.08),
    "bricks": lambda u, v: _joints(u / 2 + v.floor() / 2, v, 0.12),
    "spines": lambda u, v: _hash(u, v / 12).round(),
    "clouds": lambda u, v: (0.5 + 0.7 * torch.sin(3 * u + 2 * torch.sin(2 * v)) * torch.sin(4 * v + u)).clamp(0, 1),
}
# Each one's usual colour, how far houses stray from that, its second colour or a factor on the first, its
# pattern and that pattern's scale in metres.
_MATERIALS: dict[str, tuple[str, int, str | float, str, float]] = {
    "paint": ("d2cdc3", 40, 0.96, "clouds", 1.5),
    "wallpaper": ("c8b9be", 45, 0.78, "stripes", 0.3),
    "tiles": ("bed7dc", 35, 0.6, "grid", 0.35),
    "bricks": ("af8773", 35, "d2d2cd", "bricks", 0.16),
    "carpet": ("827d87", 55, 0.8, "speckle", 0.04),
    "planks": ("b4824f", 35, 0.55, "planks", 0.2),
    "rubber": ("3c414b", 25, 1.6, "grid", 0.9),
    "slabs": ("c3b9a5", 35, 0.55, "grid", 0.8),
    "chequer": ("e1dcd2", 25, "464650", "chequer", 0.45),
    "concrete": ("969696", 25, 0.8, "clouds", 0.7),
    "ceiling": ("ebebe6", 12, 0.97, "clouds", 2.0),
    "wood": ("875a37", 35, 0.8, "stripes", 0.07),
    "units": ("b4aa96", 60, 0.5, "grid", 0.5),
    "stone": ("69696e", 45, 0.7, "speckle", 0.03),
    "cloth": ("a07882", 85, 0.85, "speckle", 0.03),
    "drape": ("96647d", 85, 0.6, "stripes", 0.1),
    "rug": ("8c645f", 70, "c8b996", "clouds", 0.5),
    "china": ("f0f0ee", 8, 0.97, "clouds", 1.0),
    "metal": ("b4b9be", 15, 0.85, "clouds", 0.3),
    "dark": ("232326", 8, 0.8, "clouds", 1.0),
    "water": ("6e9bb9", 20, 0.8, "clouds", 0.3),
    "glass": ("b9d7e6", 12, 0.8, "clouds", 0.8),
    "leaves": ("4b9141", 25, 0.45, "speckle", 0.06),
    "books": ("aa463c", 60, "d2c8a0", "spines", 0.05),
    "painting": ("3c78aa", 80, "e6b450", "clouds", 0.6),
    "screen": ("284673", 25, "5a8cb4", "clouds", 0.7),
    "sky": ("96c8fa", 15, "fafafa", "clouds", 1.0),
    "fire": ("fa7814", 10, "ffdc50", "clouds", 0.2),
    "glow": ("fff5d7", 8, 1.0, "clouds", 1.0),
}
_SHINING = {"screen", "sky", "fire", "glow"}


class Material(NamedTuple):
    first: np.ndarray  # RGB from 0 to 255
    second: np.ndarray
    pattern: int = 0
    scale: float = 0.03
    shines: bool = False


@lru_cache(1024)
def material(name: str, *owner: str) -> Material:
    """Return one house's, or one room's, version of a material."""
    usual, stray, other, pattern, scale = _MATERIALS[name]
    random = stream("material", name, *owner)

    def near(colour: str) -> np.ndarray:
        shift = stray * (0.6 * random.uniform(-1, 1) + 0.6 * random.uniform(-1, 1, 3))
        return (np.frombuffer(bytes.fromhex(colour), np.uint8) + shift).clip(0, 255)

    first = near(usual)
    second = near(other) if isinstance(other, str) else first * other
    return Material(first, second, list(PATTERNS).index(pattern), scale * random.uniform(0.7, 1.4), name in _SHINING)
