"""The fixed networks whose features the perceptual, content and style losses compare."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.seeds import seed_for
from waykeep.weights import fill, read_weights

_VGG_STAGES = [(64, 2), (128, 2), (256, 4), (512, 4), (512, 1)]  # width and convolutions, up to relu5_1


class Vgg19(nn.Module):
    """Returns relu1_1 to relu5_1. The file is a state dict under torchvision's names, as timm's are too."""

    content_level = 3

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.features, self._taps, inputs = nn.Sequential(), set(), 3
        for width, count in _VGG_STAGES:
            self._taps.add(len(self.features) + 1)
            for _ in range(count):
                self.features.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()])
                inputs = width
            self.features.append(nn.MaxPool2d(2))
        del self.features[-1]
        entries = {n: w for n, w in read_weights(file).items() if n in self.state_dict()}
        fill(self, entries, {name: name for name in self.state_dict()}, file, "")
        self.requires_grad_(False)

    def forward(self, maps: Tensor) -> list[Tensor]:
        levels = []
        for index, layer in enumerate(self.features):
            maps = layer(maps)
            if index in self._taps:
                levels.append(maps)
        return levels


class RandomFilters(nn.Module):
    """Returns the pixels and three levels of random filters, which capture texture with no download."""

    content_level = 1  # deeper random filters lose the edges

    def __init__(self) -> None:
        super().__init__()
        random = torch.Generator().manual_seed(seed_for("random filters"))
        drawn = (torch.randn(b, a, 3, 3, generator=random) * (2 / (9 * a)) ** 0.5 for a, b in pairwise([3, 16, 32, 48]))
        self.filters = nn.ParameterList(drawn).requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = [images]
        for index, weight in enumerate(self.filters):
            levels.append(F.conv2d(F.avg_pool2d(levels[-1], 2 if index else 1), weight).relu())
        return levels
