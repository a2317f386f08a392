"""Networks that say what an image's style is. Images are [n, 3, height, width], from 0 to 1."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.editing.spade_layers import centred
from waykeep.errors import InputError

_SMALLEST = 75  # pixels that Inception needs on each side

_Step = tuple[int, int | tuple[int, int]]  # a convolution's outputs and kernel


class SmallPredictor(nn.Sequential):
    def __init__(self, styles: int) -> None:
        layers = [(nn.Conv2d(a, b, 3, 2, 1), nn.LeakyReLU(0.2)) for a, b in pairwise([3, 16, 32, 64])]
        super().__init__(*sum(layers, ()), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, styles))

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(4 * images - 2)


class _Unit(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int | tuple[int, int], stride: int = 1, pad: bool = True
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, "same" if pad and stride == 1 else 0, bias=False)
        self.bn, self.own_statistics = nn.BatchNorm2d(outputs, 1e-3), True

    def forward(self, maps: Tensor) -> Tensor:
        maps, norm = self.conv(maps), self.bn
        if self.own_statistics:
            return F.group_norm(centred(maps), maps.shape[1], norm.weight, norm.bias, norm.eps).relu_()
        return norm(maps).relu_()


class _Mixed(nn.Module):
    """Branches side by side. One that `halves` ends each with stride 2, and adds a max pool of its input."""

    def __init__(self, inputs: int, branches: Mapping[str, Sequence[_Step]], halves: bool = False) -> None:
        super().__init__()
        self.halves, self.branches = halves, {}
        for branch, steps in branches.items():
            names = [f"branch{branch}" + (f"_{i}" if len(steps) > 1 else "") for i in range(1, len(steps) + 1)]
            for name, width, (outputs, kernel) in zip(names, [inputs, *(s[0] for s in steps)], steps, strict=False):
                self.add_module(name, _Unit(width, outputs, kernel, 2 if halves and name == names[-1] else 1))
            self.branches[branch] = names

    def forward(self, maps: Tensor) -> Tensor:
        outputs = []
        for branch, names in self.branches.items():
            outputs.append(F.avg_pool2d(maps, 3, 1, 1) if branch == "_pool" else maps)
            for name in names:
                outputs[-1] = self.get_submodule(name)(outputs[-1])
        return torch.cat([*outputs, F.max_pool2d(maps, 3, 2)] if self.halves else outputs, 1)


class InceptionPredictor(nn.Module):
    """Inception-v3 up to Mixed_6e, under torchvision's names.

    Batch norm uses each image's own statistics, as EnvEdit runs it; `use_statistics("stored")` changes that.
    """

    def __init__(self, styles: int) -> None:
        super().__init__()
        self.Conv2d_1a_3x3, self.Conv2d_2a_3x3 = _Unit(3, 32, 3, 2), _Unit(32, 32, 3, pad=False)
        self.Conv2d_2b_3x3, self.pool_2 = _Unit(32, 64, 3), nn.MaxPool2d(3, 2)
        self.Conv2d_3b_1x1, self.Conv2d_4a_3x3 = _Unit(64, 80, 1), _Unit(80, 192, 3, pad=False)
        self.pool_4 = nn.MaxPool2d(3, 2)
        double: list[_Step] = [(64, 1), (96, 3), (96, 3)]
        branches: dict[str, list[_Step]]
        for name, inputs, pooled in ("5b", 192, 32), ("5c", 256, 64), ("5d", 288, 64):
            branches = {"1x1": [(64, 1)], "5x5": [(48, 1), (64, 5)], "3x3dbl": double, "_pool": [(pooled, 1)]}
            self.add_module(f"Mixed_{name}", _Mixed(inputs, branches))
        self.Mixed_6a = _Mixed(288, {"3x3": [(384, 3)], "3x3dbl": double}, halves=True)
        wide, tall = (1, 7), (7, 1)
        for name, n in ("6b", 128), ("6c", 160), ("6d", 160), ("6e", 192):
            branches = {
                "1x1": [(192, 1)],
                "7x7": [(n, 1), (n, wide), (192, tall)],
                "7x7dbl": [(n, 1), (n, tall), (n, wide), (n, tall), (192, wide)],
                "_pool": [(192, 1)],
            }
            self.add_module(f"Mixed_{name}", _Mixed(768, branches))
        self.fc = nn.Linear(768, styles)

    def use_statistics(self, whose: str) -> None:
        for unit in self.modules():
            if isinstance(unit, _Unit):
                unit.own_statistics = whose == "own"

    def forward(self, images: Tensor) -> Tensor:
        if min(images.shape[2:]) < _SMALLEST:
            raise InputError(
                f"The Inception predictor needs images of {_SMALLEST} pixels a side. Use style.predictor=small."
            )
        # The released weights were trained with 0.255 mistyped for blue's spread of 0.225.
        spread = images.new_tensor([0.5, 0.5, 0.255 * 0.5 / 0.225])[:, None, None]
        centre = images.new_tensor([0.5, 0.5, 0.406 + (0.5 - 0.406) * 0.255 / 0.225])[:, None, None]
        *layers, last = self.children()
        maps = (images - centre) / spread
        for layer in layers:
            maps = layer(maps)
        return last(maps.mean((2, 3)))
