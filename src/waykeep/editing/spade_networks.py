"""SPADE's generator, style encoder and discriminator. Images are [n, 3, height, width], from −1 to 1."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.editing.spade_layers import SLOPE, Block, SpectralConv, instance_norm, one_hot
from waykeep.imagery.labels import MASK
from waykeep.settings import Options, Positive


class SpadeDesign(Options, kw_only=True):
    size: Positive = 256  # of the square that is generated
    doublings: Positive = 5  # from the first feature map to that size
    width: Positive = 64  # of the outermost layers
    norm_width: Positive = 128
    style_width: Positive = 256
    masking: bool = True  # whether there is a label for a masked class

    @property
    def classes(self) -> int:
        return MASK + self.masking

    def __post_init__(self) -> None:
        if self.size % 2**self.doublings or self.size < 2 ** (self.doublings + 2):
            raise ValueError("`size` must be a multiple of 2 to the power of `doublings`, and at least 4 times that")


class Generator(nn.Module):
    def __init__(self, design: SpadeDesign) -> None:
        super().__init__()
        widths = [design.width * 2**level for level in reversed(range(design.doublings))]
        self.first = (widths[0], *[design.size // 2**design.doublings] * 2)
        self.start = nn.Linear(design.style_width, widths[0] * self.first[1] ** 2)
        sizes = pairwise([widths[0]] * 3 + widths)
        self.blocks = nn.ModuleList(Block(*size, design.classes, design.norm_width) for size in sizes)
        self.out = nn.Conv2d(design.width, 3, 3, padding=1)

    def forward(self, labels: Tensor, style: Tensor) -> Tensor:
        """Paint label maps [n, height, width] of any size, in styles [n, style width]."""
        maps = self.start(style).unflatten(1, self.first).contiguous(memory_format=torch.channels_last)
        for index, block in enumerate(self.blocks):
            maps = block(maps if index in (0, 2) else F.interpolate(maps, scale_factor=2), labels)
        return self.out(F.leaky_relu(maps, SLOPE)).tanh()


class Encoder(nn.Module):
    def __init__(self, design: SpadeDesign) -> None:
        super().__init__()
        widths = [design.width * 2 ** min(level, 3) for level in range(design.doublings + 1)]
        self.size, self.layers = design.size, nn.ModuleList(SpectralConv(a, b, 3, 2) for a, b in pairwise([3, *widths]))
        flat = widths[-1] * (-(-design.size // 2 ** len(widths))) ** 2
        self.mean, self.log_variance = nn.Linear(flat, design.style_width), nn.Linear(flat, design.style_width)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = F.interpolate(images, (self.size, self.size), mode="bilinear")
        for layer in self.layers:
            maps = F.leaky_relu(instance_norm(layer(maps)), SLOPE)
        return self.mean(maps.flatten(1)), self.log_variance(maps.flatten(1))


class _Judge(nn.Module):
    def __init__(self, design: SpadeDesign) -> None:
        super().__init__()
        w = design.width
        self.first, self.last = nn.Conv2d(design.classes + 3, w, 4, 2, 2), nn.Conv2d(8 * w, 1, 4, 1, 2)
        self.middle = nn.ModuleList(SpectralConv(a * w, 2 * a * w, 4, stride) for a, stride in [(1, 2), (2, 2), (4, 1)])

    def forward(self, maps: Tensor) -> list[Tensor]:
        stages = [F.leaky_relu(self.first(maps), SLOPE)]
        for layer in self.middle:
            stages.append(F.leaky_relu(instance_norm(layer(stages[-1])), SLOPE))
        return [*stages, self.last(stages[-1])]


class Discriminator(nn.Module):
    def __init__(self, design: SpadeDesign) -> None:
        super().__init__()
        self.classes, self.whole, self.halved = design.classes, _Judge(design), _Judge(design)

    def forward(self, labels: Tensor, images: Tensor) -> list[list[Tensor]]:
        """Return the output of each stage at each of two scales. A scale's last is its verdict on each patch."""
        pair = torch.cat([one_hot(labels, self.classes), images.contiguous(memory_format=torch.channels_last)], 1)
        return [self.whole(pair), self.halved(F.avg_pool2d(pair, 3, 2, 1, count_include_pad=False))]


class Spade(nn.Module):
    def __init__(self, design: SpadeDesign, judged: bool = True) -> None:
        super().__init__()
        self.design, self.generator, self.encoder = design, Generator(design), Encoder(design)
        self.discriminator = Discriminator(design) if judged else None
        self.scans: list[str] = []  # those it was trained in

    def initialise(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.xavier_normal_(layer.weight, 0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)


def sample_style(mean: Tensor, log_variance: Tensor, noise: Tensor) -> Tensor:
    return mean + (log_variance / 2).exp() * noise
